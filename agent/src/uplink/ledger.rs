//! What the aggregator holds, and so what is left to send.

use std::collections::{BTreeMap, BTreeSet};

use muster_proto::v1::{Inventory, Probes};
use tokio::sync::watch;

use crate::scanner::{Encoded, Snapshot};

/// Below the 4 MiB that a report may have.
const LARGEST_REPORT: usize = 7 << 19;

pub struct Ledger {
    snapshots: watch::Receiver<Snapshot>,
    /// The digests that the aggregator holds, by kind.
    pub stored: BTreeMap<String, Vec<u8>>,
    /// The kinds for which this process knows all that the stored section does. Only those may be
    /// replaced by a section with a gap.
    mastered: BTreeSet<&'static str>,
    logged: Probes,
}

impl Ledger {
    pub fn new(snapshots: watch::Receiver<Snapshot>) -> Self {
        let (stored, mastered, logged) = Default::default();
        Self { snapshots, stored, mastered, logged }
    }

    /// Waits until some sections differ from the stored ones, and returns a report's worth.
    pub async fn next_report(&mut self) -> Vec<Encoded> {
        loop {
            let report = self.differences();
            if !report.is_empty() {
                return report;
            }
            if self.snapshots.changed().await.is_err() {
                return std::future::pending().await;
            }
        }
    }

    fn differences(&mut self) -> Vec<Encoded> {
        let Snapshot { mut sections, mut probes } = self.snapshots.borrow_and_update().clone();
        sections.retain(|section| {
            let is_news = self.stored.get(section.kind).is_some_and(|held| *held != section.digest);
            match &section.gap {
                Some(gap) if is_news && !self.mastered.contains(section.kind) => {
                    probes.failures.insert(section.kind.into(), gap.clone());
                    false
                }
                _ => {
                    self.mastered.insert(section.kind);
                    true
                }
            }
        });
        self.log_changes(&probes);
        let probes = Inventory { probes: Some(probes), ..Inventory::default() };
        sections.push(Encoded::new("probes", &probes, None));

        let mut room = LARGEST_REPORT;
        sections.retain(|section| {
            let is_stored =
                self.stored.get(section.kind).is_some_and(|held| *held == section.digest);
            let is_sent = !is_stored && section.data.len() <= room;
            if is_sent {
                room -= section.data.len();
            }
            is_sent
        });
        sections
    }

    fn log_changes(&mut self, probes: &Probes) {
        for (kind, why) in &probes.failures {
            if self.logged.failures.get(kind) != Some(why) {
                log!("the {kind} probe failed, so the node keeps what it had: {why}");
            }
        }
        for kind in self.logged.failures.keys().filter(|kind| !probes.failures.contains_key(*kind))
        {
            log!("the {kind} probe works again");
        }
        for note in probes.notes.iter().filter(|note| !self.logged.notes.contains(note)) {
            log!("{note}");
        }
        self.logged.clone_from(probes);
    }

    /// Records a report. After a failure the aggregator may hold either version of each section.
    pub fn settle(&mut self, report: &[Encoded], was_committed: bool) {
        for section in report {
            let digest = if was_committed { section.digest.to_vec() } else { Vec::new() };
            self.stored.insert(section.kind.into(), digest);
        }
    }
}
