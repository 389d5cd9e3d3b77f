use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::EditNodesRequest;

use super::edit;
use crate::client::Client;
use crate::resources;

/// Stop placing new work on nodes
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster cordon kube04 --reason 'new DIMMs'")]
pub struct CordonArgs {
    #[command(flatten)]
    nodes: Nodes,
}

/// Let nodes take new work again
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster uncordon -l rack=r7")]
pub struct UncordonArgs {
    #[command(flatten)]
    nodes: Nodes,
}

#[derive(clap::Args)]
struct Nodes {
    /// NAME or node/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    options: edit::Options,
}

impl CordonArgs {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        self.nodes.set_unschedulable(client, true, ["cordoned", "already cordoned"])
    }
}

impl UncordonArgs {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        self.nodes.set_unschedulable(client, false, ["uncordoned", "already uncordoned"])
    }
}

impl Nodes {
    fn set_unschedulable(self, client: &Client, on: bool, verbs: [&str; 2]) -> Result<ExitCode> {
        let names = self.names.iter().map(|word| resources::node::bare_name(word).into()).collect();
        let request = EditNodesRequest { names, unschedulable: Some(on), ..Default::default() };
        self.options.send(client, request, verbs)
    }
}
