//! Sorts the objects of files into rules, nodes and workloads.

use anyhow::{Result, ensure};
use muster_model::Name;
use muster_model::declared::{Declaration, is_node, is_table, read_node, read_table};
use muster_model::yaml::{self, Field};
use muster_placement::manifest::Object;
use muster_proto::v1::{RuleFile, RuleReference};
use muster_rules::{Kind, RuleObject, WorkerConfig};

use crate::input::Files;
use crate::resources::{Target, binding, node, rule};
use crate::workloads::Entry;

#[derive(Default)]
pub struct Manifests {
    /// The files that hold a rule, a group, a spec, nodes or a worker's configuration. They are sent whole, so that errors name their lines.
    pub rule_files: Vec<RuleFile>,
    pub rules: Vec<RuleReference>,
    /// The names or serials of the nodes.
    pub nodes: Vec<String>,
    /// Every other object.
    pub entries: Vec<Entry>,
}

impl Manifests {
    pub fn read(files: &Files, namespace: Option<&Name>) -> Result<Self> {
        let mut all = Self::default();
        for input in files.read_also(|name| is_table(name) || WorkerConfig::is_named(name))? {
            let (before, is_table) = (all.rules.len() + all.nodes.len(), is_table(&input.name));
            let mut is_config = WorkerConfig::is_named(&input.name);
            if is_table {
                all.nodes.extend(
                    read_table(&input.text)
                        .map_err(|error| input.locate(&error))?
                        .into_iter()
                        .map(name_of),
                );
            }
            for document in if is_table { Vec::new() } else { input.documents()? } {
                let root = document.root();
                if WorkerConfig::is_meant_by(&root) {
                    let config = WorkerConfig::read(&root, &mut Default::default());
                    let rules = config.map_err(|error| input.locate(&error))?.rules;
                    all.rules
                        .extend(rules.map(|it| reference_to(it.object.kind(), it.object.name())));
                    is_config = true;
                    continue;
                }
                if root.text().is_ok_and(|text| text.contains([',', ';'])) {
                    return Err(input.locate(
                        &root.error(
                            "this is no object; a table must be in a file that ends in .csv",
                        ),
                    ));
                }
                let objects = RuleObject::objects_in(&root);
                for object in objects.map_err(|error| input.locate(&error))? {
                    if Kind::is_meant_by(&object) {
                        all.rules.push(reference(&object).map_err(|error| input.locate(&error))?);
                    } else if is_node(&object) {
                        all.nodes.push(name_of(
                            read_node(&object, &mut Vec::new())
                                .map_err(|error| input.locate(&error))?,
                        ));
                    } else {
                        all.entries.push(Entry::read(&input, &object, namespace));
                    }
                }
            }
            if is_table || is_config || all.rules.len() + all.nodes.len() > before {
                all.rule_files.push(RuleFile { name: input.name, text: input.text });
            }
        }
        ensure!(
            !all.rule_files.is_empty() || !all.entries.is_empty(),
            "the files hold no object; give rules, nodes or workloads in YAML or JSON"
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
        let mut targets: Vec<Target> = vec![
            (&node::Nodes, self.nodes.clone()),
            (&rule::RULES, rules.collect()),
            (&binding::BINDINGS, workloads.collect()),
        ];
        targets.retain(|(_, names)| !names.is_empty());
        ensure!(!targets.is_empty(), "the files hold no node, rule or workload");
        Ok(targets)
    }
}

fn reference(object: &Field) -> yaml::Result<RuleReference> {
    Ok(reference_to(Kind::read(object)?, &object.require("metadata")?.require("name")?.parse()?))
}

fn reference_to(kind: Kind, name: &Name) -> RuleReference {
    RuleReference { name: name.to_string(), kind: kind.as_str().into(), etag: String::new() }
}

fn name_of(node: Declaration) -> String {
    node.name.map(|name| name.to_string()).or(node.serial).unwrap_or_default()
}
