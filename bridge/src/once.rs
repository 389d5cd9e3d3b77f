//! One pass over the cluster: `sync --once`, `--dry-run` and `prune`.

use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, bail};
use futures_util::{StreamExt, stream};
use muster_model::text::{did_you_mean, quoted};
use tokio::sync::mpsc;

use crate::cluster::{Cluster, WRITES_AT_ONCE};
use crate::decide::{Consent, Event, Mirror, Policy, Task};
use crate::muster::Aggregators;
use crate::report::{WAKE, diff, few, nodes};
use crate::{PruneOptions, SyncOptions, rules};

const WHERE: &str =
    "--server says where Muster is, and --kubeconfig and --context where the cluster is.";

pub async fn sync(options: &SyncOptions, aggregators: Aggregators, cluster: Cluster) -> Result<()> {
    // A rule that cannot be imported must not keep the Nodes from being written.
    let imported = match options.import_rules {
        true => rules::import_once(&aggregators, &cluster, options.into()).await,
        false => Ok(()),
    };
    sync_nodes(options, aggregators, cluster).await.and(imported)
}

async fn sync_nodes(
    options: &SyncOptions,
    aggregators: Aggregators,
    cluster: Cluster,
) -> Result<()> {
    let mut mirror = Mirror::default();
    let (sender, events) = mpsc::channel(64);
    let watch = aggregators.watch(options.selector.clone().unwrap_or_default(), sender);
    list("Muster", watch, events, |event| mirror.hear_muster(event, Instant::now())).await?;
    list_cluster(&cluster, &mut mirror).await?;

    let mut tasks: Vec<_> = mirror.tasks(Instant::now()).collect();
    let unknown = tasks.iter().filter(|task| task.desired.is_none());
    let unknown: Vec<_> = unknown.map(|task| task.node.name().to_owned()).collect();
    if !unknown.is_empty() {
        note!("Muster does not know {}: {}", nodes(unknown.len()), few(&unknown));
    }
    tasks.iter_mut().for_each(|task| task.consent.to_new_uid = options.yes);
    let (mut disrupted, mut reregistered, mut dormant) = (0, 0, 0);
    for plan in tasks.iter().map(|task| task.plan(&options.policy)) {
        disrupted += usize::from(plan.disrupts());
        reregistered += usize::from(!plan.withheld.is_empty());
        dormant += usize::from(!plan.dormant.is_empty());
    }
    if dormant > 0 {
        note!("A rule's taint is dormant on {}, as under NFD; {WAKE}.", nodes(dormant));
    }
    let limit = options.max_disrupted.of(tasks.len() - unknown.len());
    let is_tripped = disrupted > limit && !options.yes;
    let hold = match (is_tripped, reregistered) {
        (true, _) => {
            Some(format!("this disrupts {}, and the guard allows {limit}", nodes(disrupted)))
        }
        (_, 1..) => Some(format!("Muster has registered {} anew, with less", nodes(reregistered))),
        _ => None,
    };

    if options.dry_run {
        show(&tasks, &options.policy);
        hold.into_iter().for_each(|hold| note!("It needs --once --yes: {hold}."));
        return Ok(());
    }
    tasks.iter_mut().for_each(|task| task.consent.to_disrupt = !is_tripped);
    write(tasks, &options.policy, &cluster).await?;
    match hold {
        Some(hold) => {
            bail!("{hold}, so that part was held; see it with --dry-run, and make it with --yes")
        }
        None => Ok(()),
    }
}

pub async fn prune(options: &PruneOptions, cluster: Cluster) -> Result<()> {
    let mut mirror = Mirror::default();
    list_cluster(&cluster, &mut mirror).await?;
    let withdraw = |task| Task { desired: Some(Arc::default()), consent: Consent::FULL, ..task };
    let mut tasks: Vec<_> = mirror.tasks(Instant::now()).map(withdraw).collect();
    let known = || tasks.iter().map(|task| task.node.name());
    let names: Vec<_> = options.nodes.iter().map(|it| it.trim_start_matches("node/")).collect();
    if let Some(name) = names.iter().find(|name| !known().any(|known| known == **name)) {
        bail!("there is no Node {}{}", quoted(name), did_you_mean(name, known()));
    }
    tasks.retain(|task| names.is_empty() || names.contains(&task.node.name()));
    let policy = Policy { forget_inherited: true, ..Policy::default() };
    if options.dry_run {
        show(&tasks, &policy);
        return Ok(());
    }
    write(tasks, &policy, &cluster).await
}

async fn list_cluster(cluster: &Cluster, mirror: &mut Mirror) -> Result<()> {
    let (sender, events) = mpsc::channel(64);
    list("the cluster", cluster.clone().watch(sender), events, |event| mirror.hear_cluster(event))
        .await
}

/// Runs a watch until its opening list is whole.
async fn list<T>(
    side: &str,
    watch: impl Future<Output = Result<std::convert::Infallible>>,
    mut events: mpsc::Receiver<Event<T>>,
    mut hear: impl FnMut(Event<T>),
) -> Result<()> {
    let listen = async {
        while let Some(event) = events.recv().await {
            match event {
                Event::Down(cause) => bail!("cannot list the nodes of {side} at {cause}\n{WHERE}"),
                Event::Live => break,
                event => hear(event),
            }
        }
        Ok(())
    };
    tokio::select! {
        biased;
        ended = watch => match ended? {},
        listed = listen => listed,
    }
}

fn show(tasks: &[Task], policy: &Policy) {
    let mut changed = 0;
    for task in tasks {
        let plan = task.plan(policy);
        changed += usize::from(!plan.is_empty());
        // The reader may have seen enough, as `head` has.
        let _ = std::io::stdout().write_all(diff(task, &plan).as_bytes());
    }
    note!("{changed} of {} would change (dry run)", nodes(tasks.len()));
}

async fn write(tasks: Vec<Task>, policy: &Policy, cluster: &Cluster) -> Result<()> {
    let (count, mut changed, mut failed) = (tasks.len(), 0, 0);
    let write = async |task: Task| (task.node.clone(), cluster.write(task, policy).await);
    let mut outcomes = stream::iter(tasks).map(write).buffer_unordered(WRITES_AT_ONCE);
    while let Some((node, outcome)) = outcomes.next().await {
        match outcome {
            Ok(written) if written.patches == 0 => {}
            Ok(written) => {
                changed += 1;
                let _ = writeln!(std::io::stdout(), "node/{}: {written}", node.name());
            }
            Err(error) => {
                failed += 1;
                note!("error: cannot write node/{}: {error:#}", node.name());
            }
        }
    }
    note!("{changed} of {} changed", nodes(count));
    if failed > 0 {
        bail!("{} could not be written", nodes(failed));
    }
    Ok(())
}
