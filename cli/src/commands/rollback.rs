use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::RollbackRuleRequest;

use super::apply::ChangeFlags;
use crate::client::Client;
use crate::exit::usage;
use crate::resources::{self, rule};

/// Bring back an earlier version of a rule or group, or a deleted one
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster rollback rule nic-speed --dry-run
  muster rollback rule nic-speed --to-version 3

The restored text is stored as a new version, so a second rollback undoes the first.
`muster describe rule NAME` lists the versions.")]
pub struct Args {
    /// rule NAME, or group NAME
    #[arg(required = true, value_name = "TYPE NAME")]
    target: Vec<String>,
    /// The version to restore; by default, the one before the last change
    #[arg(long, alias = "to-revision", alias = "to", value_name = "N")]
    to_version: Option<u32>,
    #[command(flatten)]
    change: ChangeFlags,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let parsed = resources::parse(&self.target).ok();
        let target =
            parsed.as_ref().map(|(resource, names)| (rule::kind_of(*resource), &names[..]));
        let Some((Some(kind), [name])) = target else {
            return Err(usage("name one rule or group: muster rollback rule NAME"));
        };
        let version = self.to_version.unwrap_or_default();
        let restored = std::cell::Cell::new(0);
        let flags = self.change.change();
        let change = flags.make(|options| {
            let (name, kind, options) = (name.clone(), kind.into(), Some(options));
            let request = RollbackRuleRequest { name, kind, version, options, etag: String::new() };
            let answer = client.call(async |to| to.rules().rollback_rule(request.clone()).await)?;
            restored.set(answer.restored_version);
            Ok(answer.change)
        })?;
        flags.finish(client, &change, |_| format!("rolled back to version {}", restored.get()))?;
        Ok(ExitCode::SUCCESS)
    }
}
