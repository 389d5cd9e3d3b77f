//! `cordon` and `uncordon`, which place and lift holds.

use std::process::ExitCode;
use std::time::Duration;

use anyhow::Result;
use muster_model::{DEFAULT_HOLD, LabelValue};
use muster_proto::v1::{EditNodesRequest, EditedNode, Hold};

use crate::client::{Client, request_id};
use crate::flags::{Choice, Write};
use crate::output::words::join;
use crate::resources::node;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Stop placing new work on nodes
    #[command(after_help = "\
Examples:
  muster cordon kube04 --reason 'new DIMMs'
  muster cordon -l rack=r7 --hold network --for 4h --reason 'switch upgrade'

A node takes work again only when all its holds are gone. `muster get holds` lists them.")]
    Cordon {
        #[command(flatten)]
        nodes: Nodes,
        /// Lift the hold after this time, such as 4h
        #[arg(long = "for", value_name = "DURATION", value_parser = parse_seconds)]
        seconds: Option<u32>,
    },
    /// Lift one hold from nodes, which then take new work unless they have others
    #[command(
        after_help = "Examples:\n  muster uncordon kube04\n  muster uncordon -l rack=r7 --hold network"
    )]
    Uncordon(Nodes),
}

#[derive(clap::Args)]
pub struct Nodes {
    /// NAME or node/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// The name of the hold
    #[arg(long, value_name = "HOLD", default_value = DEFAULT_HOLD, value_parser = parse_hold)]
    hold: String,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    write: Write,
}

/// An empty name is far more often an unset shell variable than a wish for the default.
fn parse_hold(text: &str) -> Result<String, &'static str> {
    let is_name = !text.is_empty() && text.parse::<LabelValue>().is_ok();
    is_name
        .then(|| text.into())
        .ok_or("write up to 63 letters and digits, with '-', '_' or '.' between them")
}

fn parse_seconds(text: &str) -> Result<u32, &'static str> {
    let length =
        humantime::parse_duration(text).ok().filter(|length| *length >= Duration::from_secs(1));
    length
        .and_then(|length| length.as_secs().try_into().ok())
        .ok_or("write a time from 1s to 100y, such as 4h")
}

impl Command {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let (Nodes { names, hold, choice, write }, places, seconds) = match self {
            Self::Cordon { nodes, seconds } => (nodes, true, seconds),
            Self::Uncordon(nodes) => (nodes, false, None),
        };
        let names = choice.names_among(&names);
        choice.check(&names)?;
        let request = EditNodesRequest {
            names,
            selector: choice.node_selector(client)?,
            all: choice.all,
            unschedulable: Some(places),
            hold: hold.clone(),
            hold_seconds: seconds.unwrap_or(0),
            reason: write.reason.clone(),
            validate_only: write.is_dry_run(),
            request_id: request_id(),
            ..Default::default()
        };
        let answer = client.call(async |to| to.nodes().edit_nodes(request.clone()).await)?;
        node::report(&write, &answer, &answer.nodes, |node| outcome(node, &hold, places))
    }
}

fn outcome(node: &EditedNode, hold: &str, places: bool) -> String {
    let describe = |Hold { name, actor, reason, .. }: &Hold| match join(": ", [actor, reason]) {
        details if details.is_empty() => name.clone(),
        details => format!("{name} ({details})"),
    };
    let remaining = join(", ", node.holds.iter().map(describe));
    match (places, node.changed) {
        (true, true) => "cordoned".into(),
        (true, false) => "already cordoned".into(),
        (false, true) if remaining.is_empty() => "uncordoned".into(),
        (false, false) if remaining.is_empty() => "already uncordoned".into(),
        (false, true) => format!("has lost the hold {hold}, and is still cordoned by {remaining}"),
        (false, false) => format!("has no hold {hold}, and is still cordoned by {remaining}"),
    }
}
