//! `label`, `taint`, `reserve`, `cordon` and `uncordon`, which are one call with different changes.

use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::{lookalike_hint, quoted};
use muster_model::{Edit, Invalid};
use muster_proto::v1::EditNodesRequest;

use crate::client::{Client, request_id};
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
    /// Keep workloads off nodes unless they tolerate it
    #[command(after_help = "\
Examples:
  muster taint node kube04 dedicated=ml:NoSchedule
  muster taint node kube04 dedicated-

KEY[=VALUE]:EFFECT sets a taint, and KEY[:EFFECT]- removes it.
Effects: NoSchedule, PreferNoSchedule, NoExecute.")]
    Taint(Changes),
    /// Stop placing new work on nodes
    #[command(after_help = "Example:\n  muster cordon kube04 --reason 'new DIMMs'")]
    Cordon(Nodes),
    /// Let nodes take new work again
    #[command(after_help = "Example:\n  muster uncordon -l rack=r7")]
    Uncordon(Nodes),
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
pub struct Nodes {
    /// NAME or node/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    options: Options,
}

#[derive(clap::Args)]
struct Options {
    #[command(flatten)]
    choice: Choice,
    /// Allow an existing label or taint to get another value
    #[arg(long)]
    overwrite: bool,
    #[command(flatten)]
    write: Write,
}

/// What sets `label`, `taint` and `reserve` apart.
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
            Self::Label(changes) => changes.make(client, &LABEL),
            Self::Taint(changes) => changes.make(client, &TAINT),
            Self::Reserve(changes) => changes.make(client, &RESERVE),
            Self::Cordon(nodes) => nodes.set_unschedulable(client, true, "cordoned"),
            Self::Uncordon(nodes) => nodes.set_unschedulable(client, false, "uncordoned"),
        }
    }
}

impl Changes {
    fn make(self, client: &Client, verb: &Verb) -> Result<ExitCode> {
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
        Edit::check_distinct(&edits.collect::<Result<Vec<_>, _>>()?)?;

        let mut request = EditNodesRequest { names, ..Default::default() };
        *(verb.list)(&mut request) = changes.to_vec();
        let un = if changes.iter().all(|change| change.ends_with('-')) { "un" } else { "" };
        self.options.send(client, request, [&format!("{un}{}", verb.done), "unchanged"])
    }
}

impl Nodes {
    fn set_unschedulable(self, client: &Client, on: bool, done: &str) -> Result<ExitCode> {
        let names = self.options.choice.names_among(&self.names);
        let request = EditNodesRequest { names, unschedulable: Some(on), ..Default::default() };
        self.options.send(client, request, [done, &format!("already {done}")])
    }
}

impl Options {
    fn send(&self, client: &Client, edit: EditNodesRequest, verbs: [&str; 2]) -> Result<ExitCode> {
        self.choice.check(&edit.names)?;
        let request = EditNodesRequest {
            selector: self.choice.selector(),
            all: self.choice.all,
            overwrite: self.overwrite,
            reason: self.write.reason.clone(),
            validate_only: self.write.is_dry_run(),
            request_id: request_id(),
            ..edit
        };
        let answer = client.call(async |to| to.nodes().edit_nodes(request.clone()).await)?;
        let nodes = answer.nodes.iter().map(|node| (node.name.as_str(), node.changed));
        node::report(&self.write, &answer, nodes, verbs)
    }
}
