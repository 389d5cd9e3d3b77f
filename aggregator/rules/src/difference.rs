//! How two results for one node differ, and whether that bears on where work runs.

use std::collections::BTreeMap;
use std::fmt;

use arcstr::ArcStr;
use muster_model::text::quoted;
use muster_model::{Change, Derived, LabelValue, Source, Sourced, diff_maps};

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Taint,
    Label,
    Resource,
    Mismatch,
    Annotation,
    Group,
}

impl Subject {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Taint => "taint",
            Self::Label => "label",
            Self::Resource => "resource",
            Self::Annotation => "annotation",
            Self::Group => "group",
            Self::Mismatch => "mismatch",
        }
    }
}

/// One way in which a node would change. Disruptive ones sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// False if it can turn work away, or let it onto a node that was kept from it: any change of a
    /// taint, a lost or altered label, less of a resource.
    pub harmless: bool,
    pub subject: Subject,
    /// For a taint, `KEY:EFFECT`.
    pub key: ArcStr,
    pub old: Option<ArcStr>,
    pub new: Option<ArcStr>,
}

impl Difference {
    fn new<K: fmt::Display, V: fmt::Display>(
        subject: Subject,
        harmless: bool,
        Change { key, old, new }: Change<K, V>,
    ) -> Self {
        let [old, new] = [old, new].map(|side| side.map(|value| arcstr::format!("{value}")));
        Self { harmless, subject, key: arcstr::format!("{key}"), old, new }
    }
}

/// Such as `+network-2.5G`, `-taint a.io/b:NoSchedule` or `~resource a.io/c: 2 -> 1`.
impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let name = match self.subject {
            // Spelled as in rules.
            Subject::Label => {
                self.key.strip_prefix("feature.node.kubernetes.io/").unwrap_or(&self.key).into()
            }
            subject => format!("{} {}", subject.as_str(), self.key),
        };
        let shown = |value: &ArcStr| match value.parse::<LabelValue>() {
            Ok(_) => value.to_string(),
            Err(_) => quoted(value),
        };
        let (sign, value) = match (&self.old, &self.new) {
            (Some(old), Some(new)) => {
                return write!(f, "~{name}: {} -> {}", shown(old), shown(new));
            }
            (None, new) => ('+', new),
            (old, None) => ('-', old),
        };
        let value = value.as_ref().map(shown).unwrap_or_default();
        match (self.subject, value.as_str(), name.rsplit_once(':')) {
            (Subject::Label, "true", _) => write!(f, "{sign}{name}"),
            (Subject::Taint | Subject::Group | Subject::Mismatch, "", _) => {
                write!(f, "{sign}{name}")
            }
            (Subject::Taint, _, Some((key, effect))) => write!(f, "{sign}{key}={value}:{effect}"),
            _ => write!(f, "{sign}{name}={value}"),
        }
    }
}

pub(crate) fn differences(before: &Derived, after: &Derived) -> Vec<Difference> {
    let labels = values(before.labels.changes_to(&after.labels));
    let labels = labels.map(|it| Difference::new(Subject::Label, it.old.is_none(), it));
    if before.details == after.details {
        return labels.collect();
    }
    let [mut old_taints, mut new_taints] = [before, after].map(|node| node.taints_by_slot());
    // The aggregator adds its own taints after derivation, whatever the rules are.
    for (slot, _) in old_taints.extract_if(.., |_, taint| taint.source == Source::System) {
        new_taints.remove(&slot);
    }
    let [old_groups, new_groups]: [BTreeMap<_, _>; 2] =
        [before, after].map(|node| node.groups.iter().map(|name| (name, "")).collect());

    let [old_mismatches, new_mismatches]: [BTreeMap<_, _>; 2] =
        [before, after].map(|node| node.shortfalls().map(|it| (it.title(), "")).collect());
    let mismatches = diff_maps(&old_mismatches, &new_mismatches).into_iter();
    let taints = values(diff_maps(&old_taints, &new_taints));
    let annotations = values(diff_maps(&before.annotations, &after.annotations));
    let resources = diff_maps(&before.capacity, &after.capacity).into_iter();
    let groups = diff_maps(&old_groups, &new_groups).into_iter();
    labels
        .chain(taints.map(|it| Difference::new(Subject::Taint, false, it)))
        .chain(annotations.map(|it| Difference::new(Subject::Annotation, true, it)))
        .chain(resources.map(|it| Difference::new(Subject::Resource, it.old < it.new, it)))
        .chain(mismatches.map(|it| Difference::new(Subject::Mismatch, true, it)))
        .chain(groups.map(|it| Difference::new(Subject::Group, true, it)))
        .collect()
}

/// The changes of value. A value that only comes from another source is no difference.
fn values<K, V: PartialEq>(
    changes: Vec<Change<K, Sourced<V>>>,
) -> impl Iterator<Item = Change<K, V>> {
    let changes = changes.into_iter().map(|Change { key, old, new }| Change {
        key,
        old: old.map(|it| it.value),
        new: new.map(|it| it.value),
    });
    changes.filter(|change| change.old != change.new)
}
