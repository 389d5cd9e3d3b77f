//! One pass over the cluster: `sync --once`, `--dry-run` and `prune`.

use std::io::Write;
use std::sync::Arc;
use std::time::Instant;

use anyhow::{Result, anyhow, bail, ensure};
use futures_util::{StreamExt, stream};
use muster_model::text::{did_you_mean, quoted};
use muster_proto::v1::ImportNodeFeaturesRequest;
use tokio::sync::mpsc;
use tonic::{Code, Status};

use crate::cluster::{Cluster, WRITES_AT_ONCE};
use crate::decide::{Consent, Event, Mirror, Policy, Sighting, Task};
use crate::features::FeatureImporter;
use crate::muster::Aggregators;
use crate::report::{WAKE, diff, few, nodes};
use crate::{PruneOptions, SyncOptions, rules};

const WHERE: &str =
    "--server says where Muster is, and --kubeconfig and --context where the cluster is.";

pub async fn sync(options: &SyncOptions, aggregators: Aggregators, cluster: Cluster) -> Result<()> {
    // A rule that cannot be imported must not keep the Nodes from being written.
    let mut importer = rules::Importer::new(aggregators.clone(), cluster.clone(), options.into());
    let rules = if options.import_rules { importer.import_once().await } else { Ok(()) };

    let mut mirror = Mirror::default();
    let (sender, events) = mpsc::channel(64);
    let watch = aggregators.clone().watch(options.selector.clone().unwrap_or_default(), sender);
    list("Muster", watch, events, |event| mirror.hear_muster(event, Instant::now())).await?;
    list_cluster(&cluster, &mut mirror).await?;
    let features = match options.features.import_features {
        true => {
            import_features(options, options.feature_importer(&aggregators, &cluster), &mut mirror)
                .await
        }
        false => Ok(()),
    };
    let groups = importer.fill_groups_once(&mirror.node_names()).await;
    sync_nodes(options, &mirror, cluster).await.and(rules).and(features).and(groups)
}

/// A bridge whose account or token may not import goes on as one without this feature.
async fn import_features(
    options: &SyncOptions,
    importer: FeatureImporter,
    mirror: &mut Mirror,
) -> Result<()> {
    let (sender, mut sightings) = mpsc::channel(64);
    let listen = async {
        mirror.features.is_awaited = true;
        while mirror.features.is_awaited
            && let Some(sighting) = sightings.recv().await
        {
            if let Sighting::Down(cause) = &sighting {
                note!(
                    "warning: cannot list NodeFeature objects, so Muster keeps those it has: {cause}"
                );
            }
            mirror.hear_features(sighting);
        }
    };
    tokio::select! {
        ended = importer.clone().watch(sender) => match ended? {},
        () = listen => {}
    }
    let imports = mirror.imports(options.policy.drop_inherited);
    if imports.is_empty() {
        return Ok(());
    }
    let settings = ImportNodeFeaturesRequest {
        validate_only: options.dry_run,
        return_nodes: true,
        edits: Vec::new(),
    };
    let sent = match importer.send(&imports, settings).await {
        Err(error)
            if error
                .downcast_ref()
                .is_some_and(|it: &Status| it.code() == Code::PermissionDenied) =>
        {
            note!("warning: {error}");
            return Ok(());
        }
        sent => sent.map_err(|error| anyhow!("{error}"))?,
    };
    let verb = if options.dry_run { "would be imported (dry run)" } else { "are imported" };
    note!("The NodeFeature objects of {} {verb}", nodes(sent.nodes.len()));
    sent.nodes
        .into_iter()
        .for_each(|node| mirror.hear_muster(Event::Put(node.into()), Instant::now()));
    sent.refusals.values().for_each(|refusal| note!("warning: {refusal}"));
    ensure!(
        options.dry_run || sent.refusals.is_empty(),
        "some NodeFeature objects were not imported"
    );
    Ok(())
}

async fn sync_nodes(options: &SyncOptions, mirror: &Mirror, cluster: Cluster) -> Result<()> {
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
