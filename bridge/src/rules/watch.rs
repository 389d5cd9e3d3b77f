//! Imports again whenever something may have changed.

use std::collections::BTreeMap;
use std::convert::Infallible;
use std::future::ready;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, Result};
use futures_util::stream::{BoxStream, select};
use futures_util::{FutureExt, StreamExt};
use kube::api::DynamicObject;
use kube::runtime::watcher::Event;
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Client, ResourceExt};
use muster_model::text::printable;
use tokio::sync::{Notify, mpsc, oneshot};
use tokio::time::{sleep, timeout};
use tracing::{info, warn};

use super::{Importer, Mode, Said};
use crate::backoff::pause;
use crate::cluster::{Cluster, watch_config};
use crate::decide::NodeNames;
use crate::metrics::Metrics;
use crate::muster::Aggregators;
use crate::nfd::{GROUPS, Kind, RULES};

/// Rules that are changed in Muster are found only by looking.
const LOOK_PERIOD: Duration = Duration::from_secs(30);
/// Objects that are applied together may depend on each other, so they are imported together.
const LULL: Duration = Duration::from_millis(300);

/// What the loop that follows the Nodes knows of the groups' members.
pub struct Members {
    pub regrouped: Arc<Notify>,
    /// Each is answered once both sides are wholly known.
    pub questions: mpsc::Sender<oneshot::Sender<NodeNames>>,
}

impl Members {
    async fn names(&self) -> Result<NodeNames> {
        let (asker, answer) = oneshot::channel();
        let ask = async { self.questions.send(asker).await.ok().and(answer.await.ok()) };
        let names = timeout(LOOK_PERIOD, ask).await.ok().flatten();
        names.context("the groups' status waits until the Nodes are listed")
    }
}

/// The watches only say when to look. Each look is a consistent list, so half of one deletes nothing.
pub async fn keep_importing(
    aggregators: Aggregators,
    cluster: Cluster,
    members: Members,
    metrics: Arc<Metrics>,
) -> Result<Infallible> {
    let mut news = select(changes(&cluster.client, RULES), changes(&cluster.client, GROUPS));
    let mut importer = Importer::new(aggregators, cluster, Mode::Guarded);
    let (mut known, mut failures) = (Vec::new(), 0);
    loop {
        let mut said = Said::default();
        let outcome = look(&mut importer, &members, &mut said).await;
        failures = if outcome.is_ok() { 0 } else { failures + 1 };
        said.problems.extend(outcome.err().map(|error| format!("{error:#}")));
        said.changes.iter().for_each(|line| info!("{}", printable(line)));
        metrics.import_problems.set(said.problems.len() as i64);
        let complaints = [said.warnings, said.problems].concat();
        for complaint in complaints.iter().filter(|complaint| !known.contains(*complaint)) {
            warn!("{}", printable(complaint));
        }
        known = complaints;
        tokio::select! {
            () = sleep(if failures == 0 { LOOK_PERIOD } else { pause(failures) }) => {}
            () = members.regrouped.notified() => {}
            _ = news.next() => {
                sleep(LULL).await;
                while news.next().now_or_never().flatten().is_some() {}
            }
        }
    }
}

async fn look(importer: &mut Importer, members: &Members, said: &mut Said) -> Result<()> {
    importer.import(said).await?;
    if !importer.stored_groups.is_empty() {
        said.problems.extend(importer.fill_groups(&members.names().await?).await?);
    }
    Ok(())
}

/// A new status is no change, or the bridge and a master of NFD's would answer each other for ever.
fn changes(client: &Client, kind: Kind) -> BoxStream<'static, ()> {
    let mut generations = BTreeMap::new();
    let events = watcher(kind.objects(client), watch_config()).default_backoff();
    let is_news = move |event: watcher::Result<Event<DynamicObject>>| match event {
        Ok(Event::Apply(object) | Event::InitApply(object)) => {
            let state = (object.labels().clone(), object.metadata.generation);
            generations.insert(object.uid(), state.clone()) != Some(state)
        }
        Ok(Event::Delete(object)) => generations.remove(&object.uid()).is_some(),
        Ok(Event::Init) => {
            generations.clear();
            false
        }
        Ok(Event::InitDone) => true,
        Err(_) => false,
    };
    events.map(is_news).filter_map(|is_news| ready(is_news.then_some(()))).boxed()
}
