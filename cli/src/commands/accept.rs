use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::AcceptHardwareRequest;

use crate::client::{Client, request_id};
use crate::flags::{Choice, Write};
use crate::resources::node;

/// Take the hardware that nodes have now as their baseline, which ends their drift
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster get drift
  muster accept kube04 --reason 'one GPU moved to kube05'")]
pub struct Args {
    /// NAME or node/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    write: Write,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let names = self.choice.names_among(&self.names);
        self.choice.check(&names)?;
        let request = AcceptHardwareRequest {
            names,
            selector: self.choice.selector(),
            all: self.choice.all,
            reason: self.write.reason.clone(),
            validate_only: self.write.is_dry_run(),
            request_id: request_id(),
        };
        let answer =
            client.call(async |to| to.hardware().accept_hardware(request.clone()).await)?;
        let nodes = answer.nodes.iter().map(|node| (node.name.as_str(), node.changed));
        node::report(&self.write, &answer, nodes, ["accepted", "has lost nothing"])
    }
}
