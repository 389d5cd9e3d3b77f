use std::io::{IsTerminal, stdin};
use std::process::ExitCode;

use muster_model::Name;
use muster_placement::manifest::Object;
use tonic::Code;

use crate::client::{Client, refusal};
use crate::exit::usage;
use crate::flags::{Choice, Namespace, Write};
use crate::input::Files;
use crate::manifests::Manifests;
use crate::workloads::{Entry, bind};
use crate::{console, exit, resources};

/// Forget nodes, delete rules or release bindings
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster delete node kube04 --reason 'sold'
  muster delete nodes -l rack=r7 --dry-run
  muster delete deployment web
  muster delete -f manifests.yaml

A node whose agent still runs comes back, without what operators had set on it by hand.")]
pub struct Args {
    /// TYPE NAME..., or TYPE/NAME...
    #[arg(value_name = "TYPE NAME")]
    target: Vec<String>,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    pub namespace: Namespace,
    /// With -l or --all, workloads of every namespace
    #[arg(short = 'A', long, requires = "Choice")]
    all_namespaces: bool,
    #[command(flatten)]
    choice: Choice,
    /// Count one that does not exist as deleted
    #[arg(long)]
    pub ignore_not_found: bool,
    /// Do not ask first
    #[arg(short, long)]
    pub yes: bool,
    #[command(flatten)]
    pub write: Write,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        if !self.files.is_empty() {
            return self.delete_from_files(client);
        }
        let (resource, mut names) = resources::parse(&self.target)?;
        self.choice.check(&names)?;
        if self.choice.is_given() {
            let namespace = self.namespace.name().cloned().unwrap_or(Name::literal("default"));
            let within = (!self.all_namespaces).then_some(&namespace);
            resource.check_selector(client, &self.choice.selector())?;
            names = resource.find(client, &self.choice.selector(), within)?;
            let count = names.len();
            let noun = if count == 1 { resource.singular() } else { resource.plural() };
            match count {
                0 => console::note(format_args!("No {noun} found.")),
                _ if self.write.is_dry_run() => {}
                _ => console::confirm(&format!("Delete {count} {noun}?"), self.yes)?,
            }
        }
        resource.delete(client, &names, &self)
    }

    fn delete_from_files(&self, client: &Client) -> anyhow::Result<ExitCode> {
        if !self.target.is_empty() || self.choice.is_given() {
            return Err(usage("-f says what to delete by itself; give no names, -l or --all"));
        }
        let Manifests { rules, nodes, entries, .. } =
            Manifests::read(&self.files, self.namespace.name())?;
        if !nodes.is_empty() {
            console::note(
                "skipped the nodes: take them out of the files and run `muster apply --prune`, or delete them by name",
            );
        }
        let (unknown, mut entries): (Vec<_>, Vec<_>) =
            entries.into_iter().partition(Entry::is_of_unknown_kind);
        unknown.iter().for_each(Entry::note_if_skipped);
        bind::check(&entries)?;
        // Rules go first, for their deletion may be refused, and then nothing should be changed.
        resources::rule::delete(client, rules, self)?;
        // A claim cannot go before the pods that have it.
        entries.sort_by_key(|entry| matches!(entry.object, Object::Definition(_)));
        exit::for_each(entries.iter().filter_map(bind::release_request), |request| {
            let (kind, name) = (request.kind.to_lowercase(), request.name.clone());
            self.report(&kind, &name, resources::binding::release(client, request, self))
        })
    }

    /// By `--yes`, or by the question that `-l` and `--all` ask.
    pub fn was_confirmed(&self) -> bool {
        self.yes || self.choice.is_given()
    }

    /// Asks whether to go on in spite of `risk`. A script is only told.
    pub fn weigh(&self, risk: &str) -> anyhow::Result<()> {
        if !self.write.is_dry_run() && stdin().is_terminal() {
            return console::confirm(&format!("{risk}. Delete it?"), false);
        }
        console::warn(risk);
        Ok(())
    }

    /// For a type that is deleted one at a time.
    pub fn each(
        &self,
        kind: &str,
        names: &[String],
        delete: impl Fn(&str) -> anyhow::Result<()>,
    ) -> anyhow::Result<ExitCode> {
        exit::for_each(names, |name| self.report(kind, name, delete(name)))
    }

    fn report(&self, kind: &str, name: &str, outcome: anyhow::Result<()>) -> anyhow::Result<()> {
        match outcome {
            Err(error) if self.ignore_not_found && refusal(&error) == Some(Code::NotFound) => {
                Ok(())
            }
            outcome => outcome.and_then(|()| self.write.report_one(kind, name, "deleted")),
        }
    }
}
