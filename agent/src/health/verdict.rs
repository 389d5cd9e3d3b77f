//! What some checks have found, and what they could not tell.

use std::collections::BTreeSet;

use muster_parts::health::is_critical;
use muster_proto::v1::{Finding, Health};
use serde::{Deserialize, Serialize};

/// The scope that covers every finding.
pub const EVERY_CHECK: &str = "";
/// Of one group of checks. It keeps the privileged unit's files small.
const MOST_FINDINGS: usize = 64;

/// Its serde form is what the privileged unit hands in.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Verdict {
    pub health: Health,
    /// Scopes of the form `CHECK[/DEVICE[/SERIAL]]`, in which an earlier finding still stands.
    pub untold: BTreeSet<String>,
    /// Which checks are not running, and why. It is for the agent's log, and is not reported.
    pub off: BTreeSet<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub bmc: Option<BmcFacts>,
}

/// What a BMC has said of itself. Only the privileged unit can ask it.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
pub struct BmcFacts {
    pub firmware: String,
    /// Its IP address, which may be empty, and its hardware address.
    pub addresses: Option<(String, String)>,
}

impl Verdict {
    pub fn add(&mut self, other: &Self) {
        self.health.findings.extend_from_slice(&other.health.findings);
        self.health.unknown.extend(other.health.unknown.clone());
        self.untold.extend(other.untold.iter().cloned());
        self.off.extend(other.off.iter().cloned());
        put_in_order(&mut self.health.findings);
    }

    pub fn trim(&mut self) {
        let findings = &mut self.health.findings;
        findings.sort_by_key(|finding| !is_critical(finding));
        findings.truncate(MOST_FINDINGS);
        put_in_order(findings);
    }
}

/// Adds the `earlier` findings that nobody can tell about. The others are forgotten.
pub fn inherit<'a>(
    found: &mut Vec<Finding>,
    earlier: &mut Vec<Finding>,
    untold: impl Iterator<Item = &'a String> + Clone,
) {
    earlier.retain(|old| {
        let path = format!("{}/{}/{}/", old.check, old.device, old.serial);
        let covers = |scope: &String| {
            scope == EVERY_CHECK || path.strip_prefix(scope).is_some_and(|it| it.starts_with('/'))
        };
        !found.iter().any(|new| key(new) == key(old)) && untold.clone().any(covers)
    });
    found.extend_from_slice(earlier);
    put_in_order(found);
}

fn key(finding: &Finding) -> (&str, &str) {
    (&finding.check, &finding.device)
}

/// Of two findings about one thing, the worse stays.
fn put_in_order(findings: &mut Vec<Finding>) {
    findings.sort_by(|a, b| (key(a), !is_critical(a)).cmp(&(key(b), !is_critical(b))));
    findings.dedup_by(|a, b| key(a) == key(b));
}
