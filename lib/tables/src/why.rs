//! Why a node has a key or lacks it, in sentences.

use muster_proto::v1::{ExplainKeyResponse, KeyHolding, Node, RuleReport, TermReport};

use crate::node::source_of;

/// People paste whole labels and taints.
pub fn key_in(typed: &str) -> &str {
    typed.split(['=', ':']).next().unwrap_or_default()
}

pub fn holdings(node: &Node, answer: &ExplainKeyResponse) -> Vec<String> {
    let (name, key) = (&node.name, &answer.key);
    let sentence = |KeyHolding { subject, value, source }: &KeyHolding| {
        let (equals, slot) = match value.rsplit_once(':').filter(|_| subject == "taint") {
            Some((own, effect)) => {
                (if own.is_empty() { "" } else { "=" }, format!("{key}:{effect}"))
            }
            None => ("=", key.clone()),
        };
        let source = source_of(node, subject, &slot, source);
        format!("{name} has the {subject} {key}{equals}{value}, from {source}")
    };
    match &answer.holdings[..] {
        [] => vec![format!("{name} does not have {key}")],
        holdings => holdings.iter().map(sentence).collect(),
    }
}

/// What follows the rule's name.
pub fn verdict(rule: &RuleReport, answer: &ExplainKeyResponse) -> String {
    let is_source = answer.holdings.iter().any(|holding| holding.source == rule.source);
    match answer.holdings.first() {
        _ if !rule.error.is_empty() => format!("fails: {}", rule.error),
        _ if !rule.matched => "does not match".into(),
        Some(winner) if !is_source => {
            format!("matches, but the value is that of {}", winner.source)
        }
        _ if rule.terms.is_empty() => "matches every node".into(),
        _ => "matches".into(),
    }
}

pub fn term(term: &TermReport) -> String {
    let outcome = if term.matched { "matches" } else { "does not match" };
    format!("{} ({}) {outcome}", term.feature, term.field)
}

/// What the term selects, and then the tests that do not pass.
pub fn evidence(term: &TermReport) -> impl Iterator<Item = String> {
    term.elements.iter().cloned().chain(term.misses.iter().map(|miss| {
        let device =
            if miss.device.is_empty() { String::new() } else { format!("{}: ", miss.device) };
        format!("{device}wanted {}, actual: {}", miss.wanted, miss.actual)
    }))
}
