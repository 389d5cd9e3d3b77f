use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::printable;
use muster_proto::v1::AcceptHardwareRequest;

use crate::client::{Client, request_id};
use crate::exit::usage;
use crate::flags::{DryRun, narrowing_selector};
use crate::{console, resources};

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
    /// The nodes whose labels match, in place of names
    #[arg(short = 'l', long, value_parser = narrowing_selector, conflicts_with = "all")]
    selector: Option<String>,
    /// Every node
    #[arg(long)]
    all: bool,
    /// Why; kept in the change log
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    dry_run: DryRun,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        if self.names.is_empty() != (self.all || self.selector.is_some()) {
            return Err(usage("choose nodes with one of: names, -l or --all"));
        }
        let request = AcceptHardwareRequest {
            names: self.names.iter().map(|word| resources::node::bare_name(word).into()).collect(),
            selector: self.selector.unwrap_or_default(),
            all: self.all,
            reason: self.reason,
            validate_only: self.dry_run.is_on(),
            request_id: request_id(),
        };
        let answer =
            client.call(async |to| to.hardware().accept_hardware(request.clone()).await)?;
        if answer.nodes.is_empty() {
            console::note("No nodes found.");
        }
        for node in answer.nodes {
            let outcome = if node.changed { "accepted" } else { "has lost nothing" };
            outln!("node/{} {outcome}{}", printable(&node.name), self.dry_run.suffix());
        }
        Ok(ExitCode::SUCCESS)
    }
}
