use std::process::ExitCode;

use muster_proto::v1::BatchBindRequest;

use crate::client::Client;
use crate::flags::{DryRun, Namespace};
use crate::input::Files;
use crate::workloads::{Entry, bind};

/// Store rules and bind workloads
#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(true)))]
#[command(after_help = "\
Examples:
  muster apply -f deployment.yaml
  muster apply -f manifests/ --dry-run")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    namespace: Namespace,
    /// Why; kept in the change log
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    dry_run: DryRun,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let entries = Entry::read_all(&self.files.read()?, self.namespace.name())?;
        anyhow::ensure!(!entries.is_empty(), "there is nothing to apply");
        bind::check(&entries)?;
        let settings = BatchBindRequest {
            namespace: self.namespace.text(),
            reason: self.reason,
            validate_only: self.dry_run.is_on(),
            ..Default::default()
        };
        Ok(bind::bind_all(client, &entries, settings, false)?.into())
    }
}
