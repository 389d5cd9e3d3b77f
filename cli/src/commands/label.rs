use std::process::ExitCode;

use muster_model::Edit;
use muster_proto::v1::EditNodesRequest;

use super::edit;
use crate::client::Client;

/// Set or remove labels on nodes
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster label node kube04 kube05 size=Large
  muster label nodes -l rack=r7 size=Small --overwrite
  muster label node kube04 size-")]
pub struct Args {
    /// The word `node`, names, then changes: KEY=VALUE or KEY= sets, KEY- removes
    #[arg(required = true, value_name = "node NAME... CHANGE")]
    words: Vec<String>,
    #[command(flatten)]
    options: edit::Options,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let (names, labels) =
            edit::split(&self.words, Edit::label, "muster label node NAME size=Large")?;
        let verb = edit::verb(&labels, "labeled", "unlabeled");
        let request = EditNodesRequest { names, labels, ..Default::default() };
        self.options.send(client, request, [verb, "unchanged"])
    }
}
