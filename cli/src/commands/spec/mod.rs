mod draft;
mod report;

use std::process::ExitCode;

use anyhow::Result;

use crate::client::Client;

/// Say what machines must have, and find those that fall short
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster spec from gpu01 -l pool=training > h100.yaml; muster apply -f h100.yaml
  muster spec report")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    From(draft::Args),
    Report(report::Args),
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        match self.verb {
            Verb::From(args) => args.run(client),
            Verb::Report(args) => args.run(client),
        }
    }
}
