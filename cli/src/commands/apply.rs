use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{ApplyRulesRequest, BatchBindRequest};

use crate::client::Client;
use crate::console;
use crate::flags::{Namespace, Write};
use crate::input::Files;
use crate::manifests::Manifests;
use crate::resources::rule::{self, Change};
use crate::workloads::bind;

/// Store rules and groups, and bind workloads
#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(true)))]
#[command(after_help = "\
Examples:
  muster apply -f deploy/rules/nic-speed.yaml --dry-run
  muster apply -f rules/ --reason 'new GPU pool'
  muster apply -f deployment.yaml

Rules are stored all or none, and the command waits until every node has them. A change that
taints, or takes labels or resources from, more than a few nodes is shown and confirmed first.")]
pub struct Args {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    namespace: Namespace,
    /// Store even a rule that can never work, such as one with a bad pattern
    #[arg(long)]
    force: bool,
    #[command(flatten)]
    change: ChangeFlags,
}

/// How to change the rules.
#[derive(clap::Args)]
pub struct ChangeFlags {
    /// Do not ask first, however many nodes are disrupted
    #[arg(short, long)]
    yes: bool,
    /// Return once the rules are stored, before every node has them
    #[arg(long)]
    no_wait: bool,
    #[command(flatten)]
    write: Write,
}

impl ChangeFlags {
    pub fn change(&self) -> Change<'_> {
        Change { write: &self.write, yes: self.yes, waits: !self.no_wait }
    }
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let Manifests { rule_files: files, entries, .. } =
            Manifests::read(&self.files, self.namespace.name())?;
        bind::check(&entries)?;
        let is_dry_run = self.change.write.is_dry_run();
        if !files.is_empty() {
            let request = ApplyRulesRequest {
                files,
                skip_other_kinds: true,
                force: self.force,
                ..Default::default()
            };
            // The workloads may select what the rules give.
            let waits = !self.change.no_wait || !entries.is_empty();
            rule::apply(client, &request, &Change { waits, ..self.change.change() })?;
            if is_dry_run && !entries.is_empty() {
                console::note("Workloads are tried on the fleet as it is, without these rules.");
            }
        }
        let settings = BatchBindRequest { namespace: self.namespace.text(), ..Default::default() };
        Ok(bind::bind_all(client, &entries, settings, &self.change.write)?.into())
    }
}
