//! The alerts that hold in a snapshot.

use std::collections::BTreeMap;
use std::time::SystemTime;

use muster_fleet::state::{Node, State};
use muster_hardware::{finding_in_words, loss_severity};
use muster_parts::health::{CRITICAL, WARNING};
use muster_proto::Timestamp;
use muster_proto::v1::Alarm;

use crate::questions::violations;

/// They are an alert's identity, so every aggregator must give the same.
pub type Labels = BTreeMap<&'static str, String>;
pub type Alerts = BTreeMap<Labels, Alert>;

#[derive(Clone, PartialEq)]
pub struct Alert {
    pub summary: String,
    pub since: Option<Timestamp>,
    pub link: Option<String>,
}

/// The site's address.
pub struct Links(pub Option<String>);

impl Links {
    fn alert(&self, node: &str, summary: String, since: Option<Timestamp>) -> Alert {
        let link = self.0.as_ref().map(|site| match node {
            "" => format!("{site}/"),
            node => format!("{site}/nodes/{node}"),
        });
        Alert { summary, since, link }
    }
}

fn labels(name: &str, node: &str, severity: &str, others: &[(&'static str, &str)]) -> Labels {
    let own = [("alertname", name), ("node", node), ("severity", severity)];
    let all = own.iter().chain(others).filter(|(_, value)| !value.is_empty());
    all.map(|(key, value)| (*key, (*value).to_owned())).collect()
}

/// Whoever holds a node knows that it may be switched off.
fn is_off_on_purpose(node: &Node) -> bool {
    node.unreachable && node.operator.unschedulable
}

pub fn of_nodes_and_fleet(state: &State, alarms: &[Alarm], links: &Links) -> Alerts {
    let mut alerts = Alerts::new();
    for node in state.unwell.iter().filter_map(|name| state.nodes.get(name)) {
        let name = node.name.as_str();
        for it in node.findings.standing() {
            let labels = labels(
                "MusterFinding",
                name,
                &it.severity,
                &[("check", &it.check), ("device", &it.device)],
            );
            alerts.insert(
                labels,
                links.alert(name, format!("{name}: {}", finding_in_words(&it)), it.since_time),
            );
        }
        for it in node.baseline.losses() {
            let labels = labels(
                "MusterDrift",
                name,
                loss_severity(&it),
                &[("kind", &it.kind), ("device", &it.device)],
            );
            alerts.insert(
                labels,
                links.alert(name, format!("{name}: {}", it.message), it.since_time),
            );
        }
    }
    let silent = state.unreachable.iter().filter_map(|name| state.nodes.get(name));
    for Node { name, .. } in silent.map(|node| &**node).filter(|node| !is_off_on_purpose(node)) {
        let summary = format!("{name}: its agent has been silent past the grace period");
        alerts.insert(
            labels("MusterNodeUnreachable", name, CRITICAL, &[]),
            links.alert(name, summary, None),
        );
    }
    for Alarm { name, message, since_time, .. } in alarms {
        let labels = labels("MusterAlarm", "", CRITICAL, &[("alarm", name)]);
        alerts.insert(labels, links.alert("", message.clone(), *since_time));
    }
    alerts
}

pub fn of_violations(state: &State, links: &Links) -> Alerts {
    let mut alerts = Alerts::new();
    for (binding, replica, failure) in violations::all(state, SystemTime::now()) {
        let (name, workload) = (binding.nodes[replica].as_str(), binding.key.to_string());
        if !state.nodes.get(name).is_some_and(|node| is_off_on_purpose(node)) {
            let summary =
                format!("{name}: {workload} wanted {}; found {}", failure.wanted, failure.actual);
            let labels = labels("MusterViolation", name, WARNING, &[("workload", &workload)]);
            alerts.entry(labels).or_insert_with(|| links.alert(name, summary, None));
        }
    }
    alerts
}
