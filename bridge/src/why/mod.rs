//! `muster-kube why`: why a pod is Pending, or a workload short of pods. Muster is not asked.

mod pod;
mod snapshot;
mod workload;

use std::fmt::Write as _;
use std::io::Write as _;
use std::process::ExitCode;

use anyhow::{Result, bail};
use muster_model::Name;
use muster_model::text::printable;
use muster_placement::Kind;
use muster_proto::v1::PlaceResponse;
use serde::Serialize;

use snapshot::Source;

/// Say why a pod is Pending, or why a workload lacks pods
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster-kube why train-0 -n ml
  muster-kube why deployment/web --explain

Linked as kubectl-why on the PATH, it is `kubectl why`. Exits with 3 if something holds the pod back.")]
pub struct Options {
    /// A pod, or TYPE/NAME for a Deployment, StatefulSet, DaemonSet, ReplicaSet or Job
    #[arg(value_name = "[TYPE/]NAME", required = true, num_args = 1..=2)]
    what: Vec<String>,
    /// [default: the context's]
    #[arg(short, long)]
    namespace: Option<Name>,
    /// Give every constraint that each rejected node fails
    #[arg(long)]
    explain: bool,
    #[arg(short, long, value_name = "FORMAT", value_parser = ["json"])]
    output: Option<String>,
}

#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
struct Verdict {
    /// Whether something holds a pod back.
    stuck: bool,
    summary: Vec<String>,
    /// Of the pod that waits, or of the next one.
    #[serde(skip_serializing_if = "Option::is_none")]
    placement: Option<PlaceResponse>,
    /// What Kubernetes itself has said, and what else bears on it.
    notes: Vec<String>,
}

impl Options {
    fn target(&self) -> Result<(Option<Kind>, Name)> {
        let what = self.what.join("/");
        Ok(match what.split_once('/') {
            Some((kind, name)) => (Some(kind.parse()?), name.parse()?),
            None => (None, what.parse()?),
        })
    }
}

pub async fn run(options: &Options, client: kube::Client) -> Result<ExitCode> {
    let (kind, name) = options.target()?;
    let namespace =
        options.namespace.clone().map_or_else(|| client.default_namespace().parse(), Ok)?;
    let source = Source { client, namespace, explains: options.explain };
    // A pod that a quota refuses never exists, so a bare name may be its workload's.
    let kinds = kind.map_or_else(|| snapshot::KINDS.map(|it| it.0).into(), |kind| vec![kind]);
    for kind in kinds {
        let verdict = match source.get(kind, &name).await? {
            Some(found) if kind == Kind::Pod => pod::judge(&source, found).await?,
            Some(found) => workload::judge(&source, kind, found).await?,
            None => continue,
        };
        let text = match options.output {
            Some(_) => serde_json::to_string(&verdict)? + "\n",
            None => verdict.in_words()?,
        };
        // A closed pipe is no fault.
        let _ = std::io::stdout().write_all(muster_terminal::for_stdout(text).as_bytes());
        return Ok(if verdict.stuck { ExitCode::from(3) } else { ExitCode::SUCCESS });
    }
    let what = kind.map_or("pod or workload", Kind::as_str);
    bail!("the namespace {} has no {what} named {name}; choose another with -n", source.namespace)
}

impl Verdict {
    fn in_words(&self) -> Result<String> {
        let mut text = String::new();
        self.summary.iter().try_for_each(|line| writeln!(text, "{}", printable(line)))?;
        let placement = self.placement.iter();
        text.extend(
            placement.clone().map(|it| muster_fleet::placing::report::refusal(it, "The scheduler")),
        );
        for note in placement.flat_map(|it| &it.warnings).chain(&self.notes) {
            writeln!(text, "Note: {}", printable(note))?;
        }
        Ok(text)
    }
}
