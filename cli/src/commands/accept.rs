use std::process::ExitCode;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use muster_model::text::printable;
use muster_proto::v1::{AcceptHardwareRequest, EditedNode};

use crate::client::{Client, request_id};
use crate::flags::{Choice, Write};
use crate::resources::node;

/// Take nodes as they are now, which ends their drift and their findings
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster accept kube04 --dry-run
  muster accept kube04 --reason 'one GPU moved to kube05'
  muster accept gpu06 --device 0000:3b:00.0 --check gpu-xid

A finding returns if it worsens, or if the fault happens again.")]
pub struct Args {
    /// NAME or node/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only what is about this device, by its name, address or serial
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    device: Option<String>,
    /// Only the findings of this check, or the losses of this kind
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    check: Option<String>,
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
            selector: self.choice.node_selector(client)?,
            all: self.choice.all,
            reason: self.write.reason.clone(),
            validate_only: self.write.is_dry_run(),
            request_id: request_id(),
            device: self.device.unwrap_or_default(),
            check: self.check.unwrap_or_default(),
        };
        let answer =
            client.call(async |to| to.hardware().accept_hardware(request.clone()).await)?;
        let outcome = |node: &EditedNode| {
            if node.changed { "accepted" } else { "has nothing to accept" }.into()
        };
        if !self.write.is_for_people() || answer.nodes.is_empty() {
            return node::report(&self.write, &answer, &answer.nodes, outcome);
        }
        for node in &answer.nodes {
            node::report(&self.write, &answer, std::slice::from_ref(node), outcome)?;
            node.accepted.iter().for_each(|what| outln!("  {}", printable(what)));
        }
        Ok(ExitCode::SUCCESS)
    }
}
