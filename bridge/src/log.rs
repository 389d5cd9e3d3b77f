//! What `sync` says in its log and its metrics. It says each thing once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use anyhow::Result;
use muster_model::ArcStr;
use sd_notify::NotifyState;
use tracing::{info, warn};

use crate::cluster::Written;
use crate::decide::{Event, Schedule, Sighting, SyncCounts};
use crate::features::Sent;
use crate::metrics::Metrics;
use crate::report::{WAKE, nodes};

const MOST_MENTIONED_KEYS: usize = 1000;
const CONFIRM: &str =
    "see it with `muster-kube sync --dry-run`, and make it with `muster-kube sync --once --yes`";

#[derive(Default)]
pub struct Log {
    metrics: Arc<Metrics>,
    /// Why each side is out of reach.
    outages: BTreeMap<&'static str, String>,
    /// Why the `NodeFeature` objects cannot be read, and what was last said of importing them.
    features_outage: Option<String>,
    import_failure: String,
    mentioned_keys: BTreeSet<ArcStr>,
    counts: SyncCounts,
    has_caught_up: bool,
}

impl Log {
    pub fn new(metrics: Arc<Metrics>) -> Self {
        Self { metrics, ..Self::default() }
    }

    pub fn connection<T>(&mut self, side: &'static str, event: &Event<T>) {
        match event {
            Event::Down(cause) if self.outages.get(side) != Some(cause) => {
                warn!("cannot watch {side}, so nothing is written for now: {cause}");
                self.outages.insert(side, cause.clone());
                self.has_caught_up = false;
            }
            Event::Live => {
                info!("watching {side}");
                self.outages.remove(side);
            }
            _ => {}
        }
    }

    pub fn features(&mut self, sighting: &Sighting) {
        match sighting {
            Sighting::Down(cause) if self.features_outage.as_ref() != Some(cause) => {
                warn!("cannot watch NodeFeature objects, so Muster keeps those it has: {cause}");
                self.features_outage = Some(cause.clone());
            }
            Sighting::Live => {
                info!("watching NodeFeature objects");
                self.features_outage = None;
            }
            Sighting::Undefined => self.features_outage = None,
            _ => {}
        }
    }

    pub fn import(&mut self, outcome: &Result<Sent>) {
        let failure = outcome.as_ref().err().map(ToString::to_string).unwrap_or_default();
        if !failure.is_empty() && failure != self.import_failure {
            warn!("{failure}");
        }
        self.import_failure = failure;
        for refusal in outcome.iter().flat_map(|sent| sent.refusals.values()) {
            if self.is_news(refusal.into()) {
                warn!("{refusal}");
            }
        }
    }

    pub fn write(&self, name: &str, outcome: &Result<Written>) {
        match outcome {
            Ok(written) if written.patches == 0 => {}
            Ok(written) => {
                self.metrics.patches.inc_by(written.patches as u64);
                info!("{name}: {written}");
            }
            Err(error) => {
                self.metrics.write_failures.inc();
                warn!("cannot write {name}, and will try again: {error:#}");
            }
        }
    }

    fn is_news(&mut self, key: ArcStr) -> bool {
        self.mentioned_keys.len() < MOST_MENTIONED_KEYS && self.mentioned_keys.insert(key)
    }

    pub fn state(&mut self, schedule: &mut Schedule) {
        for (key, (name, change)) in std::mem::take(&mut schedule.contested) {
            if self.is_news(key) {
                warn!("{name}: leaving {} to its owner; --dry-run lists all such", change.entry());
            }
        }
        for (key, (name, change)) in std::mem::take(&mut schedule.dormant) {
            if self.is_news(key) {
                warn!("{name}: {} is dormant, as under NFD; {WAKE}", change.entry());
            }
        }
        let (counts, was) = (schedule.counts(), self.counts);
        let (held, limit) = (nodes(counts.held), schedule.most_disrupted());
        match (was.held, counts.held) {
            (0, 1..) => warn!(
                "the guard holds a change that disrupts {held}, as it allows {limit} in ten minutes; {CONFIRM}"
            ),
            (1.., 0) => info!("the guard holds nothing any more"),
            _ => {}
        }
        if counts.reregistered > was.reregistered {
            let count = nodes(counts.reregistered);
            warn!(
                "Muster has registered {count} anew, as after losing its database, so their removals are held; {CONFIRM}"
            );
        }
        let status =
            format!("{} in sync, {} unknown to Muster", nodes(counts.synced), counts.unknown);
        if !self.has_caught_up && schedule.mirror.is_live() && counts.waiting == 0 {
            self.has_caught_up = true;
            info!("{status}");
        }
        self.counts = counts;
        self.metrics.show(counts, &schedule.mirror);
        let problems = schedule.mirror.features.failing().max(self.features_outage.iter().len());
        self.metrics.feature_problems.set(problems as i64);
        let status = self.outages.values().next().unwrap_or(&status);
        let _ = sd_notify::notify(&[NotifyState::Watchdog, NotifyState::Status(status)]);
    }
}
