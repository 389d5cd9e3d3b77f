//! Rule objects and their past. Their serde form is stored, so they may only gain defaulted fields.

use std::sync::Arc;

use muster_model::{ArcStr, Name};
use muster_proto::Timestamp;
use muster_rules::{Kind, RuleObject};
use serde::{Deserialize, Serialize};

/// Tells an etag from the `resourceVersion` of an object that was exported from Kubernetes.
const ETAG_PREFIX: &str = "muster-";
const MOST_VERSIONS: usize = 20;
/// Every change logs the whole history, so large objects keep fewer versions.
const MOST_HISTORY_BYTES: usize = 3 << 20;

/// A `NodeFeatureRule`, `NodeFeatureGroup` or `HardwareSpec`.
#[derive(Clone, Serialize, Deserialize)]
pub struct Rule {
    #[serde(rename = "manifest", with = "as_manifest")]
    pub object: Arc<RuleObject>,
    /// The revision of its last change.
    pub revision: u64,
    pub stamp: Stamp,
    /// Whose files last held it.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<Name>,
}

impl Rule {
    /// What an object and its history are stored under. A rule and a group may share a name.
    pub fn key(kind: Kind, name: &Name) -> ArcStr {
        match kind {
            Kind::Rule => name.as_str().into(),
            _ => format!("{}/{name}", kind.noun()).into(),
        }
    }

    pub fn etag(&self) -> String {
        format!("{ETAG_PREFIX}{}", self.revision)
    }

    pub fn is_etag(resource_version: &str) -> bool {
        resource_version.starts_with(ETAG_PREFIX)
    }
}

/// Who made a version, when and why.
#[derive(Clone, Serialize, Deserialize)]
pub struct Stamp {
    pub version: u32,
    pub author: String,
    pub time: Timestamp,
    pub reason: String,
    /// Whether it was exported or imported from Kubernetes, where its taints may have had no effect.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub from_cluster: bool,
}

/// The last versions of an object, oldest first. It outlives the object, which can so be restored.
#[derive(Clone, Default, Serialize, Deserialize)]
pub struct RuleHistory {
    pub versions: Vec<Version>,
}

#[derive(Clone, Serialize, Deserialize)]
pub struct Version {
    pub stamp: Stamp,
    /// Absent if this change deleted the object.
    pub manifest: Option<ArcStr>,
}

impl RuleHistory {
    pub fn last_version(&self) -> u32 {
        self.versions.last().map_or(0, |last| last.stamp.version)
    }

    pub fn push(&mut self, version: Version) {
        self.versions.push(version);
        let bytes =
            |all: &[Version]| all.iter().flat_map(|v| &v.manifest).map(|m| m.len()).sum::<usize>();
        while self.versions.len() > MOST_VERSIONS || bytes(&self.versions) > MOST_HISTORY_BYTES {
            self.versions.remove(0);
        }
    }
}

mod as_manifest {
    use serde::{Deserializer, Serializer, de};

    use super::*;

    pub fn serialize<S: Serializer>(object: &RuleObject, to: S) -> Result<S::Ok, S::Error> {
        to.serialize_str(object.manifest())
    }

    pub fn deserialize<'de, D: Deserializer<'de>>(from: D) -> Result<Arc<RuleObject>, D::Error> {
        let manifest = String::deserialize(from)?;
        RuleObject::from_stored(&manifest).map(Arc::new).map_err(de::Error::custom)
    }
}
