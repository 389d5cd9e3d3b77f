//! Sorts the objects of files into rules and workloads, for `apply` and `delete -f`.

use anyhow::{Result, ensure};
use muster_model::Name;
use muster_model::yaml::{self, Field};
use muster_proto::v1::{RuleFile, RuleReference};
use muster_rules::{Kind, RuleObject};

use crate::input::Files;
use crate::workloads::{Entry, bind};

#[derive(Default)]
pub struct Manifests {
    /// The files that hold a rule or a group. They are sent whole, so that errors name their lines.
    pub rule_files: Vec<RuleFile>,
    pub rules: Vec<RuleReference>,
    /// Every other object, checked.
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
        bind::check(&all.entries)?;
        Ok(all)
    }
}

fn reference(object: &Field) -> yaml::Result<RuleReference> {
    let kind = Kind::read(object)?.as_str().into();
    let name: Name = object.require("metadata")?.require("name")?.parse()?;
    Ok(RuleReference { name: name.to_string(), kind, etag: String::new() })
}
