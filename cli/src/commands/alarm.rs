use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::ConfirmAlarmRequest;

use crate::client::{Client, request_id};
use crate::flags::Write;

const EXAMPLES: &str = "\
Examples:
  muster get alarms
  muster alarm confirm breaker-amd-64c-8gpu-3fa9c1d2e0 --reason 'the cards are truly gone'";

/// Answer an alarm
#[derive(clap::Args)]
#[command(after_help = EXAMPLES)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Let through the taints that the breaker holds
    #[command(after_help = EXAMPLES)]
    Confirm {
        /// As `muster get alarms` lists it
        name: String,
        #[command(flatten)]
        write: Write,
    },
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let Command::Confirm { name, write } = self.command;
        loop {
            let request = ConfirmAlarmRequest {
                name: name.trim_start_matches("alarm/").into(),
                reason: write.reason.clone(),
                validate_only: write.is_dry_run(),
                request_id: request_id(),
            };
            let answer =
                client.call(async |to| to.health().confirm_alarm(request.clone()).await)?;
            write.report(
                &answer,
                answer.nodes.iter().map(|node| ("node", node.as_str(), "tainted".into())),
            )?;
            if answer.remaining_count == 0 || write.is_dry_run() {
                return Ok(ExitCode::SUCCESS);
            }
        }
    }
}
