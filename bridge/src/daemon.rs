//! `sync`: follows both sides, and writes what the schedule asks for.

use std::sync::Arc;
use std::time::{Duration, Instant};

use anyhow::Result;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{Notify, mpsc};
use tokio::task::JoinSet;
use tokio::time::{MissedTickBehavior, interval, sleep_until};

use crate::cluster::{Cluster, WRITES_AT_ONCE};
use crate::decide::{Import, Schedule};
use crate::log::Log;
use crate::metrics::Metrics;
use crate::muster::Aggregators;
use crate::{SyncOptions, rules};

const EVENTS_AT_ONCE: usize = 256;
const TICK: Duration = Duration::from_secs(1);
const TIDY_PERIOD: Duration = Duration::from_secs(10);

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
    let (to_features_side, mut from_features) = mpsc::channel(EVENTS_AT_ONCE);
    let (questions, mut asks_for_names) = mpsc::channel(1);
    let regrouped = Arc::new(Notify::new());
    if options.import_rules {
        let members = rules::Members { regrouped: regrouped.clone(), questions };
        helpers.spawn(rules::keep_importing(
            aggregators.clone(),
            cluster.clone(),
            members,
            metrics.clone(),
        ));
    }
    let importer = options.feature_importer(&aggregators, &cluster);
    let mut to_features_side = options.features.import_features.then_some(to_features_side);
    helpers.spawn(aggregators.watch(options.selector.clone().unwrap_or_default(), to_muster_side));
    helpers.spawn(cluster.clone().watch(to_cluster_side));
    let _ = sd_notify::notify(&[NotifyState::Ready]);

    let mut schedule = Schedule::new(policy.clone(), options.max_disrupted);
    let mut log = Log::new(metrics);
    schedule.mirror.features.is_awaited = options.features.import_features;
    let (mut writes, mut sends) = (JoinSet::new(), JoinSet::new());
    let (mut tick, mut tidy) = (interval(TICK), interval(TIDY_PERIOD));
    tick.set_missed_tick_behavior(MissedTickBehavior::Delay);
    loop {
        // Once Muster has said which objects it has, their content need not be kept.
        if let Some(sightings) = to_features_side.take_if(|_| schedule.mirror.muster.is_live) {
            helpers.spawn(importer.clone().watch(sightings));
        }
        for task in schedule.start(WRITES_AT_ONCE - writes.len(), Instant::now()) {
            let (cluster, policy) = (cluster.clone(), policy.clone());
            writes.spawn(async move { (task.node.clone(), cluster.write(task, &policy).await) });
        }
        if let Some(batch) =
            sends.is_empty().then(|| schedule.imports()).filter(|it| !it.is_empty())
        {
            let importer = importer.clone();
            sends.spawn(async move { (importer.send(&batch, Default::default()).await, batch) });
        }
        let due = schedule.due().unwrap_or(Instant::now() + TICK);
        let (mut of_muster, mut of_cluster, mut of_features) = (Vec::new(), Vec::new(), Vec::new());
        tokio::select! {
            1.. = from_muster.recv_many(&mut of_muster, EVENTS_AT_ONCE) => for event in of_muster {
                log.connection("Muster", &event);
                schedule.mirror.hear_muster(event, Instant::now());
            },
            1.. = from_cluster.recv_many(&mut of_cluster, EVENTS_AT_ONCE) => for event in of_cluster {
                log.connection("the cluster", &event);
                schedule.mirror.hear_cluster(event);
            },
            1.. = from_features.recv_many(&mut of_features, EVENTS_AT_ONCE) => for sighting in of_features {
                log.features(&sighting);
                schedule.mirror.hear_features(sighting);
            },
            Some(finished) = sends.join_next() => {
                let (outcome, batch) = finished?;
                log.import(&outcome);
                for Import { node, .. } in batch {
                    let is_stored = outcome.as_ref().is_ok_and(|sent| !sent.refusals.contains_key(&node));
                    schedule.imported(node, !is_stored, Instant::now());
                }
            }
            Some(asker) = asks_for_names.recv(), if schedule.mirror.is_live() => {
                let _ = asker.send(schedule.mirror.node_names());
            }
            Some(finished) = writes.join_next() => {
                let (node, outcome) = finished?;
                log.write(node.name(), &outcome);
                let written = outcome.as_ref().ok().map(|written| &*written.node);
                schedule.finish(node.name(), written, Instant::now());
            }
            () = sleep_until(due.into()) => {}
            _ = tick.tick() => {
                log.state(&mut schedule);
                if std::mem::take(&mut schedule.has_regrouped) {
                    regrouped.notify_one();
                }
            }
            _ = tidy.tick() => schedule.tidy(Instant::now()),
            Some(ended) = helpers.join_next() => match ended?? {},
            // Each patch is whole in itself, so there is nothing to finish.
            _ = terminate.recv() => return Ok(()),
            _ = interrupt.recv() => return Ok(()),
        }
    }
}
