//! What stored rules do to the fleet now.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::{Derived, Source};
use muster_proto::v1::{self, GetRuleResponse, RuleStatus, RuleUse, RuleVersion};
use muster_rules::{Kind, LabelSettings, Nodes, RuleObject};
use rustc_hash::FxHashMap;

use crate::questions::facets::{result_address, sources};
use crate::questions::preview::{problem, sample};
use muster_fleet::state::{Node, Rule, RuleHistory};

const MOST_PROBLEMS: usize = 100;

/// Nodes by the objects and rules that they have something from.
#[derive(Default)]
pub struct RuleEffects<'a> {
    /// Each distinct result, and the nodes that have it.
    results: Vec<(&'a Derived, Nodes)>,
    by_rule: FxHashMap<&'a Source, Nodes>,
    by_object: FxHashMap<(Kind, &'a str), Nodes>,
    troubled: FxHashMap<(Kind, &'a str), Nodes>,
}

fn object_of(source: &Source) -> Option<&str> {
    source.rule_names().map(|(object, _)| object)
}

fn merge(all: &mut Nodes, more: &Nodes) {
    more.examples.iter().for_each(|name| all.add(name));
    all.count += more.count - more.examples.len() as u64;
}

fn distinct<T: Ord>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut items: Vec<_> = items.collect();
    items.sort_unstable();
    items.dedup();
    items
}

impl<'a> RuleEffects<'a> {
    pub fn of(nodes: &'a [Arc<Node>]) -> Self {
        let mut results = FxHashMap::<_, (_, Nodes)>::default();
        for node in nodes {
            let known = results.entry(result_address(&node.derived));
            known.or_insert_with(|| (&node.derived, Nodes::default())).1.add(&node.name);
        }
        let mut effects = Self { results: results.into_values().collect(), ..Self::default() };
        for (derived, nodes) in &effects.results {
            let derived: &Derived = derived;
            let rules =
                distinct(sources(derived).filter(|source| matches!(source, Source::Rule(_))));
            let objects =
                distinct(rules.iter().filter_map(|rule| Some((Kind::Rule, object_of(rule)?))));
            let groups = derived.groups.iter().map(|group| (Kind::Group, group.as_str()));
            rules
                .into_iter()
                .for_each(|rule| merge(effects.by_rule.entry(rule).or_default(), nodes));
            for object in objects
                .into_iter()
                .chain(groups)
                .chain(derived.specs.iter().map(|it| (Kind::Spec, it.as_str())))
            {
                merge(effects.by_object.entry(object).or_default(), nodes);
            }
            let failing = derived.problems.iter().filter_map(|p| object_of(&p.source));
            let failing = failing.flat_map(|object| [(Kind::Rule, object), (Kind::Group, object)]);
            for object in distinct(
                failing.chain(derived.mismatches.iter().map(|it| (Kind::Spec, it.spec.as_str()))),
            ) {
                merge(effects.troubled.entry(object).or_default(), nodes);
            }
        }
        effects
    }

    fn nodes_of(&self, object: &RuleObject) -> Nodes {
        self.by_object.get(&(object.kind(), object.name().as_str())).cloned().unwrap_or_default()
    }

    pub fn summary(&self, rule: &Rule) -> v1::Rule {
        let troubled = self.troubled.get(&(rule.object.kind(), rule.object.name().as_str()));
        let status = RuleStatus {
            version: rule.stamp.version,
            author: rule.stamp.author.clone(),
            update_time: Some(rule.stamp.time),
            source: rule.source.as_deref().unwrap_or_default().into(),
            rule_count: rule.object.sources().len() as u32,
            node_count: self.nodes_of(&rule.object).count as u32,
            problem_node_count: troubled.map_or(0, |nodes| nodes.count as u32),
        };
        v1::Rule { status: Some(status), ..manifest(rule) }
    }

    pub fn details(
        &self,
        rule: &Rule,
        history: &RuleHistory,
        settings: &LabelSettings,
    ) -> GetRuleResponse {
        let uses = rule.object.sources().map(|source| RuleUse {
            name: source.rule_names().unwrap_or_default().1.into(),
            nodes: sample(&self.by_rule.get(source).cloned().unwrap_or_default()),
        });
        let versions = history.versions.iter().rev().map(|version| RuleVersion {
            version: version.stamp.version,
            author: version.stamp.author.clone(),
            time: Some(version.stamp.time),
            reason: version.stamp.reason.clone(),
            deleted: version.manifest.is_none(),
        });
        let loaded = RuleObject::parse(rule.object.manifest(), settings).unwrap_or_default();
        let findings = loaded.into_iter().flat_map(|loaded| loaded.findings);
        GetRuleResponse {
            rule: Some(self.summary(rule)),
            uses: uses.collect(),
            problems: self.problems(&rule.object),
            versions: versions.collect(),
            warnings: findings.map(|f| format!("{}: {}", f.error.field, f.error.message)).collect(),
            nodes: sample(&self.nodes_of(&rule.object)),
        }
    }

    fn problems(&self, object: &RuleObject) -> Vec<v1::RuleProblemGroup> {
        let mut groups = BTreeMap::<_, Nodes>::new();
        for (derived, nodes) in &self.results {
            let own =
                derived.problems.iter().filter(|p| object_of(&p.source) == Some(object.name()));
            for key in distinct(own.map(|problem| (&problem.source, &problem.message))) {
                merge(groups.entry(key).or_default(), nodes);
            }
        }
        groups
            .iter()
            .take(MOST_PROBLEMS)
            .map(|((source, message), nodes)| problem(source, message, nodes))
            .collect()
    }
}

/// The object without its status.
pub fn manifest(rule: &Rule) -> v1::Rule {
    let mut message: v1::Rule = serde_json::from_str(rule.object.manifest()).unwrap_or_default();
    message.metadata.get_or_insert_default().resource_version = rule.etag();
    message
}
