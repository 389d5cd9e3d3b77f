//! All that is wrong, of every kind, in one order.

use std::cmp::{Ordering, Reverse};

use muster_hardware::finding_in_words;
use muster_parts::health::{CRITICAL, WARNING, is_critical};
use muster_proto::Timestamp;
use muster_proto::v1::{Alarm, Condition, Hold, Node, Violation};
use serde::Serialize;

use crate::words::join;
use crate::{Item, units};

/// For what someone has done on purpose.
pub const NOTICE: &str = "notice";
/// The worst first.
pub const SEVERITIES: [&str; 3] = [CRITICAL, WARNING, NOTICE];
/// The read mask that [`Problem::of_node`] needs.
pub const NODE_FIELDS: &str = "conditions,findings,holds,problems,unschedulable,last_seen_time";

pub const ALARM: &str = "Alarm";
pub const HOLD: &str = "Hold";
pub const RULE_PROBLEM: &str = "RuleProblem";
pub const VIOLATION: &str = "Violation";

/// Sorts alarms first, then the worst, then the newest.
#[derive(Clone, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Problem {
    pub severity: &'static str,
    /// The type of a condition, `HardwareWarning`, or one of the constants here.
    pub kind: String,
    /// Empty for an alarm.
    pub node: String,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub since_time: Option<Timestamp>,
}

impl Problem {
    pub fn of_node(node: &Node) -> Vec<Self> {
        let problem = |severity, kind: &str, message, since_time| Self {
            severity,
            kind: kind.into(),
            node: node.name.clone(),
            message,
            since_time,
        };
        // A card that has fallen off the bus has a finding, and cannot be opened either.
        let repeats_a_fault = |it: &Condition| {
            let card = it.message.split_once(": ").map_or("", |(address, _)| address);
            it.r#type == "GpuUnhealthy"
                && node
                    .findings
                    .iter()
                    .any(|finding| is_critical(finding) && finding.device == card)
        };
        let conditions = node.conditions.iter().filter(|it| !repeats_a_fault(it)).map(|it| {
            let is_silence = it.r#type == "Unreachable";
            let severity = match &*it.severity {
                // Whoever holds a node knows that it may be switched off.
                _ if is_silence && node.unschedulable => NOTICE,
                CRITICAL => CRITICAL,
                _ => WARNING,
            };
            let since = it.since_time.or(node.last_seen_time.filter(|_| is_silence));
            problem(severity, &it.r#type, it.message.clone(), since)
        });
        let warnings = node.findings.iter().filter(|it| !is_critical(it));
        let warnings = warnings
            .map(|it| problem(WARNING, "HardwareWarning", finding_in_words(it), it.since_time));
        let of_rules = node.problems.iter().map(|it| {
            problem(WARNING, RULE_PROBLEM, format!("{}: {}", it.source, it.message), None)
        });
        let holds =
            node.holds.iter().map(|it| problem(NOTICE, HOLD, hold_in_words(it), it.since_time));
        conditions.chain(warnings).chain(of_rules).chain(holds).collect()
    }

    pub fn of_violation(violation: &Violation) -> Self {
        let [name, namespace, node, words] = violation.cells().try_into().unwrap_or_default();
        let message = format!("{namespace}/{name} {words}");
        Self { severity: WARNING, kind: VIOLATION.into(), node, message, since_time: None }
    }

    pub fn of_alarm(Alarm { name, message, since_time, .. }: Alarm) -> Self {
        let message = format!("{name}: {message}");
        Self { severity: CRITICAL, kind: ALARM.into(), node: String::new(), message, since_time }
    }

    /// Its place in [`SEVERITIES`].
    pub fn rank(&self) -> usize {
        usize::from(self.severity != CRITICAL) + usize::from(self.severity == NOTICE)
    }
}

/// `cordoned by alice (hold network) until 2026-03-01T09:30:00Z: switch upgrade`.
fn hold_in_words(hold: &Hold) -> String {
    let given = |text: &str, words: String| if text.is_empty() { String::new() } else { words };
    let name = if hold.name == muster_model::DEFAULT_HOLD { "" } else { &hold.name };
    let end = units::time(hold.end_time);
    let parts = [
        "cordoned".into(),
        given(&hold.actor, format!("by {}", hold.actor)),
        given(name, format!("(hold {name})")),
        given(&end, format!("until {end}")),
    ];
    join(": ", [&join(" ", parts), &hold.reason])
}

impl Ord for Problem {
    fn cmp(&self, other: &Self) -> Ordering {
        let urgency = |it: &Self| (!it.node.is_empty(), it.rank(), Reverse(it.since_time));
        let by_words = || {
            (&self.node, &self.kind, &self.message).cmp(&(&other.node, &other.kind, &other.message))
        };
        urgency(self).cmp(&urgency(other)).then_with(by_words)
    }
}

impl PartialOrd for Problem {
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

impl Item for Problem {
    const PLURAL: &str = "problems";
    const COLUMNS: &[&str] = &["NODE", "SEVERITY", "KIND", "AGE", "PROBLEM"];
    const WIDE_COLUMNS: &[&str] = &["SINCE"];
    const FIELDS: &[&str] = &["metadata.name", "kind", "severity"];

    fn name(&self) -> String {
        self.node.clone()
    }

    fn cells(&self) -> Vec<String> {
        let Self { severity, kind, node, message, since_time } = self.clone();
        vec![node, severity.into(), kind, units::age(since_time), message]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![units::time(self.since_time)]
    }
}
