//! What is wrong with one node.

use muster_fleet::state::{Node, alarm_name};
use muster_hardware::{finding_in_words, loss_severity};
use muster_parts::health::{CRITICAL, WARNING, is_critical};
use muster_proto::v1::Condition;

/// No other section gives a condition, and reading one decodes it for good.
const TELLING_SECTIONS: [&str; 3] = ["gpu", "health", "probes"];

pub fn of(node: &Node, has_promised: bool) -> Vec<Condition> {
    let condition = |kind: &str, severity: &str, message, since_time| Condition {
        r#type: kind.into(),
        severity: severity.into(),
        message,
        since_time,
    };
    let unreachable = node.unreachable.then(|| {
        let silence = match has_promised {
            true => "the report that its script promised is overdue",
            false => "its agent has been silent past the grace period",
        };
        let since = node.evicting_since.get("node.kubernetes.io/unreachable").copied();
        condition("Unreachable", CRITICAL, silence.into(), since)
    });
    let conflicts = node.claimants.iter().map(|claimant| {
        let message = format!("another machine, at {}, was refused this name", claimant.address);
        condition("NameConflict", WARNING, message, Some(claimant.last_claim))
    });
    let faults = node.findings.standing().filter(is_critical);
    let faults =
        faults.map(|it| condition("HardwareFault", CRITICAL, finding_in_words(&it), it.since_time));
    let losses = node.baseline.losses();
    let losses =
        losses.map(|it| condition("HardwareDrift", loss_severity(&it), it.message, it.since_time));
    let telling = node.sections.iter().filter(|it| TELLING_SECTIONS.contains(&it.id.kind.as_str()));
    let from_sections = telling.flat_map(|section| &section.reading().conditions).map(|it| {
        let severity = if it.r#type == "GpuUnhealthy" { CRITICAL } else { WARNING };
        condition(&it.r#type, severity, it.message.clone(), None)
    });
    // A card with a critical finding has its HardwareFault.
    let has_fault =
        |address: &str| node.findings.standing().any(|it| is_critical(&it) && it.device == address);
    let unusable = node.derived.unusable_gpus.iter().filter(|(address, _)| !has_fault(address));
    let unusable = unusable.filter_map(|(address, fault)| {
        Some(condition("GpuUnhealthy", CRITICAL, format!("{address}: {}", fault.as_ref()?), None))
    });
    let held = node.derived.held_taints.iter().map(|taint| {
        let message = format!(
            "{} waits for `muster alarm confirm {}`",
            taint.value,
            alarm_name(&node.class())
        );
        condition("TaintHeld", WARNING, message, node.taints_held_since())
    });
    let mismatches = node
        .derived
        .shortfalls()
        .map(|it| condition("SpecMismatch", WARNING, it.to_string(), None));
    let of_hardware = faults.chain(losses).chain(from_sections).chain(unusable).chain(held);
    unreachable.into_iter().chain(conflicts).chain(of_hardware).chain(mismatches).collect()
}
