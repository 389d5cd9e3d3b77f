use std::process::ExitCode;

use muster_model::Edit;
use muster_proto::v1::EditNodesRequest;

use super::edit;
use crate::client::Client;

/// Keep workloads off nodes unless they tolerate it
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster taint node kube04 dedicated=ml:NoSchedule
  muster taint node kube04 dedicated-

Effects: NoSchedule, PreferNoSchedule, NoExecute.")]
pub struct Args {
    /// The word `node`, names, then changes: KEY[=VALUE]:EFFECT sets, KEY[:EFFECT]- removes
    #[arg(required = true, value_name = "node NAME... CHANGE")]
    words: Vec<String>,
    #[command(flatten)]
    options: edit::Options,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let (names, taints) =
            edit::split(&self.words, Edit::taint, "muster taint node NAME key=value:NoSchedule")?;
        let verb = edit::verb(&taints, "tainted", "untainted");
        let request = EditNodesRequest { names, taints, ..Default::default() };
        self.options.send(client, request, [verb, "unchanged"])
    }
}
