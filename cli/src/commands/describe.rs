use std::iter::repeat;
use std::process::ExitCode;

use anyhow::Result;
use muster_model::Name;

use crate::client::Client;
use crate::exit::usage;
use crate::flags::Namespace;
use crate::input::Files;
use crate::manifests::Manifests;
use crate::resources::Target;
use crate::{console, exit, resources};

/// Show everything about a node, rule or binding, for people
#[derive(clap::Args)]
#[command(override_usage = "muster describe [OPTIONS] TYPE [NAME]...")]
#[command(after_help = "\
Examples:
  muster describe node kube04
  muster describe nodes -l size=Large
  muster describe -f manifests.yaml")]
pub struct Args {
    /// TYPE [NAME]..., or TYPE/NAME...; without a name, all of them
    #[arg(value_name = "TYPE [NAME]", conflicts_with = "files")]
    target: Vec<String>,
    #[command(flatten)]
    files: Files,
    /// Only those whose labels match
    #[arg(short = 'l', long, conflicts_with = "files")]
    selector: Option<String>,
    #[command(flatten)]
    namespace: Namespace,
    /// Bindings of every namespace, as without -n, which it overrides
    #[arg(short = 'A', long)]
    all_namespaces: bool,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let within = self.namespace.name().filter(|_| !self.all_namespaces);
        let targets = match self.files.is_empty() {
            true => vec![self.chosen(client, within)?],
            false => Manifests::read(&self.files, self.namespace.name())?.targets()?,
        };
        let all = targets.iter().flat_map(|(resource, names)| repeat(resource).zip(names));
        let mut separator = "";
        exit::for_each(all.take_while(|_| !console::is_closed()), |(resource, name)| {
            let description = resource.describe(client, name, within)?;
            out!("{}{description}", std::mem::replace(&mut separator, "\n\n"));
            Ok(())
        })
    }

    fn chosen(&self, client: &Client, within: Option<&Name>) -> Result<Target> {
        let (resource, mut names) = resources::parse(&self.target)?;
        if names.is_empty() {
            self.selector
                .iter()
                .try_for_each(|selector| resource.check_selector(client, selector))?;
            names = resource.find(client, self.selector.as_deref().unwrap_or_default(), within)?;
        } else if self.selector.is_some() {
            return Err(usage("give names or -l, not both"));
        }
        if names.is_empty() {
            console::note(format_args!("No {} found.", resource.plural()));
        }
        Ok((resource, names))
    }
}
