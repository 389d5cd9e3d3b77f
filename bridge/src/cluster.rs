//! Kubernetes' side: watching Nodes, and writing one.

use std::convert::Infallible;
use std::fmt;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use anyhow::{Context, Result, anyhow, bail};
use futures_util::StreamExt;
use kube::api::PatchParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use kube::runtime::watcher;
use kube::{Api, Client, Config};
use muster_model::text::printable;
use muster_trust::root_cause;
use tokio::sync::mpsc::Sender;
use tokio::time::{sleep, timeout};

use crate::backoff::pause;
use crate::decide::{Change, Event, Node, Patch, Policy, Task};
use crate::report::few;

/// Requests in progress. The API server's priority and fairness slows them further, with 429.
pub const WRITES_AT_ONCE: usize = 8;
/// The server ends each watch after this long, so a longer silence is a dead connection.
const WATCH_SECONDS: u32 = 50;
pub const LONGEST_SILENCE: Duration = Duration::from_secs(70);
const NODES_PER_PAGE: u32 = 250;
/// It includes the pauses that `Retry-After` asks for, which the client makes by itself.
pub const REQUEST_TIME: Duration = Duration::from_secs(90);
/// Keeps the pause before listing again under 13 s.
pub const MOST_DOUBLINGS: u32 = 6;
const MOST_CONFLICTS: usize = 20;
/// For the Node, its resources and its conditions.
const PATCHES_PER_TASK: usize = 3;

#[derive(clap::Args)]
#[group(id = "cluster-options")]
#[command(next_help_heading = "Cluster")]
pub struct Options {
    /// [default: KUBECONFIG, ~/.kube/config, or the pod's service account]
    #[arg(long, global = true, value_name = "FILE")]
    kubeconfig: Option<PathBuf>,
    /// The kubeconfig's context to use
    #[arg(long, global = true, value_name = "NAME")]
    context: Option<String>,
    /// Only the Nodes that match this label selector
    #[arg(long, global = true, env = "MUSTER_KUBE_NODE_SELECTOR", value_name = "SELECTOR")]
    node_selector: Option<String>,
}

impl Options {
    async fn config(&self) -> Result<Config> {
        let choice = KubeConfigOptions { context: self.context.clone(), ..Default::default() };
        let is_named = std::env::var_os("KUBECONFIG").is_some_and(|paths| !paths.is_empty());
        match &self.kubeconfig {
            Some(path) => {
                let read = async {
                    Config::from_custom_kubeconfig(Kubeconfig::read_from(path)?, &choice).await
                };
                read.await.map_err(|error| anyhow!("cannot use {}: {error}", path.display()))
            }
            // A kubeconfig that was asked for must not give way to a service account.
            None if is_named || self.context.is_some() => Config::from_kubeconfig(&choice)
                .await
                .map_err(|error| anyhow!("cannot use the kubeconfig: {error}")),
            None => Config::infer()
                .await
                .map_err(|error| anyhow!("found no cluster; give --kubeconfig FILE ({error})")),
        }
    }
}

#[derive(Clone)]
pub struct Cluster {
    pub client: Client,
    address: String,
    watch: watcher::Config,
}

/// What came of a task.
pub struct Written {
    pub node: Arc<Node>,
    pub changes: Vec<Change>,
    pub patches: usize,
}

impl fmt::Display for Written {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.changes.is_empty() {
            true => f.write_str("updated the list of what Muster owns"),
            false => f.write_str(&few(&self.changes)),
        }
    }
}

impl Cluster {
    pub async fn open(options: &Options) -> Result<Self> {
        let mut config = options.config().await?;
        (config.read_timeout, config.reset_reader_on_write) = (Some(LONGEST_SILENCE), true);
        let address = config.cluster_url.to_string().trim_end_matches('/').to_owned();
        let client = Client::try_from(config)
            .map_err(|error| anyhow!("cannot use the credentials for {address}: {error}"))?;
        let mut watch = watch_config().page_size(NODES_PER_PAGE);
        watch.label_selector.clone_from(&options.node_selector);
        Ok(Self { client, address, watch })
    }

    /// The watcher resumes a watch that has timed out. After an error, which an expired version is,
    /// this lists again: that also finds a cluster that has been restored to an earlier version.
    pub async fn watch(self, events: Sender<Event<Node>>) -> Result<Infallible> {
        let mut failures = 0;
        loop {
            let (mut stream, start) =
                (watcher(self.nodes(), self.watch.clone()).boxed(), Instant::now());
            let cause = loop {
                let event = match stream.next().await.context("the watch has ended")? {
                    Ok(watcher::Event::Init) => Event::Listing,
                    Ok(watcher::Event::InitApply(node) | watcher::Event::Apply(node)) => {
                        Event::Put(node)
                    }
                    Ok(watcher::Event::Delete(node)) => Event::Deleted(node),
                    Ok(watcher::Event::InitDone) => Event::Live,
                    Err(watcher::Error::InitialListFailed(kube::Error::Api(status)))
                        if status.code == 400 =>
                    {
                        bail!("invalid --node-selector: {}", status.message)
                    }
                    Err(error) => break explain_watch(&error),
                };
                events.send(event).await?;
            };
            events.send(Event::Down(format!("{}: {cause}", self.address))).await?;
            failures = if start.elapsed() > LONGEST_SILENCE { 0 } else { failures + 1 };
            sleep(pause(failures.min(MOST_DOUBLINGS))).await;
        }
    }

    pub async fn write(&self, task: Task, policy: &Policy) -> Result<Written> {
        timeout(REQUEST_TIME, self.keep_writing(task, policy))
            .await
            .context("there is no answer")?
    }

    async fn keep_writing(&self, mut task: Task, policy: &Policy) -> Result<Written> {
        let (api, name) = (self.nodes(), task.node.name().to_owned());
        let params =
            PatchParams { field_manager: Some("muster-kube".into()), ..Default::default() };
        let (mut changes, mut patches, mut conflicts) = (Vec::new(), 0, 0);
        while let Some(patch) = Patch::next(&task.node, task.plan(policy), SystemTime::now().into())
        {
            if patches == PATCHES_PER_TASK + conflicts {
                bail!("the change does not stick; is an admission webhook undoing it?");
            }
            let body = match patch.is_strategic {
                true => kube::api::Patch::Strategic(&patch.body),
                false => kube::api::Patch::Merge(&patch.body),
            };
            let answer = match patch.is_status {
                true => api.patch_status(&name, &params, &body).await,
                false => api.patch(&name, &params, &body).await,
            };
            let outcome = match answer {
                Err(kube::Error::Api(status))
                    if status.code == 409 && conflicts < MOST_CONFLICTS =>
                {
                    conflicts += 1;
                    api.get(&name).await.map(|mut node| {
                        node.remember(&task.node);
                        task.node = Arc::new(node);
                    })
                }
                answer => answer.map(|node| {
                    patches += 1;
                    changes.extend(patch.changes);
                    task.advance(node);
                }),
            };
            match outcome {
                Ok(()) => {}
                // The Node has been deleted, as the watch is about to say.
                Err(kube::Error::Api(status)) if status.code == 404 => break,
                Err(error) => bail!(explain(&error)),
            }
        }
        Ok(Written { node: task.node, changes, patches })
    }

    fn nodes(&self) -> Api<Node> {
        Api::all(self.client.clone())
    }
}

pub fn watch_config() -> watcher::Config {
    watcher::Config::default().timeout(WATCH_SECONDS)
}

pub fn explain(error: &kube::Error) -> String {
    let cause = match error {
        kube::Error::Api(status) if status.code == 403 => {
            format!("{} (deploy/kubernetes/rbac.yaml has the permissions)", status.message)
        }
        kube::Error::Api(status) => format!("{} (HTTP {})", status.message, status.code),
        error => root_cause(error),
    };
    // A refusal can quote an annotation, or whatever an admission webhook said.
    printable(&cause).into_owned()
}

pub fn explain_watch(error: &watcher::Error) -> String {
    use watcher::Error::*;
    match error {
        InitialListFailed(error) | WatchStartFailed(error) | WatchFailed(error) => explain(error),
        WatchError(status) => status.message.clone(),
        NoResourceVersion => error.to_string(),
    }
}
