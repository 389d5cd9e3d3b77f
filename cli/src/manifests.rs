//! Sorts the objects of files into rules and workloads.

use anyhow::{Result, ensure};
use muster_model::Name;
use muster_model::yaml::{self, Field};
use muster_placement::manifest::Object;
use muster_proto::v1::{RuleFile, RuleReference};
use muster_rules::{Kind, RuleObject};

use crate::input::Files;
use crate::resources::{Target, binding, rule};
use crate::workloads::Entry;

#[derive(Default)]
pub struct Manifests {
    /// The files that hold a rule or a group. They are sent whole, so that errors name their lines.
    pub rule_files: Vec<RuleFile>,
    pub rules: Vec<RuleReference>,
    /// Every other object.
    pub entries: Vec<Entry>,
}

impl Manifests {
    pub fn read(files: &Files, namespace: Option<&Name>) -> Result<Self> {
        let mut all = Self::default();
        for input in files.read()? {
            let rules_before = all.rules.len();
            for document in input.documents()? {
                let objects = RuleObject::objects_in(&document.root());
                for object in objects.map_err(|error| input.locate(&error))? {
                    if Kind::is_meant_by(&object) {
                        all.rules.push(reference(&object).map_err(|error| input.locate(&error))?);
                    } else {
                        all.entries.push(Entry::read(&input, &object, namespace));
                    }
                }
            }
            if all.rules.len() > rules_before {
                all.rule_files.push(RuleFile { name: input.name, text: input.text });
            }
        }
        ensure!(
            !all.rules.is_empty() || !all.entries.is_empty(),
            "the files hold no object; give rules or workloads in YAML or JSON"
        );
        Ok(all)
    }

    /// The objects' names, by type.
    pub fn targets(&self) -> Result<Vec<Target>> {
        let refusals: Vec<_> = self
            .entries
            .iter()
            .filter(|it| !it.is_of_unknown_kind())
            .filter_map(Entry::refusal_to_bind)
            .collect();
        ensure!(refusals.is_empty(), refusals.join("\n"));
        let rules = self.rules.iter().map(|it| rule::full_name(&it.kind, &it.name));
        let workloads = self.entries.iter().filter_map(|entry| match &entry.object {
            Object::Workload(workload) => Some(workload.key.to_string()),
            _ => None,
        });
        let mut targets: Vec<Target> =
            vec![(&rule::RULES, rules.collect()), (&binding::BINDINGS, workloads.collect())];
        targets.retain(|(_, names)| !names.is_empty());
        ensure!(!targets.is_empty(), "the files hold no rule or workload");
        Ok(targets)
    }
}

fn reference(object: &Field) -> yaml::Result<RuleReference> {
    let kind = Kind::read(object)?.as_str().into();
    let name: Name = object.require("metadata")?.require("name")?.parse()?;
    Ok(RuleReference { name: name.to_string(), kind, etag: String::new() })
}
