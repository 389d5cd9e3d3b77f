//! What is derived for a node from its inventory, the rules and what operators set.

use std::collections::BTreeMap;
use std::fmt;
use std::ops::{Deref, DerefMut};
use std::str::FromStr;
use std::sync::{Arc, LazyLock};

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use crate::interned::{Interned, Pool};
use crate::{Invalid, LabelKey, LabelValue, Name, NodeLabels, Quantity, Resources, Taint};

/// Where a label, taint, annotation or resource comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub enum Source {
    BuiltIn,
    FeatureFile,
    /// A `NodeFeature` object in Kubernetes.
    NodeFeature,
    /// Holds `OBJECT/RULE`: the object's name, which has no `/`, then the rule's.
    Rule(ArcStr),
    Operator,
    /// The aggregator itself, as for the taint of an unreachable node.
    System,
}

impl Source {
    pub fn rule(object: &Name, rule: &str) -> Self {
        Self::Rule(arcstr::format!("{object}/{rule}"))
    }

    /// The names of the object and of the rule, if a rule is the source.
    pub fn rule_names(&self) -> Option<(&str, &str)> {
        match self {
            Self::Rule(names) => names.split_once('/'),
            _ => None,
        }
    }
}

impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::BuiltIn => f.write_str("built-in"),
            Self::FeatureFile => f.write_str("feature-file"),
            Self::NodeFeature => f.write_str("node-feature"),
            Self::Rule(names) => write!(f, "rule:{names}"),
            Self::Operator => f.write_str("operator"),
            Self::System => f.write_str("system"),
        }
    }
}

impl FromStr for Source {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        match text {
            "built-in" => Ok(Self::BuiltIn),
            "feature-file" => Ok(Self::FeatureFile),
            "node-feature" => Ok(Self::NodeFeature),
            "operator" => Ok(Self::Operator),
            "system" => Ok(Self::System),
            _ => text
                .strip_prefix("rule:")
                .map(|names| Self::Rule(names.into()))
                .ok_or_else(|| Invalid::new("source", text, "it is not one that Muster knows")),
        }
    }
}

impl TryFrom<String> for Source {
    type Error = Invalid;

    fn try_from(text: String) -> Result<Self, Invalid> {
        text.parse()
    }
}

impl Serialize for Source {
    fn serialize<S: serde::Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serializer.collect_str(self)
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Sourced<T> {
    pub value: T,
    pub source: Source,
}

/// A rule that failed on a node, or one entry that was dropped as invalid.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Problem {
    pub source: Source,
    pub message: String,
    /// True if one entry was dropped, false if the whole rule failed.
    pub dropped: bool,
}

/// A requirement of a spec that a node is not known to meet.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Mismatch {
    pub spec: Name,
    pub requirement: String,
    pub wanted: String,
    pub found: String,
    /// True if it could not be judged.
    pub unknown: bool,
}

impl Mismatch {
    /// `SPEC/REQUIREMENT`.
    pub fn title(&self) -> String {
        format!("{}/{}", self.spec, self.requirement)
    }
}

impl fmt::Display for Mismatch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}: wanted {}, found {}", self.title(), self.wanted, self.found)
    }
}

/// The result of deriving one node. Like machines share nearly all of it, so it is cheap to clone.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Derived {
    pub labels: NodeLabels,
    /// Reached through `Deref`. Changing them makes a private copy, until [`Self::shared`].
    pub details: Arc<Interned<Details>>,
}

static POOL: LazyLock<Pool<Details>> = LazyLock::new(Pool::default);

impl Derived {
    pub fn new(labels: NodeLabels, details: Details) -> Self {
        Self { labels, details: POOL.intern(details) }
    }

    pub fn shared(self) -> Self {
        Self { details: POOL.share(self.details), ..self }
    }

    pub fn label(&self, key: &str) -> Option<&LabelValue> {
        self.labels.get(key).map(|label| &label.value)
    }
}

impl Default for Derived {
    fn default() -> Self {
        static EMPTY: LazyLock<Derived> =
            LazyLock::new(|| Derived::new(NodeLabels::default(), Details::default()));
        EMPTY.clone()
    }
}

impl Deref for Derived {
    type Target = Details;

    fn deref(&self) -> &Details {
        &self.details
    }
}

impl DerefMut for Derived {
    fn deref_mut(&mut self) -> &mut Details {
        Interned::edit(&mut self.details)
    }
}

/// All of a result but its labels. Its serde form is stored, so it may only gain fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    pub annotations: BTreeMap<LabelKey, Sourced<ArcStr>>,
    pub taints: Vec<Sourced<Taint>>,
    /// Those that rules give, and the breaker holds back.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub held_taints: Vec<Sourced<Taint>>,
    /// Rules' resources, spelled as the rules wrote them.
    pub extended_resources: BTreeMap<LabelKey, Sourced<ArcStr>>,
    /// CPU, memory, huge pages, pods, GPUs and the extended resources.
    pub capacity: Resources,
    /// Capacity less huge pages (from memory) and what operators reserved.
    pub allocatable: Resources,
    pub groups: Vec<Name>,
    pub problems: Vec<Problem>,
    /// The specs that select it.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub specs: Vec<Name>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub mismatches: Vec<Mismatch>,
    /// Whether a loss, a finding or a mismatch keeps work off it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_fenced: bool,
    /// For views, what no one section shows: the memory that drivers have lent, for each second
    /// path the disk that it leads to, and GPUs that are not usable after all, with any fault.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub lent_memory_bytes: Option<u64>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub second_paths: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub unusable_gpus: BTreeMap<String, Option<String>>,
}

impl Details {
    /// The mismatches that are certain.
    pub fn shortfalls(&self) -> impl Iterator<Item = &Mismatch> + Clone {
        self.mismatches.iter().filter(|mismatch| !mismatch.unknown)
    }

    pub fn allocatable(&self, resource: &str) -> Quantity {
        self.allocatable.get(resource).copied().unwrap_or_default()
    }

    /// Whether it has a taint with the same key and effect.
    pub fn has_taint_like(&self, taint: &Taint) -> bool {
        self.taints.iter().any(|own| own.value.same_slot(taint))
    }

    /// Sets a taint, in the place of one with the same key and effect if there is one.
    pub fn set_taint(&mut self, taint: Taint, source: Source) {
        let taint = Sourced { value: taint, source };
        match self.taints.iter_mut().find(|other| other.value.same_slot(&taint.value)) {
            Some(slot) => *slot = taint,
            None => self.taints.push(taint),
        }
    }

    /// Taint values by `KEY:EFFECT`, the form in which taints are compared.
    pub fn taints_by_slot(&self) -> BTreeMap<String, Sourced<LabelValue>> {
        let entry = |Sourced { value: taint, source }: &Sourced<Taint>| {
            let value = Sourced { value: taint.value.clone(), source: source.clone() };
            (format!("{}:{}", taint.key, taint.effect), value)
        };
        self.taints.iter().map(entry).collect()
    }
}
