use std::process::ExitCode;

use anyhow::Result;
use muster_model::{Name, label_value};
use muster_proto::v1::{ApplyRulesRequest, BatchBindRequest};

use crate::client::Client;
use crate::console;
use crate::flags::{Namespace, Write};
use crate::input::Files;
use crate::manifests::Manifests;
use crate::resources::rule::{self, Change};
use crate::workloads::{Entry, bind};

/// Store rules, specs and nodes' labels, and bind workloads
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster apply -f deploy/rules/nic-speed.yaml --dry-run
  muster apply -f rules/ --reason 'new GPU pool'
  muster apply -f racks.csv
  muster apply -f nfd-worker.conf
  muster apply -f fleet/ -R --source fleet --prune
  muster apply -f deployment.yaml

Rules and nodes are stored all or none, and the command waits until every node has them. A change that
taints, or takes labels or resources from, more than a few nodes is shown and confirmed first.")]
pub struct Args {
    #[command(flatten)]
    wanted: Wanted,
    #[command(flatten)]
    change: ChangeFlags,
}

/// What `apply` and `diff` are given.
#[derive(clap::Args)]
#[command(mut_arg("files", |files| files.required(true).help("A YAML, JSON or CSV file, a directory of them, or - for standard input; may be repeated")))]
pub struct Wanted {
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    namespace: Namespace,
    /// Whose these are; what it set earlier on a listed node, and no longer sets, is withdrawn [default: the
    /// name of the first file or directory]
    #[arg(long, value_name = "NAME")]
    source: Option<Name>,
    /// Also withdraw from the nodes that the source no longer lists, and delete its missing rules
    #[arg(long)]
    prune: bool,
    /// Store even a rule that can never work, such as one with a bad pattern
    #[arg(long)]
    force: bool,
}

impl Wanted {
    /// The request for rules and nodes, if there is anything to ask, and the workloads.
    pub fn read(&self) -> Result<(Option<ApplyRulesRequest>, Vec<Entry>)> {
        let Manifests { rule_files: files, entries, .. } =
            Manifests::read(&self.files, self.namespace.name())?;
        bind::check(&entries)?;
        let request = ApplyRulesRequest {
            files,
            skip_other_kinds: true,
            force: self.force,
            source: self.source.as_ref().map_or_else(|| self.default_source(), Name::to_string),
            prune: self.prune,
            ..Default::default()
        };
        Ok((Some(request).filter(|it| it.prune || !it.files.is_empty()), entries))
    }

    pub fn bind_settings(&self) -> BatchBindRequest {
        BatchBindRequest { namespace: self.namespace.text(), ..Default::default() }
    }

    /// With one name for all, a second file about the same nodes would withdraw the first one's labels.
    fn default_source(&self) -> String {
        let name =
            self.files.first_name().map(|name| label_value(&name).to_lowercase().replace('_', "-"));
        name.filter(|name| name.parse::<Name>().is_ok()).unwrap_or("default".into())
    }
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
        let (request, entries) = self.wanted.read()?;
        let is_dry_run = self.change.write.is_dry_run();
        if let Some(request) = request {
            // The workloads may select what the rules give.
            let waits = !self.change.no_wait || !entries.is_empty();
            rule::apply(client, &request, &Change { waits, ..self.change.change() })?;
            if is_dry_run && !entries.is_empty() {
                console::note("Workloads are tried on the fleet as it is, without these rules.");
            }
        }
        Ok(bind::bind_all(client, &entries, self.wanted.bind_settings(), &self.change.write)?
            .into())
    }
}
