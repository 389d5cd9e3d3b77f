//! What another set of rules would do to a fleet, grouped by change.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use arcstr::ArcStr;
use muster_model::text::quoted;
use muster_model::{Derived, LabelValue, Name, OperatorSettings, Problem, Source, Sourced};
use rustc_hash::FxHashSet;

use crate::derive::derive_observed;
use crate::{RuleSet, SectionFacts};

const MOST_EXAMPLES: usize = 5;
/// Templates can give every node a label of its own, so the groups need a bound.
const MOST_GROUPS: usize = 1000;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Subject {
    Taint,
    Label,
    Resource,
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
        }
    }
}

/// One way in which a node would change. Disruptive ones sort first.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Difference {
    /// False if it can turn work away: a new taint, a lost or altered label, less of a resource.
    pub harmless: bool,
    pub subject: Subject,
    /// For a taint, `KEY:EFFECT`.
    pub key: ArcStr,
    pub old: Option<ArcStr>,
    pub new: Option<ArcStr>,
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
            (Subject::Taint | Subject::Group, "", _) => write!(f, "{sign}{name}"),
            (Subject::Taint, _, Some((key, effect))) => write!(f, "{sign}{key}={value}:{effect}"),
            _ => write!(f, "{sign}{name}={value}"),
        }
    }
}

/// Some nodes: how many, and the first few names.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Nodes {
    pub count: u64,
    pub examples: Vec<Name>,
}

impl Nodes {
    pub fn add(&mut self, name: &Name) {
        self.count += 1;
        let place = self.examples.partition_point(|other| other < name);
        if place < MOST_EXAMPLES {
            self.examples.insert(place, name.clone());
            self.examples.truncate(MOST_EXAMPLES);
        }
    }
}

/// Such as `412 nodes (kube04, kube05, ...)`.
impl fmt::Display for Nodes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let names: Vec<_> = self.examples.iter().map(Name::as_str).collect();
        let noun = if self.count == 1 { "node" } else { "nodes" };
        let more = if self.count > names.len() as u64 { ", ..." } else { "" };
        write!(f, "{} {noun} ({}{more})", self.count, names.join(", "))
    }
}

/// Compares two rule sets, a node at a time.
#[derive(Debug, Default)]
pub struct Preview {
    pub nodes: u64,
    pub changed: Nodes,
    /// The nodes with a difference that is not harmless.
    pub disrupted: Nodes,
    pub differences: BTreeMap<Difference, Nodes>,
    /// Problems that the nodes do not have now, by source and message.
    pub problems: BTreeMap<(Source, String), Nodes>,
    /// Whether differences or problems were left out for their number.
    pub truncated: bool,
    matched: FxHashSet<Source>,
}

impl Preview {
    /// Derives a node under `rules`, and records how that differs from `before`.
    pub fn add(
        &mut self,
        name: &Name,
        sections: &[&SectionFacts],
        operator: &OperatorSettings,
        before: &Derived,
        rules: &RuleSet,
    ) -> Derived {
        let after = derive_observed(name, sections, rules, operator, &mut |rule, _, outcome| {
            if matches!(outcome, Ok(Some(_))) && !self.matched.contains(&rule.source) {
                self.matched.insert(rule.source.clone());
            }
        });
        self.nodes += 1;
        let differences = differences(before, &after);
        if !differences.is_empty() {
            self.changed.add(name);
        }
        if differences.iter().any(|difference| !difference.harmless) {
            self.disrupted.add(name);
        }
        for difference in differences {
            self.truncated |= !count(&mut self.differences, difference, name);
        }
        let is_new = |problem: &&Problem| !before.problems.contains(problem);
        let problems = after.problems.iter().filter(is_new);
        for key in problems.map(|p| (p.source.clone(), p.message.clone())).collect::<BTreeSet<_>>()
        {
            self.truncated |= !count(&mut self.problems, key, name);
        }
        after
    }

    /// Whether this rule matched any node so far.
    pub fn has_matched(&self, rule: &Source) -> bool {
        self.matched.contains(rule)
    }
}

/// Keeps the groups that sort first. False if one was left out.
fn count<K: Ord>(groups: &mut BTreeMap<K, Nodes>, key: K, name: &Name) -> bool {
    groups.entry(key).or_default().add(name);
    groups.len() <= MOST_GROUPS || groups.pop_last().is_none()
}

fn differences(before: &Derived, after: &Derived) -> Vec<Difference> {
    let mut all = Vec::new();
    compare(&mut all, Subject::Label, &before.labels, &after.labels, value_of, |old, _| {
        old.is_none()
    });
    compare(
        &mut all,
        Subject::Annotation,
        &before.annotations,
        &after.annotations,
        value_of,
        |_, _| true,
    );
    compare(
        &mut all,
        Subject::Resource,
        &before.capacity,
        &after.capacity,
        |n| n,
        |old, new| old < new,
    );
    let [mut old, mut new] = [before, after].map(Derived::taints_by_slot);
    // The aggregator adds its own taints after derivation, whatever the rules are.
    for (slot, _) in old.extract_if(.., |_, taint| taint.source == Source::System) {
        new.remove(&slot);
    }
    compare(&mut all, Subject::Taint, &old, &new, value_of, |_, new| new.is_none());
    let [old, new] =
        [before, after].map(|node| node.groups.iter().map(|name| (name, "")).collect());
    compare(&mut all, Subject::Group, &old, &new, |empty: &&str| empty, |_, _| true);
    all
}

fn value_of<T>(sourced: &Sourced<T>) -> &T {
    &sourced.value
}

fn compare<K: Ord + fmt::Display, V, T: PartialEq + fmt::Display>(
    all: &mut Vec<Difference>,
    subject: Subject,
    old: &BTreeMap<K, V>,
    new: &BTreeMap<K, V>,
    value: fn(&V) -> &T,
    is_harmless: fn(Option<&T>, Option<&T>) -> bool,
) {
    let (mut old, mut new) = (old.iter().peekable(), new.iter().peekable());
    while let Some(key) = old.peek().into_iter().chain(new.peek()).map(|entry| entry.0).min() {
        let [was, now] = [&mut old, &mut new]
            .map(|side| side.next_if(|entry| entry.0 == key).map(|entry| value(entry.1)));
        if was != now {
            let text = |value: &T| arcstr::format!("{value}");
            let (key, harmless) = (arcstr::format!("{key}"), is_harmless(was, now));
            all.push(Difference { harmless, subject, key, old: was.map(text), new: now.map(text) });
        }
    }
}
