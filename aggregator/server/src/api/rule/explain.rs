//! Answers `ExplainKey`.

use muster_model::Source;
use muster_proto::v1::{ExplainKeyResponse, KeyHolding, RuleReport, TermMiss, TermReport};
use muster_rules::{RuleSet, explain};

use muster_fleet::state::Node;

pub fn key(node: &Node, rules: &RuleSet, key: &str) -> ExplainKeyResponse {
    let mut explanation = explain(&node.name, &node.facts(), rules, &node.operator, key);
    let holdings = explanation.holdings.into_iter().map(|it| (it.what, it.value, it.source));
    let system =
        node.derived.taints.iter().filter(|t| t.source == Source::System && &*t.value.key == key);
    let system = system.map(|taint| ("taint", format!(":{}", taint.value.effect), Source::System));
    if system.clone().next().is_some() {
        explanation.notes = vec!["the node's agent has been silent past the grace period".into()];
    }
    if node.derive(rules) != node.derived {
        explanation
            .notes
            .push("a rollout has not reached this node yet; this is what it will get".into());
    }
    let holding = |(subject, value, source): (&str, _, Source)| KeyHolding {
        subject: subject.into(),
        value,
        source: source.to_string(),
    };
    let report = |rule: muster_rules::RuleReport| RuleReport {
        source: rule.source.to_string(),
        matched: rule.matched,
        error: rule.error,
        terms: rule.terms.into_iter().map(term).collect(),
    };
    ExplainKeyResponse {
        key: explanation.key,
        holdings: holdings.chain(system).map(holding).collect(),
        rules: explanation.rules.into_iter().map(report).collect(),
        notes: explanation.notes,
    }
}

fn term((field, term): (String, muster_rules::TermReport)) -> TermReport {
    let muster_rules::TermReport { feature, matched, elements, misses } = term;
    let miss = |muster_rules::Miss { device, wanted, actual }| TermMiss { device, wanted, actual };
    TermReport { field, feature, matched, elements, misses: misses.into_iter().map(miss).collect() }
}
