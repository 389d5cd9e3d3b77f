use std::process::ExitCode;

use muster_model::Edit;
use muster_proto::v1::EditNodesRequest;

use super::edit;
use crate::client::Client;

/// Keep part of nodes' resources from workloads
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster reserve nodes --all cpu=500m memory=2Gi
  muster reserve node kube04 cpu-")]
pub struct Args {
    /// The word `node`, names, then changes: RESOURCE=QUANTITY reserves, RESOURCE- gives back
    #[arg(required = true, value_name = "node NAME... CHANGE")]
    words: Vec<String>,
    #[command(flatten)]
    options: edit::Options,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let (names, reserved) =
            edit::split(&self.words, Edit::reservation, "muster reserve node NAME cpu=2")?;
        let verb = edit::verb(&reserved, "reserved", "unreserved");
        let request = EditNodesRequest { names, reserved, ..Default::default() };
        self.options.send(client, request, [verb, "unchanged"])
    }
}
