use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::HandOverNodeRequest;

use crate::client::{Client, request_id};
use crate::flags::Write;
use crate::resources::node;

/// Give a node to a machine that is being refused its name
#[derive(clap::Args)]
#[command(after_help = "\
Example:
  muster handover kube04 --reason 'it replaces the old kube04'

The machine gets the node's labels, bindings and history. The one that held them is refused from then on.")]
pub struct Args {
    /// NAME or node/NAME
    #[arg(value_name = "NAME")]
    name: String,
    /// The machine's address or fingerprint, if several are being refused
    #[arg(long, value_name = "MACHINE", default_value = "", hide_default_value = true)]
    to: String,
    #[command(flatten)]
    write: Write,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let name = node::bare_name(&self.name);
        let request = HandOverNodeRequest {
            name: name.into(),
            machine: self.to,
            reason: self.write.reason.clone(),
            validate_only: self.write.is_dry_run(),
            request_id: request_id(),
        };
        let answer = client.call(async |to| to.nodes().hand_over_node(request.clone()).await)?;
        let outcome = format!("handed over to the machine at {}", answer.address);
        self.write.report(&answer, [("node", name, outcome)])?;
        Ok(ExitCode::SUCCESS)
    }
}
