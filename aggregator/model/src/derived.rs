//! What is derived for a node from its inventory, the rules and what operators set.

use std::collections::BTreeMap;
use std::fmt;
use std::str::FromStr;

use arcstr::ArcStr;
use serde::{Deserialize, Serialize};

use crate::{Invalid, LabelKey, LabelValue, Name, Quantity, Resources, Taint};

/// Where a label, taint, annotation or resource comes from.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Deserialize)]
#[serde(try_from = "String")]
pub enum Source {
    BuiltIn,
    FeatureFile,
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

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Sourced<T> {
    pub value: T,
    pub source: Source,
}

/// A rule that failed on a node, or one entry that was dropped as invalid.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Problem {
    pub source: Source,
    pub message: String,
    /// True if one entry was dropped, false if the whole rule failed.
    pub dropped: bool,
}

/// The result of deriving one node. Its serde form is stored, so it may only gain fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Derived {
    /// Stored apart from the rest, because the log holds only their changes.
    #[serde(skip)]
    pub labels: BTreeMap<LabelKey, Sourced<LabelValue>>,
    pub annotations: BTreeMap<LabelKey, Sourced<ArcStr>>,
    pub taints: Vec<Sourced<Taint>>,
    /// Rules' resources, spelled as the rules wrote them.
    pub extended_resources: BTreeMap<LabelKey, Sourced<ArcStr>>,
    /// CPU, memory, huge pages, pods, GPUs and the extended resources.
    pub capacity: Resources,
    /// Capacity less huge pages (from memory) and what operators reserved.
    pub allocatable: Resources,
    pub groups: Vec<Name>,
    pub problems: Vec<Problem>,
}

impl Derived {
    pub fn label(&self, key: &str) -> Option<&LabelValue> {
        self.labels.get(key).map(|label| &label.value)
    }

    pub fn allocatable(&self, resource: &str) -> Quantity {
        self.allocatable.get(resource).copied().unwrap_or_default()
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
