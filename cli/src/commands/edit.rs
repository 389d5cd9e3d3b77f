//! `label`, `annotate`, `taint` and `reserve`, which are one call with different changes.

use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::{lookalike_hint, quoted};
use muster_model::{Edit, Effect, Invalid};
use muster_proto::v1::{EditNodesRequest, EditNodesResponse, GetSettingsRequest};

use crate::client::{Client, request_id};
use crate::console;
use crate::exit::usage;
use crate::flags::{Choice, Write};
use crate::resources::{self, node};

#[derive(clap::Subcommand)]
pub enum Command {
    /// Set or remove labels on nodes
    #[command(after_help = "\
Examples:
  muster label node kube04 kube05 size=Large
  muster label nodes -l rack=r7 size=Small --overwrite
  muster label node kube04 size-

KEY=VALUE or KEY= sets a label, and KEY- removes it.")]
    Label(Changes),
    /// Set or remove notes on nodes, which may hold any text
    #[command(after_help = "\
Examples:
  muster annotate node kube04 example.com/owner='Team ML <ml@example.com>'
  muster annotate node kube04 example.com/owner-

KEY=VALUE sets an annotation, and KEY- removes it.")]
    Annotate(Changes),
    /// Keep workloads off nodes unless they tolerate it
    #[command(after_help = "\
Examples:
  muster taint node kube04 dedicated=ml:NoSchedule
  muster taint node kube04 dedicated-

KEY[=VALUE]:EFFECT sets a taint, and KEY[:EFFECT]- removes it.
Effects: NoSchedule, PreferNoSchedule, NoExecute.")]
    Taint {
        #[command(flatten)]
        changes: Changes,
        /// Do not ask before a NoExecute taint on many nodes
        #[arg(short, long)]
        yes: bool,
    },
    /// Keep part of nodes' resources from workloads
    #[command(after_help = "\
Examples:
  muster reserve nodes --all cpu=500m memory=2Gi
  muster reserve node kube04 cpu-

RESOURCE=QUANTITY reserves, and RESOURCE- gives back.")]
    Reserve(Changes),
}

#[derive(clap::Args)]
pub struct Changes {
    /// The word `node`, names, then changes
    #[arg(required = true, value_name = "node NAME... CHANGE")]
    words: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    choice: Choice,
    /// Allow an existing label, annotation or taint to get another value
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    write: Write,
}

/// What sets `label`, `annotate`, `taint` and `reserve` apart.
struct Verb {
    parse: fn(&str) -> Result<Edit, Invalid>,
    list: fn(&mut EditNodesRequest) -> &mut Vec<String>,
    done: &'static str,
    example: &'static str,
}

const LABEL: Verb = Verb {
    parse: Edit::label,
    list: |request| &mut request.labels,
    done: "labeled",
    example: "muster label node NAME size=Large",
};
const ANNOTATE: Verb = Verb {
    parse: Edit::annotation,
    list: |request| &mut request.annotations,
    done: "annotated",
    example: "muster annotate node NAME owner='Team ML'",
};
const TAINT: Verb = Verb {
    parse: Edit::taint,
    list: |request| &mut request.taints,
    done: "tainted",
    example: "muster taint node NAME key=value:NoSchedule",
};
const RESERVE: Verb = Verb {
    parse: Edit::reservation,
    list: |request| &mut request.reserved,
    done: "reserved",
    example: "muster reserve node NAME cpu=2",
};

impl Command {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        match self {
            Self::Label(changes) => changes.make(client, &LABEL, false),
            Self::Annotate(changes) => changes.make(client, &ANNOTATE, false),
            Self::Taint { changes, yes } => {
                changes.make(client, &TAINT, !yes && stdin().is_terminal())
            }
            Self::Reserve(changes) => changes.make(client, &RESERVE, false),
        }
    }
}

impl Changes {
    fn make(self, client: &Client, verb: &Verb, may_ask: bool) -> Result<ExitCode> {
        let is_change = |word: &String| word.contains(['=', ':']) || word.ends_with('-');
        let misuse = |what: &str| {
            let pasted = lookalike_hint(&self.words.concat());
            Err(usage(format!("{what}, as in: {}{pasted}", verb.example)))
        };
        let Some(first_change) = self.words.iter().position(is_change) else {
            return misuse("say what to change");
        };
        let (target, changes) = self.words.split_at(first_change);
        let names = match resources::parse(target) {
            Ok((resource, names)) if resource.singular() == "node" => names,
            _ => return misuse("start with the word `node`"),
        };
        if let Some(stray) = changes.iter().find(|word| !is_change(word)) {
            return misuse(&format!("{} is no change, and names come first", quoted(stray)));
        }
        let edits = changes.iter().map(|text| (verb.parse)(text));
        let edits = edits.collect::<Result<Vec<_>, _>>()?;
        Edit::check_distinct(&edits)?;

        let Options { choice, overwrite, write } = self.options;
        choice.check(&names)?;
        let mut request = EditNodesRequest {
            names,
            selector: choice.node_selector(client)?,
            all: choice.all,
            overwrite,
            reason: write.reason.clone(),
            validate_only: write.is_dry_run(),
            ..Default::default()
        };
        *(verb.list)(&mut request) = changes.to_vec();
        let evicts = |edit: &Edit| matches!(edit, Edit::SetTaint(taint) if taint.effect == Effect::NoExecute);
        if may_ask && !write.is_dry_run() && edits.iter().any(evicts) {
            confirm_eviction(client, &request)?;
        }
        let answer = send(client, request)?;
        let un = if edits.iter().all(|edit| {
            matches!(
                edit,
                Edit::RemoveLabel(_)
                    | Edit::RemoveAnnotation(_)
                    | Edit::RemoveTaint(..)
                    | Edit::Unreserve(_)
            )
        }) {
            "un"
        } else {
            ""
        };
        node::report(&write, &answer, &answer.nodes, |node| match node.changed {
            true => format!("{un}{}", verb.done),
            false => "unchanged".into(),
        })
    }
}

fn send(client: &Client, request: EditNodesRequest) -> Result<EditNodesResponse> {
    let request = EditNodesRequest { request_id: request_id(), ..request };
    client.call(async |to| to.nodes().edit_nodes(request.clone()).await)
}

/// Many is what the guard on rules calls many.
fn confirm_eviction(client: &Client, request: &EditNodesRequest) -> Result<()> {
    let trial = send(client, EditNodesRequest { validate_only: true, ..request.clone() })?;
    let count = trial.nodes.iter().filter(|node| node.changed).count();
    let settings =
        client.call(async |to| to.settings().get_settings(GetSettingsRequest::default()).await)?;
    let most =
        settings.settings.get("confirm-above").and_then(|text| text.parse().ok()).unwrap_or(0);
    let question = format!(
        "This evicts the work on {count} nodes that does not tolerate the taint. Go ahead?"
    );
    console::confirm(&question, count <= most)
}
