//! What another set of rules would do to a fleet, grouped by change.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;

use muster_model::{Derived, Name, OperatorSettings, Problem, Source};
use rustc_hash::FxHashSet;

use crate::derive::{recall_or_run, with_operator, with_specs};
use crate::difference::{Difference, differences};
use crate::{RuleSet, SectionFacts};

const MOST_EXAMPLES: usize = 5;
/// Templates can give every node a label of its own, so the groups need a bound.
const MOST_GROUPS: usize = 1000;
const MOST_RESULTS: usize = 10_000;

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
    /// The rules remember a result only for as long as something holds it.
    results: VecDeque<Derived>,
}

impl Preview {
    /// Derives a node under `rules`, which only this preview may have used, and records how that differs from `before`.
    pub fn add(
        &mut self,
        name: &Name,
        sections: &[&SectionFacts],
        operator: &OperatorSettings,
        before: &Derived,
        rules: &RuleSet,
    ) -> Derived {
        let after = with_specs(name, sections, rules, &mut |sections| {
            with_operator(self.run(name, sections, rules), operator)
        });
        self.compare(name, before, &after);
        after
    }

    fn run(&mut self, name: &Name, sections: &[&SectionFacts], rules: &RuleSet) -> Derived {
        let mut has_run = false;
        let after = recall_or_run(name, sections, rules, &mut |rule, _, outcome| {
            has_run = true;
            if matches!(outcome, Ok(Some(_))) && !self.matched.contains(&rule.source) {
                self.matched.insert(rule.source.clone());
            }
        });
        if has_run || rules.objects().is_empty() {
            if self.results.len() == MOST_RESULTS {
                self.results.pop_front();
            }
            self.results.push_back(after.clone());
        }
        after
    }

    fn compare(&mut self, name: &Name, before: &Derived, after: &Derived) {
        self.nodes += 1;
        let differences = differences(before, after);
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
