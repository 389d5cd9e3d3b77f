use std::process::ExitCode;

use muster_model::text::printable;
use tonic::Code;

use crate::client::{Client, refusal};
use crate::exit::usage;
use crate::flags::{DryRun, Namespace, narrowing_selector};
use crate::input::Files;
use crate::manifests::Manifests;
use crate::workloads::bind;
use crate::{console, exit, resources};

/// Forget nodes, delete rules or release bindings
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster delete node kube04 --reason 'sold'
  muster delete nodes -l rack=r7 --dry-run
  muster delete deployment web
  muster delete -f manifests.yaml

A node whose agent still runs comes back, without what operators had set on it.")]
pub struct Args {
    /// TYPE NAME..., or TYPE/NAME...
    #[arg(value_name = "TYPE NAME")]
    target: Vec<String>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    pub namespace: Namespace,
    /// Those whose labels match
    #[arg(short = 'l', long, value_parser = narrowing_selector, conflicts_with = "all")]
    selector: Option<String>,
    /// All of that type
    #[arg(long)]
    all: bool,
    /// Count one that does not exist as deleted
    #[arg(long)]
    pub ignore_not_found: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    /// Why; kept in the change log
    #[arg(long, default_value = "", hide_default_value = true)]
    pub reason: String,
    #[command(flatten)]
    pub dry_run: DryRun,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        if !self.files.is_empty() {
            return self.delete_from_files(client);
        }
        let (resource, mut names) = resources::parse(&self.target)?;
        let is_bulk = self.all || self.selector.is_some();
        if is_bulk != names.is_empty() {
            return Err(usage("say what to delete with one of: names, -l or --all"));
        }
        if is_bulk {
            names = resource.find_to_delete(
                client,
                self.selector.as_deref().unwrap_or_default(),
                &self,
            )?;
            let count = names.len();
            let noun = if count == 1 { resource.singular() } else { resource.plural() };
            match count {
                0 => console::note(format_args!("No {noun} found.")),
                _ if self.dry_run.is_on() => {}
                _ => console::confirm(&format!("Delete {count} {noun}?"), self.yes)?,
            }
        }
        if let Some(outcome) = resource.delete_together(client, &names, &self) {
            return outcome.map(|()| ExitCode::SUCCESS);
        }
        exit::for_each(&names, |name| {
            self.report(resource.singular(), name, resource.delete(client, name, &self))
        })
    }

    fn delete_from_files(&self, client: &Client) -> anyhow::Result<ExitCode> {
        if !self.target.is_empty() || self.all || self.selector.is_some() {
            return Err(usage("-f says what to delete by itself; give no names, -l or --all"));
        }
        let Manifests { rules, entries, .. } = Manifests::read(&self.files, self.namespace.name())?;
        // Rules go first, for their deletion may be refused, and then nothing should be changed.
        resources::rule::delete(client, rules, self)?;
        exit::for_each(entries.iter().filter_map(bind::release_request), |request| {
            let (kind, name) = (request.kind.to_lowercase(), request.name.clone());
            self.report(&kind, &name, resources::binding::release(client, request, self))
        })
    }

    fn report(&self, kind: &str, name: &str, outcome: anyhow::Result<()>) -> anyhow::Result<()> {
        match outcome {
            Err(error) if self.ignore_not_found && refusal(&error) == Some(Code::NotFound) => {
                Ok(())
            }
            outcome => outcome.map(|()| {
                // A name with slashes already says its kind.
                let kind = if name.contains('/') { String::new() } else { format!("{kind}/") };
                outln!("{kind}{} deleted{}", printable(name), self.dry_run.suffix());
            }),
        }
    }
}
