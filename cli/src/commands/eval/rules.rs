//! Reads the rules that are tried, and the label settings of any `nfd-worker.conf`.

use std::collections::BTreeMap;

use anyhow::Result;
use muster_model::text::printable;
use muster_model::yaml::{self, Document};
use muster_rules::{Kind, LabelSettings, Loaded, RuleObject, RuleSet, WorkerConfig};

use crate::console;
use crate::input::{Files, Input};

pub fn read(files: &Files) -> Result<RuleSet> {
    let inputs = files.read_also(WorkerConfig::is_named)?;
    let mut parsed = inputs.iter().map(Input::documents).collect::<Result<Vec<_>>>()?;
    let (mut settings, mut all) = (LabelSettings::default(), Vec::new());
    for (input, documents) in inputs.iter().zip(&mut parsed) {
        if documents.is_empty() && !WorkerConfig::is_named(&input.name) {
            console::warn(format_args!("{} holds no object", input.name));
        }
        for document in documents.extract_if(.., |it| WorkerConfig::is_meant_by(&it.root())) {
            let config = WorkerConfig::read(&document.root(), &mut settings)
                .map_err(|e| input.locate(&e))?;
            config.warnings.iter().for_each(|warning| console::warn(input.locate(warning)));
            all.extend(config.rules.map(|rules| (input, rules)));
        }
    }
    for (input, documents) in inputs.iter().zip(&parsed) {
        let loaded = load(input, documents, &settings).map_err(|e| input.locate(&e))?;
        all.extend(loaded.into_iter().map(|loaded| (input, loaded)));
    }

    let mut objects = BTreeMap::new();
    for (input, Loaded { object, findings, .. }) in all {
        findings.iter().for_each(|found| console::warn(input.locate(&found.error)));
        if let Some(lost) = objects.insert((object.kind(), object.name().clone()), object) {
            console::warn(format_args!("{} replaces the earlier {}", input.name, lost.name()));
        }
    }
    Ok(RuleSet::new(objects.into_values(), &settings))
}

/// Passes over objects of other kinds, as a kustomization or a rendered chart has.
fn load(
    input: &Input,
    documents: &[Document],
    settings: &LabelSettings,
) -> yaml::Result<Vec<Loaded>> {
    let mut objects = Vec::new();
    for document in documents {
        for object in RuleObject::objects_in(&document.root())? {
            match object.text_of("kind")? {
                Some(kind) if !Kind::is_meant_by(&object) => {
                    let (file, line, kind) = (&input.name, object.line(), printable(kind));
                    console::note(format_args!("{file}:{line}: skipped {kind}, which is no rule"));
                }
                _ => objects.push(object),
            }
        }
    }
    RuleObject::load(&objects, settings)
}
