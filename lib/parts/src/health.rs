//! What a finding means for the part that it names.

use muster_proto::v1::{Finding, Gpu};

pub const WARNING: &str = "warning";
pub const CRITICAL: &str = "critical";

pub fn is_critical(finding: &Finding) -> bool {
    finding.severity == CRITICAL
}

/// Gives each card that has a critical finding an error, which makes it unusable.
pub fn mark_sick_gpus(gpu: &mut Gpu, findings: &[Finding]) {
    for finding in findings.iter().filter(|finding| is_critical(finding)) {
        let named = gpu.devices.iter_mut().filter(|card| card.address == finding.device);
        for card in named.filter(|card| card.error.is_empty()) {
            card.error = format!("it has a critical finding of {}", finding.check);
        }
    }
}
