//! Alarms, losses, findings, holds and lemons as rows.

use muster_proto::v1::{Alarm, Finding, HardwareLoss, Hold, Lemon};

use crate::{Item, OfNode, units};

impl Item for Alarm {
    const PLURAL: &str = "alarms";
    const COLUMNS: &[&str] = &["NAME", "NODES", "AGE", "MESSAGE"];
    const WIDE_COLUMNS: &[&str] = &["WAITING"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.node_count.to_string(),
            units::age(self.since_time),
            self.message.clone(),
        ]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![self.nodes.join(",")]
    }
}

impl Item for OfNode<HardwareLoss> {
    const PLURAL: &'static str = "losses";
    const COLUMNS: &'static [&'static str] = &["NODE", "KIND", "AGE", "LOSS"];

    fn name(&self) -> String {
        self.node.clone()
    }

    fn cells(&self) -> Vec<String> {
        let HardwareLoss { kind, since_time, message, .. } = &self.item;
        vec![self.node.clone(), kind.clone(), units::age(*since_time), message.clone()]
    }
}

impl Item for OfNode<Finding> {
    const PLURAL: &str = "findings";
    const COLUMNS: &[&str] = &["NODE", "SEVERITY", "CHECK", "DEVICE", "AGE", "MESSAGE"];
    const WIDE_COLUMNS: &[&str] = &["SERIAL", "SLOT"];

    fn name(&self) -> String {
        self.node.clone()
    }

    fn cells(&self) -> Vec<String> {
        let Finding { severity, check, device, since_time, message, .. } = self.item.clone();
        vec![self.node.clone(), severity, check, device, units::age(since_time), message]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![self.item.serial.clone(), self.item.slot.clone()]
    }
}

/// Its name, who placed it, its age, its end and its reason.
pub fn hold_cells(hold: &Hold) -> [String; 5] {
    let Hold { name, actor, reason, since_time, end_time } = hold.clone();
    [
        name,
        actor,
        units::age(since_time),
        end_time.map(|it| it.to_string()).unwrap_or_default(),
        reason,
    ]
}

impl Item for OfNode<Hold> {
    const PLURAL: &str = "holds";
    const COLUMNS: &[&str] = &["NODE", "HOLD", "BY", "AGE", "UNTIL", "REASON"];

    fn name(&self) -> String {
        self.node.clone()
    }

    fn cells(&self) -> Vec<String> {
        [self.node.clone()].into_iter().chain(hold_cells(&self.item)).collect()
    }
}

impl Item for Lemon {
    const PLURAL: &str = "lemons";
    const COLUMNS: &[&str] = &["NODE", "PART", "SERIAL", "FAILURES", "CRITICAL", "LAST", "CHECKS"];

    fn name(&self) -> String {
        self.node.clone()
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.node.clone(),
            if self.kind == "node" { "<several>".into() } else { self.device.clone() },
            self.serial.clone(),
            self.failure_count.to_string(),
            self.critical_count.to_string(),
            units::age(self.last_time),
            self.checks.join(","),
        ]
    }
}
