//! Findings as conditions of a Node. A Node that has never had a finding gets none.

use muster_model::ArcStr;
use muster_proto::{Timestamp, v1};
use serde::Deserialize;
use serde_json::{Value, json};

use super::change::Change;
use super::entries::{Desired, Subject};
use super::map::Map;
use super::node::Node;

/// By severity.
const TYPES: [(&str, &str); 2] = [("critical", "HardwareFault"), ("warning", "HardwareWarning")];
/// These reasons mark a condition as Muster's.
const FOUND: &str = "MusterFinding";
const NOT_FOUND: &str = "MusterNoFinding";
const FINDINGS_NAMED: usize = 8;

/// The message of each condition that is true.
pub fn of_findings(findings: &[v1::Finding]) -> Map {
    let condition = |(severity, kind): (&str, &str)| {
        let words = |it: &v1::Finding| {
            format!("{}: {}", format!("{} {}", it.check, it.device).trim(), it.message)
        };
        let all: Vec<_> = findings.iter().filter(|it| it.severity == severity).map(words).collect();
        let more = all
            .len()
            .checked_sub(FINDINGS_NAMED)
            .filter(|more| *more > 0)
            .map(|more| format!("and {more} more"));
        let named: Vec<_> = all.into_iter().take(FINDINGS_NAMED).chain(more).collect();
        (!named.is_empty()).then(|| (kind.into(), named.join("; ").into()))
    };
    TYPES.into_iter().filter_map(condition).collect()
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct WireCondition {
    r#type: ArcStr,
    status: String,
    reason: String,
    message: ArcStr,
}

/// Muster's own, each with its message or, if it is false, with none.
pub fn on_node(conditions: Vec<WireCondition>) -> Map {
    let own = conditions.into_iter().filter(|it| [FOUND, NOT_FOUND].contains(&it.reason.as_str()));
    own.map(|it| (it.r#type, if it.status == "True" { it.message } else { ArcStr::new() }))
        .collect()
}

pub fn changes(node: &Node, desired: &Desired) -> impl Iterator<Item = Change> {
    TYPES.into_iter().filter_map(|(_, kind)| {
        let [old, new] =
            [&node.entries, &desired.entries].map(|it| it[Subject::Condition].get(kind).cloned());
        let is_withdrawn = desired.uid.is_empty();
        let new = new.or_else(|| (old.is_some() && !is_withdrawn).then(ArcStr::new));
        (old != new).then(|| Change { subject: Subject::Condition, key: kind.into(), old, new })
    })
}

/// An item of a strategic merge patch.
pub fn item(Change { key, old, new, .. }: &Change, now: Timestamp) -> Value {
    let Some(message) = new else { return json!({"type": key, "$patch": "delete"}) };
    let (status, reason) = if message.is_empty() { ("False", NOT_FOUND) } else { ("True", FOUND) };
    let now = Timestamp { nanos: 0, ..now };
    let mut item = json!({"type": key, "status": status, "reason": reason, "message": message, "lastHeartbeatTime": now});
    if old.as_ref().is_none_or(|old| old.is_empty() != message.is_empty()) {
        item["lastTransitionTime"] = json!(now);
    }
    item
}
