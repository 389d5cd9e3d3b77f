use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use muster_model::yaml::{self, Field};
use muster_model::{Derived, LabelKey, Name, OperatorSettings, Problem, Sourced, Taint};
use muster_proto::v1::Inventory;
use muster_rules::{LabelSettings, RuleObject, RuleSet, SectionFacts, derive};
use serde::Serialize;
use serde_json::Value;

use crate::console;
use crate::exit::usage;
use crate::flags::Report;
use crate::input::{Files, Input, LARGEST_MANIFEST};
use crate::output::Description;

const NODE_NAME_LABEL: &str = "nfd.node.kubernetes.io/node-name";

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

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Answer<'a> {
    labels: BTreeMap<&'a str, &'a str>,
    annotations: BTreeMap<&'a str, &'a str>,
    taints: Vec<&'a Taint>,
    extended_resources: BTreeMap<&'a str, &'a str>,
    /// Rules that failed.
    errors: Vec<Complaint<'a>>,
    /// Present only if the files hold a group.
    #[serde(skip_serializing_if = "Option::is_none")]
    groups: Option<&'a [Name]>,
}

#[derive(Serialize)]
struct Complaint<'a> {
    rule: &'a str,
    message: &'a str,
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
        let (name, facts) = read_node(&Input::read(&self.node, LARGEST_MANIFEST)?)?;
        let rules = RuleSet::new(objects.into_values(), &settings);
        let derived = derive(&name, &[&facts], &rules, &OperatorSettings::default());
        for Problem { source, message, .. } in derived.problems.iter().filter(|p| p.dropped) {
            console::warn(format_args!("{source} {message}"));
        }
        self.report.print(&answer(&derived, has_groups), || out!("{}", describe(&derived)))
    }
}

fn read_node(input: &Input) -> Result<(Name, SectionFacts)> {
    let documents = input.documents()?;
    let objects = documents.iter().map(|document| document.root().objects());
    let objects = objects.collect::<yaml::Result<Vec<_>>>().map_err(|e| input.locate(&e))?.concat();
    let [object] = objects.as_slice() else {
        bail!("{} must describe one node, and holds {} objects", input.name, objects.len());
    };
    if object.get("kind").map_err(|e| input.locate(&e))?.is_some() {
        return read_node_feature(object).map_err(|e| input.locate(&e));
    }
    let not_scan =
        || format!("{} is neither a NodeFeature nor JSON from `muster-agent scan`", input.name);
    let json: Value = serde_json::from_str(&input.text).with_context(not_scan)?;
    let inventory: Inventory = match json.get("inventory") {
        Some(inventory) => serde_json::from_value(inventory.clone()),
        None => serde_json::from_str(&input.text),
    }
    .with_context(not_scan)?;
    if inventory == Inventory::default() {
        bail!("{}: it has no inventory", not_scan());
    }
    let hostname = inventory.identity.as_ref().map(|identity| identity.hostname.as_str());
    Ok((node_name(json["name"].as_str().or(hostname)), SectionFacts::new(&inventory)))
}

fn read_node_feature(object: &Field) -> yaml::Result<(Name, SectionFacts)> {
    let kind = object.require("kind")?;
    if kind.text()? != "NodeFeature" {
        return Err(kind.error("--node takes a NodeFeature; rules go after -f"));
    }
    let metadata = object.get("metadata")?.map(|metadata| metadata.to_json()).unwrap_or_default();
    let name = metadata["labels"][NODE_NAME_LABEL].as_str().or(metadata["name"].as_str());
    Ok((node_name(name), SectionFacts::from_node_feature(object)?))
}

fn node_name(given: Option<&str>) -> Name {
    given.and_then(|name| name.to_lowercase().parse().ok()).unwrap_or(Name::literal("unnamed"))
}

fn values<T: std::ops::Deref<Target = str>>(
    map: &BTreeMap<LabelKey, Sourced<T>>,
) -> BTreeMap<&str, &str> {
    map.iter().map(|(key, entry)| (key.as_str(), &*entry.value)).collect()
}

fn answer(derived: &Derived, has_groups: bool) -> Answer<'_> {
    let errors =
        derived.problems.iter().filter(|problem| !problem.dropped).map(|problem| Complaint {
            rule: problem.source.rule_names().unwrap_or_default().1,
            message: &problem.message,
        });
    Answer {
        labels: values(&derived.labels),
        annotations: values(&derived.annotations),
        taints: derived.taints.iter().map(|taint| &taint.value).collect(),
        extended_resources: values(&derived.extended_resources),
        errors: errors.collect(),
        groups: has_groups.then_some(&derived.groups),
    }
}

fn describe(derived: &Derived) -> String {
    fn rows<T: std::fmt::Display>(
        map: &BTreeMap<LabelKey, Sourced<T>>,
    ) -> impl Iterator<Item = [String; 2]> {
        map.iter().map(|(key, entry)| [format!("{key}={}", entry.value), entry.source.to_string()])
    }
    let mut text = Description::default();
    text.table("Labels", ["LABEL", "SOURCE"], rows(&derived.labels));
    let taints = derived.taints.iter().map(|t| [t.value.to_string(), t.source.to_string()]);
    text.table("Taints", ["TAINT", "SOURCE"], taints);
    text.table("Annotations", ["ANNOTATION", "SOURCE"], rows(&derived.annotations));
    text.table("Resources", ["RESOURCE", "SOURCE"], rows(&derived.extended_resources));
    text.words("Groups", &derived.groups.iter().map(Name::to_string).collect::<Vec<_>>());
    let errors = derived.problems.iter().filter(|problem| !problem.dropped);
    text.table(
        "Errors",
        ["SOURCE", "MESSAGE"],
        errors.map(|p| [p.source.to_string(), p.message.clone()]),
    );
    text.into_text()
}
