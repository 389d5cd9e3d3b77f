//! `sync`: follows both sides, and writes what the schedule asks for.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use muster_model::ArcStr;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::mpsc;
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep_until};
use tracing::{info, warn};

use crate::cluster::{Cluster, WRITES_AT_ONCE, Written};
use crate::decide::{Event, Schedule, SyncCounts};
use crate::metrics::Metrics;
use crate::muster::Aggregators;
use crate::report::{WAKE, nodes};
use crate::{SyncOptions, rules};

const EVENTS_AT_ONCE: usize = 256;
const TICK: Duration = Duration::from_secs(1);
const TIDY_PERIOD: Duration = Duration::from_secs(10);
const MOST_MENTIONED_KEYS: usize = 1000;
const CONFIRM: &str =
    "see it with `muster-kube sync --dry-run`, and make it with `muster-kube sync --once --yes`";

pub async fn run(options: &SyncOptions, aggregators: Aggregators, cluster: Cluster) -> Result<()> {
    let (policy, metrics) = (Arc::new(options.policy.clone()), Arc::new(Metrics::default()));
    let (mut terminate, mut interrupt) =
        (signal(SignalKind::terminate())?, signal(SignalKind::interrupt())?);
    let (to_muster_side, mut from_muster) = mpsc::channel(EVENTS_AT_ONCE);
    let (to_cluster_side, mut from_cluster) = mpsc::channel(EVENTS_AT_ONCE);
    let mut helpers = JoinSet::new();
    if let Some(address) = options.metrics {
        helpers.spawn(metrics.clone().listen(address).await?);
    }
    if options.import_rules {
        helpers.spawn(rules::keep_importing(aggregators.clone(), cluster.clone(), metrics.clone()));
    }
    helpers.spawn(aggregators.watch(options.selector.clone().unwrap_or_default(), to_muster_side));
    helpers.spawn(cluster.clone().watch(to_cluster_side));
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    let mut schedule = Schedule::new(policy.clone(), options.max_disrupted);
    let mut log = Log { metrics, ..Log::default() };
    let mut writes = JoinSet::new();
    let (mut tick, mut tidy) = (interval(TICK), interval(TIDY_PERIOD));
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        for task in schedule.start(WRITES_AT_ONCE - writes.len(), Instant::now()) {
            let (cluster, policy) = (cluster.clone(), policy.clone());
            writes.spawn(async move { (task.node.clone(), cluster.write(task, &policy).await) });
        }
        let due = schedule.due().unwrap_or(Instant::now() + TICK);
        let (mut of_muster, mut of_cluster) = (Vec::new(), Vec::new());
        tokio::select! {
            1.. = from_muster.recv_many(&mut of_muster, EVENTS_AT_ONCE) => for event in of_muster {
                log.connection("Muster", &event);
                schedule.mirror.hear_muster(event, Instant::now());
            },
            1.. = from_cluster.recv_many(&mut of_cluster, EVENTS_AT_ONCE) => for event in of_cluster {
                log.connection("the cluster", &event);
                schedule.mirror.hear_cluster(event);
            },
            Some(finished) = writes.join_next() => {
                let (node, outcome) = finished?;
                log.write(node.name(), &outcome);
                let written = outcome.as_ref().ok().map(|written| &*written.node);
                schedule.finish(node.name(), written, Instant::now());
            }
            () = sleep_until(due.into()) => {}
            _ = tick.tick() => log.state(&mut schedule),
            _ = tidy.tick() => schedule.tidy(Instant::now()),
            Some(ended) = helpers.join_next() => match ended?? {},
            // Each patch is whole in itself, so there is nothing to finish.
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        }
    }
}

/// Says each thing once.
#[derive(Default)]
struct Log {
    metrics: Arc<Metrics>,
    /// Why each side is out of reach.
    outages: BTreeMap<&'static str, String>,
    mentioned_keys: BTreeSet<ArcStr>,
    counts: SyncCounts,
    has_caught_up: bool,
}

impl Log {
    fn connection<T>(&mut self, side: &'static str, event: &Event<T>) {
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

    fn write(&self, name: &str, outcome: &Result<Written>) {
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

    fn state(&mut self, schedule: &mut Schedule) {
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
        let status = self.outages.values().next().unwrap_or(&status);
        let _ = sd_notify::notify(&[NotifyState::Watchdog, NotifyState::Status(status)]);
    }
}
