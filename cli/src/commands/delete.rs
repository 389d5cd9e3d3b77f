use std::process::ExitCode;

use muster_model::text::printable;
use tonic::Code;

use crate::client::{Client, refusal};
use crate::exit::usage;
use crate::flags::{DryRun, narrowing_selector};
use crate::{console, exit, resources};

/// Forget nodes, delete rules or release bindings
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster delete node kube04 --reason 'sold'
  muster delete nodes -l rack=r7 --dry-run

A node whose agent still runs comes back, without what operators had set on it.")]
pub struct Args {
    /// TYPE NAME..., or TYPE/NAME...
    #[arg(value_name = "TYPE NAME")]
    target: Vec<String>,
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
        let (resource, mut names) = resources::parse(&self.target)?;
        let is_bulk = self.all || self.selector.is_some();
        if is_bulk != names.is_empty() {
            return Err(usage("say what to delete with one of: names, -l or --all"));
        }
        if is_bulk {
            names = resource.find(client, self.selector.as_deref().unwrap_or_default())?;
            let count = names.len();
            let noun = if count == 1 { resource.singular() } else { resource.plural() };
            match count {
                0 => console::note(format_args!("No {noun} found.")),
                _ if self.dry_run.is_on() => {}
                _ => console::confirm(&format!("Delete {count} {noun}?"), self.yes)?,
            }
        }
        exit::for_each(&names, |name| match resource.delete(client, name, &self) {
            Err(error) if self.ignore_not_found && refusal(&error) == Some(Code::NotFound) => {
                Ok(())
            }
            outcome => outcome.map(|()| {
                let (kind, name) = (resource.singular(), printable(name));
                outln!("{kind}/{name} deleted{}", self.dry_run.suffix());
            }),
        })
    }
}
