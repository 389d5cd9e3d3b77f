//! Each node's latest failures, and which nodes and parts fail again and again.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use muster_parts::health::{CRITICAL, is_critical};
use muster_proto::Timestamp;
use muster_proto::v1::{Finding, HardwareLoss, Lemon};
use serde::{Deserialize, Serialize};

use crate::{Baseline, Findings, loss_severity};

const REMEMBERED_SECONDS: i64 = 30 * 86_400;
const MOST_REMEMBERED: usize = 48;
/// One fault sets off several checks within this time.
const INCIDENT_SECONDS: i64 = 300;

/// Oldest first. Its serde form is stored, and views read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Failures(Box<[Failure]>);

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct Failure {
    time: Timestamp,
    check: String,
    device: String,
    serial: String,
    critical: bool,
}

impl Failures {
    pub fn len(&self) -> usize {
        self.0.len()
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// Adds what is wrong in `new` and was not in `old`.
    pub fn note(
        &mut self,
        old: (&Baseline, &Findings),
        new: (&Baseline, &Findings),
        now: Timestamp,
    ) {
        let of_loss = |loss: HardwareLoss| {
            let critical = loss_severity(&loss) == CRITICAL;
            let (time, check) = (loss.since_time.unwrap_or(now), format!("lost-{}", loss.kind));
            Failure { time, check, device: loss.device, serial: loss.serial, critical }
        };
        let of_finding = |finding: Finding| {
            let (time, critical) = (finding.since_time.unwrap_or(now), is_critical(&finding));
            Failure {
                time,
                check: finding.check,
                device: finding.device,
                serial: finding.serial,
                critical,
            }
        };
        let [old, new]: [Vec<_>; 2] = [old, new].map(|(baseline, findings)| {
            baseline.losses().map(of_loss).chain(findings.standing().map(of_finding)).collect()
        });
        // What goes on keeps its time, even if its part is renamed.
        let is_new = |it: &Failure| {
            !old.iter().any(|old| {
                (old.time, &old.check) == (it.time, &it.check) && old.critical >= it.critical
            })
        };
        let new: Vec<_> =
            new.into_iter().filter(is_new).map(|it| Failure { time: now, ..it }).collect();
        if !new.is_empty() {
            let all: Vec<_> = self.recent(now).cloned().chain(new).collect();
            self.0 = all[all.len().saturating_sub(MOST_REMEMBERED)..].into();
        }
    }

    fn recent(&self, now: Timestamp) -> impl Iterator<Item = &Failure> {
        self.0.iter().filter(move |it| it.time.seconds > now.seconds - REMEMBERED_SECONDS)
    }
}

/// The worst first.
pub fn lemons<'a>(
    nodes: impl Iterator<Item = (&'a str, &'a Failures)>,
    now: Timestamp,
) -> Vec<Lemon> {
    let (mut lemons, mut by_part) = (Vec::new(), BTreeMap::<_, Vec<_>>::new());
    for (node, failures) in nodes {
        let own: Vec<_> = failures.recent(now).map(|failure| (node, failure)).collect();
        for (node, failure) in &own {
            // Makers fill unread serials with the likes of "Unknown" and "00000000".
            let is_serial = failure.serial.contains(|c: char| matches!(c, '1'..='9'));
            let part = if is_serial { ("", &*failure.serial) } else { (*node, &*failure.device) };
            by_part.entry(part).or_default().push((*node, *failure));
        }
        let devices: BTreeSet<_> = own.iter().map(|(_, failure)| &failure.device).collect();
        if devices.len() > 1 {
            let of_node = |lemon| Lemon {
                kind: "node".into(),
                device: String::new(),
                serial: String::new(),
                ..lemon
            };
            lemons.extend(lemon(own).map(of_node));
        }
    }
    lemons.extend(by_part.into_values().filter_map(lemon));
    lemons.sort_by_cached_key(|it| {
        (Reverse((it.critical_count, it.failure_count)), it.node.clone(), it.device.clone())
    });
    lemons
}

fn lemon(mut failures: Vec<(&str, &Failure)>) -> Option<Lemon> {
    failures.sort_by_key(|(_, failure)| failure.time);
    let mut incidents = Vec::<Vec<&Failure>>::new();
    for (_, failure) in &failures {
        let is_part_of = |incident: &&mut Vec<&Failure>| {
            let repeats = |it: &&Failure| {
                (&it.check, &it.device, it.critical)
                    == (&failure.check, &failure.device, failure.critical)
            };
            failure.time.seconds - incident[0].time.seconds < INCIDENT_SECONDS
                && !incident.iter().any(repeats)
        };
        match incidents.last_mut().filter(is_part_of) {
            Some(incident) => incident.push(failure),
            None => incidents.push(vec![failure]),
        }
    }
    let (node, last) = failures.last().filter(|_| incidents.len() > 1)?;
    let checks: BTreeSet<_> = failures.iter().map(|(_, failure)| failure.check.clone()).collect();
    Some(Lemon {
        kind: "part".into(),
        node: (*node).into(),
        device: last.device.clone(),
        serial: last.serial.clone(),
        failure_count: incidents.len() as u32,
        critical_count: incidents.iter().filter(|all| all.iter().any(|it| it.critical)).count()
            as u32,
        checks: checks.into_iter().collect(),
        last_time: Some(last.time),
    })
}
