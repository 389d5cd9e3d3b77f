//! The volumes that bound pods use.

use std::sync::Arc;

use muster_model::{ArcStr, Name, Quantity};
use serde::{Deserialize, Serialize};

use super::Disk;
use crate::Grant;
use crate::persistent::Table;

/// One volume of one replica. Its serde form is stored, so it may only gain defaulted fields.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mount {
    pub(crate) node: Name,
    /// `NAMESPACE/NAME`, unless the pod names the disk itself.
    pub(crate) claim: Option<ArcStr>,
    /// Absent while it is still to be provisioned.
    pub(crate) volume: Option<Name>,
    pub(crate) disk: Disk,
    /// Whether this answer has placed the replica, and so has set its volume's provisioning going.
    #[serde(default)]
    pub(crate) is_planned: bool,
    /// The size and class of a claim that is made for this replica.
    #[serde(default)]
    pub(crate) new_claim: Option<(Quantity, ArcStr)>,
}

impl From<Mount> for Grant {
    fn from(mount: Mount) -> Self {
        Self { claim: "volume".into(), mount: Some(mount.into()), ..Self::default() }
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) enum By {
    Claim(ArcStr),
    Volume(Name),
    DiskId(ArcStr),
    NodeAndDriver(Name, ArcStr),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Mounts(Table<By, Table<Arc<Mount>, i32>>);

impl Mounts {
    pub fn count(&mut self, mount: &Arc<Mount>, is_added: bool) {
        let Mount { node, claim, volume, disk, .. } = &**mount;
        let keys = (claim.clone().map(By::Claim).into_iter())
            .chain(volume.clone().map(By::Volume))
            .chain(disk.ids.iter().cloned().map(By::DiskId))
            .chain(
                disk.attachment.iter().map(|it| By::NodeAndDriver(node.clone(), it.driver.clone())),
            );
        for key in keys {
            self.0.update(&key, |mounts| {
                mounts.update(mount, |count| {
                    *count += if is_added { 1 } else { -1 };
                    *count > 0
                });
                !mounts.is_empty()
            });
        }
    }

    pub(super) fn find<'a>(&'a self, key: &By) -> impl Iterator<Item = &'a Mount> + use<'a> {
        self.0.get(key).into_iter().flat_map(Table::keys).map(|mount| &**mount)
    }

    pub(super) fn has(&self, key: &By) -> bool {
        self.0.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }
}
