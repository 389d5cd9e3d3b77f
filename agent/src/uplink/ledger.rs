//! What the aggregator holds, and so what is left to send.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use muster_proto::v1::{Inventory, Probes};
use prost::Message;
use tokio::sync::watch;
use tokio::time::{Instant, timeout_at};

use super::{backoff, gaps};
use crate::scanner::{Encoded, Snapshot};

/// Below the 4 MiB that a report may have.
const LARGEST_REPORT: usize = 7 << 19;
/// The bytes of a field's number and its length.
const EMPTY_SECTION: usize = 2;
const LONGEST_WAIT_TO_FETCH: Duration = Duration::from_secs(10);

pub enum Task {
    /// Ask for the stored section of this kind, and pass it to [`Ledger::fetched`].
    Fetch(&'static str),
    Report(Vec<Encoded>),
}

/// What the aggregator held of one kind before this process first replaced it.
enum Earlier {
    /// Nothing that this process has not read for itself.
    Superseded,
    /// As much of it as gaps may still need, encoded.
    Kept(Vec<u8>),
    Unfetched {
        why: String,
        retry_at: Instant,
    },
}

pub struct Ledger {
    snapshots: watch::Receiver<Snapshot>,
    /// The digests that the aggregator holds, by kind.
    pub stored: BTreeMap<String, Vec<u8>>,
    earlier: BTreeMap<&'static str, Earlier>,
    logged: Probes,
    logged_checks: BTreeSet<String>,
}

impl Ledger {
    pub fn new(snapshots: watch::Receiver<Snapshot>) -> Self {
        let (stored, earlier, logged, logged_checks) = Default::default();
        Self { snapshots, stored, earlier, logged, logged_checks }
    }

    /// Waits until some sections differ from the stored ones. A report may hold only some of them.
    pub async fn next_task(&mut self) -> Task {
        loop {
            let snapshot = self.snapshots.borrow_and_update().clone();
            if let Some(section) = snapshot.sections.iter().find(|it| self.needs_fetching(it)) {
                return Task::Fetch(section.kind);
            }
            let report = self.differences(snapshot);
            if !report.is_empty() {
                return Task::Report(report);
            }
            let retries = self.earlier.values().filter_map(|earlier| match earlier {
                Earlier::Unfetched { retry_at, .. } => Some(*retry_at),
                _ => None,
            });
            let outcome = match retries.filter(|at| *at > Instant::now()).min() {
                Some(at) => timeout_at(at, self.snapshots.changed()).await.unwrap_or(Ok(())),
                None => self.snapshots.changed().await,
            };
            if outcome.is_err() {
                return std::future::pending().await;
            }
        }
    }

    /// Whether a section could wipe out a fact that only the aggregator still knows.
    fn could_lose_facts(&self, section: &Encoded) -> bool {
        !section.gaps.is_empty()
            && self.stored.get(section.kind).is_some_and(|held| *held != section.digest)
    }

    fn needs_fetching(&self, section: &Encoded) -> bool {
        self.could_lose_facts(section)
            && match self.earlier.get(section.kind) {
                Some(Earlier::Unfetched { retry_at, .. }) => *retry_at <= Instant::now(),
                other => other.is_none(),
            }
    }

    pub fn fetched(&mut self, kind: &'static str, answer: Result<Vec<u8>, String>) {
        let retry_at = Instant::now() + backoff(u32::MAX, LONGEST_WAIT_TO_FETCH);
        let unfetched = |why| Earlier::Unfetched { why, retry_at };
        self.earlier.insert(kind, answer.map_or_else(unfetched, Earlier::Kept));
    }

    /// The section as it should be stored, or why it must wait.
    fn with_gaps_filled(&mut self, section: Encoded) -> Result<Encoded, String> {
        let could_lose_facts = self.could_lose_facts(&section);
        let Encoded { kind, data, gaps, .. } = &section;
        match self.earlier.entry(kind).or_insert(Earlier::Superseded) {
            Earlier::Kept(kept) if !gaps.is_empty() => {
                let decode = |data: &[u8]| Inventory::from_section(kind, data).unwrap_or_default();
                let (mut found, mut earlier) = (decode(data), decode(kept));
                gaps::fill(&mut found, &mut earlier, gaps);
                *kept = earlier.encode_to_vec();
                Ok(Encoded::new(kind, &found, Vec::new()))
            }
            Earlier::Unfetched { why, .. } if could_lose_facts => {
                Err(format!("cannot read {}, nor fetch its last value: {why}", gaps[0]))
            }
            earlier => {
                *earlier = Earlier::Superseded;
                Ok(section)
            }
        }
    }

    fn differences(&mut self, snapshot: Snapshot) -> Vec<Encoded> {
        let Snapshot { sections: found, mut probes, checks_off } = snapshot;
        checks_off.difference(&self.logged_checks).for_each(|why| log!("{why}"));
        self.logged_checks = checks_off;
        let mut sections = Vec::new();
        for section in found {
            let kind = section.kind;
            match self.with_gaps_filled(section) {
                Ok(section) => sections.push(section),
                Err(why) => drop(probes.failures.insert(kind.into(), why)),
            }
        }
        self.log_changes(&probes);
        let probes = Inventory { probes: Some(probes), ..Inventory::default() };
        sections.push(Encoded::new("probes", &probes, Vec::new()));

        let mut room = LARGEST_REPORT;
        sections.retain(|section| {
            let is_stored = match self.stored.get(section.kind) {
                Some(held) => *held == section.digest,
                None => section.kind == "health" && section.data.len() == EMPTY_SECTION,
            };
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
