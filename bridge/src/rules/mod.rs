//! `--import-rules`: the cluster's NodeFeatureRule objects become Muster's rules.

mod compare;
mod import;
mod session;

use std::convert::Infallible;
use std::io::Write;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, bail};
use futures_util::{FutureExt, StreamExt};
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, ListParams};
use kube::runtime::{WatchStreamExt, watcher};
use kube::{Api, Client, ResourceExt};
use muster_client::cause_of;
use muster_model::text::printable;
use tokio::time::{sleep, timeout};
use tonic::Status;
use tracing::{info, warn};

use crate::backoff::pause;
use crate::cluster::{Cluster, REQUEST_TIME, explain, watch_config};
use crate::metrics::Metrics;
use crate::muster::{Aggregators, within};
use compare::{Snapshot, Source};
use import::Importer;
use session::{Mode, Session};

const KIND: &str = "NodeFeatureRule";
const API_GROUP: &str = "nfd.k8s-sigs.io";
const API_VERSION: &str = "v1alpha1";
const DEFINITION: &str = "nodefeaturerules.nfd.k8s-sigs.io";
/// Rules that are changed in Muster are found only by looking.
const LOOK_PERIOD: Duration = Duration::from_secs(30);
/// Objects that are applied together may depend on each other, so they are imported together.
const LULL: Duration = Duration::from_millis(300);
/// A rollout to 100,000 nodes takes under a minute.
const LONGEST_ROLLOUT: Duration = Duration::from_secs(600);

pub async fn import_once(aggregators: &Aggregators, cluster: &Cluster, mode: Mode) -> Result<()> {
    let snapshot = read(&cluster.client).await?;
    let mut session = Session::open(aggregators, mode).await.map_err(failure)?;
    let problems = Importer::default().import(&snapshot, &mut session).await;
    for line in &session.changes {
        let _ = writeln!(std::io::stdout(), "{}", printable(line));
    }
    let problems = problems.map_err(failure)?;
    for line in session.warnings.iter().chain(&problems) {
        note!("warning: {}", printable(line));
    }
    // The Nodes are written next, and only once.
    within(LONGEST_ROLLOUT, session.await_rollout()).await.map_err(|status| {
        anyhow!("the rules are stored, but their rollout is not done: {}", cause_of(&status))
    })?;
    if mode != Mode::DryRun && !problems.is_empty() {
        bail!("some rules were not imported");
    }
    Ok(())
}

/// The watch only says when to look. Each look is a consistent list, so half of one deletes nothing.
pub async fn keep_importing(
    aggregators: Aggregators,
    cluster: Cluster,
    metrics: Arc<Metrics>,
) -> Result<Infallible> {
    let mut news = watcher(objects(&cluster.client), watch_config()).default_backoff().boxed();
    let mut importer = Importer::default();
    let (mut known_problems, mut failures) = (Vec::new(), 0);
    loop {
        let (problems, wait) = match look(&mut importer, &aggregators, &cluster).await {
            Ok(problems) => {
                failures = 0;
                (problems, LOOK_PERIOD)
            }
            Err(error) => {
                failures += 1;
                (vec![format!("{error:#}")], pause(failures))
            }
        };
        for problem in problems.iter().filter(|problem| !known_problems.contains(*problem)) {
            warn!("{}", printable(problem));
        }
        metrics.import_problems.set(problems.len() as i64);
        known_problems = problems;
        if timeout(wait, news.next()).await.is_ok() {
            sleep(LULL).await;
            while news.next().now_or_never().flatten().is_some() {}
        }
    }
}

/// Imports, and logs what it changed even if it then fails. Returns the problems.
async fn look(
    importer: &mut Importer,
    aggregators: &Aggregators,
    cluster: &Cluster,
) -> Result<Vec<String>> {
    let snapshot = read(&cluster.client).await?;
    let mut session = Session::open(aggregators, Mode::Guarded).await.map_err(failure)?;
    let problems = importer.import(&snapshot, &mut session).await;
    session.changes.iter().for_each(|line| info!("{}", printable(line)));
    session.warnings.iter().for_each(|line| warn!("{}", printable(line)));
    problems.map_err(failure)
}

fn failure(status: Status) -> anyhow::Error {
    anyhow!("cannot import rules into Muster: {}", cause_of(&status))
}

async fn read(client: &Client) -> Result<Snapshot> {
    let read = async {
        let objects = objects(client).list(&ListParams::default()).await?.items;
        // Read after the list: deleting the definition deletes its objects, which withdraws nothing.
        let definition = api(client, "apiextensions.k8s.io", "v1", "CustomResourceDefinition");
        let definition = definition.get_metadata(DEFINITION).await?;
        let cluster = api(client, "", "v1", "Namespace").get_metadata("kube-system").await?;
        let source = Source {
            cluster: cluster.uid().unwrap_or_default(),
            definition: definition.uid().unwrap_or_default(),
        };
        let is_being_deleted = definition.metadata.deletion_timestamp.is_some();
        Ok((!is_being_deleted).then_some(Snapshot { source, objects }))
    };
    let missing =
        format!("it has no {KIND} kind; apply deploy/kubernetes/crd/nodefeaturerule.yaml");
    let cause = match timeout(REQUEST_TIME, read).await {
        Ok(Ok(Some(snapshot))) => return Ok(snapshot),
        Ok(Ok(None)) => missing,
        Ok(Err(kube::Error::Api(status))) if status.code == 404 => missing,
        Ok(Err(error)) => explain(&error),
        Err(_) => "there is no answer".into(),
    };
    Err(anyhow!("cannot read the cluster's rules, so Muster's stay as they are: {cause}"))
}

fn objects(client: &Client) -> Api<DynamicObject> {
    api(client, API_GROUP, API_VERSION, KIND)
}

fn api(client: &Client, group: &str, version: &str, kind: &str) -> Api<DynamicObject> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, kind));
    Api::all_with(client.clone(), &resource)
}
