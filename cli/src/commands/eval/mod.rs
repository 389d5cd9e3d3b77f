mod answer;
mod node;

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::Result;
use muster_model::{OperatorSettings, Problem};
use muster_rules::{LabelSettings, RuleObject, RuleSet, derive};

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
        let settings = LabelSettings::default();
        let mut objects = BTreeMap::new();
        for input in self.files.read()? {
            let all = RuleObject::parse(&input.text, &settings).map_err(|e| input.locate(&e))?;
            if all.is_empty() {
                console::warn(format_args!("{} holds no object", input.name));
            }
            for loaded in all {
                loaded.findings.iter().for_each(|found| console::warn(input.locate(&found.error)));
                let key = (loaded.object.kind(), loaded.object.name().clone());
                if let Some(lost) = objects.insert(key, loaded.object) {
                    console::warn(format_args!(
                        "{} replaces the earlier {}",
                        input.name,
                        lost.name()
                    ));
                }
            }
        }
        let has_groups = objects.keys().any(|(kind, _)| *kind == muster_rules::Kind::Group);
        let (name, facts) = node::read(&self.node)?;
        let rules = RuleSet::new(objects.into_values(), &settings);
        let derived = derive(&name, &[&facts], &rules, &OperatorSettings::default());
        for Problem { source, message, .. } in derived.problems.iter().filter(|p| p.dropped) {
            console::warn(format_args!("{source} {message}"));
        }
        let for_people = || out!("{}", answer::for_people(&derived));
        self.report.print(&answer::for_programs(&derived, has_groups), for_people)
    }
}
