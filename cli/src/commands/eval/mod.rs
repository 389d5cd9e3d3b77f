mod answer;
mod node;
mod rules;

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use muster_model::{OperatorSettings, Problem};
use muster_rules::{Kind, derive};

use crate::console;
use crate::exit::usage;
use crate::flags::Report;
use crate::input::Files;

/// Show what rules make of one node, with no server
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster-agent scan -o json | muster eval --node - -f rules.yaml
  muster get node kube04 -o json > kube04.json; muster eval --node kube04.json -f rules/ -o json

An nfd-worker.conf gives its label settings and custom rules, and objects of other kinds are passed over.
A rule that fails is reported and the others carry on, as in NFD.")]
pub struct Args {
    /// What `muster-agent scan -o json` or `muster get node NAME -o json` printed, or a NodeFeature
    #[arg(long, value_name = "FILE")]
    node: PathBuf,
    #[command(flatten)]
    files: Files,
    #[command(flatten)]
    report: Report,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        if self.node == Path::new("-") && self.files.reads_standard_input() {
            return Err(usage("standard input can be read only once; give --node or -f a file"));
        }
        let rules = rules::read(&self.files)?;
        let has_groups = !rules.of_kind(Kind::Group).is_empty();
        let (name, facts) = node::read(&self.node)?;
        let derived = derive(&name, &[&facts], &rules, &OperatorSettings::default());
        for Problem { source, message, .. } in derived.problems.iter().filter(|p| p.dropped) {
            console::warn(format_args!("{source} {message}"));
        }
        let for_people = || out!("{}", answer::for_people(&derived));
        self.report.print(&answer::for_programs(&derived, has_groups), for_people)
    }
}
