use std::process::ExitCode;

use crate::client::Client;
use crate::exit::usage;
use crate::flags::Namespace;
use crate::{console, exit, resources};

/// Show everything about a node, rule or binding, for people
#[derive(clap::Args)]
#[command(override_usage = "muster describe [OPTIONS] TYPE [NAME]...")]
#[command(after_help = "\
Examples:
  muster describe node kube04
  muster describe nodes -l size=Large")]
pub struct Args {
    /// TYPE [NAME]..., or TYPE/NAME...; without a name, all of them
    #[arg(value_name = "TYPE [NAME]")]
    target: Vec<String>,
    /// Only those whose labels match
    #[arg(short = 'l', long)]
    selector: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let (resource, mut names) = resources::parse(&self.target)?;
        if names.is_empty() {
            names =
                resource.find(client, &self.selector.unwrap_or_default(), self.namespace.name())?;
        } else if self.selector.is_some() {
            return Err(usage("give names or -l, not both"));
        }
        if names.is_empty() {
            console::note(format_args!("No {} found.", resource.plural()));
        }
        let mut separator = "";
        exit::for_each(names.iter().take_while(|_| !console::is_closed()), |name| {
            let description = resource.describe(client, name, self.namespace.name())?;
            out!("{}{description}", std::mem::replace(&mut separator, "\n\n"));
            Ok(())
        })
    }
}
