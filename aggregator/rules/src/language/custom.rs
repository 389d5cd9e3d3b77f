//! The `custom` rules of NFD's worker, as one `NodeFeatureRule`.

use muster_model::Name;
use muster_model::yaml::{self, Field};
use serde_json::{Map, Value, json};

use super::object::{MOST_RULES, assemble};
use super::reader::Reader;
use super::{Finding, Kind, Loaded, Rule};
use crate::LabelSettings;
use crate::settings::LabelFilter;

/// The worker's rules ran before all others, and objects run by name.
const NAME: &str = "00-nfd-worker";
const FIELDS: [&str; 7] =
    ["name", "labels", "labelsTemplate", "vars", "varsTemplate", "matchFeatures", "matchAny"];

pub(crate) fn read_custom(list: &Field, settings: &LabelSettings) -> yaml::Result<Loaded> {
    if list.items()?.len() > MOST_RULES {
        return Err(list.error(format!("may have at most {MOST_RULES} rules")));
    }
    let (filter, name) = (LabelFilter::new(settings), Name::literal(NAME));
    let (mut reader, mut rules) = (Reader::new(&filter), Vec::new());
    for rule in list.items()? {
        let read = |rule: &Field, reader: &mut Reader| Rule::read(rule, &name, Kind::Rule, reader);
        let Some(respelled) = respell(&rule, &mut reader)? else {
            rules.push(read(&rule, &mut reader)?);
            continue;
        };
        // What is read now has no lines, so its faults are laid at the rule's.
        let at_rule =
            |error: yaml::Error| rule.error(format!("{}: {}", error.field, error.message));
        let known = reader.findings.len();
        for document in yaml::parse(&respelled.to_string()).map_err(at_rule)? {
            rules.push(read(&document.root(), &mut reader).map_err(at_rule)?);
        }
        for Finding { error, .. } in &mut reader.findings[known..] {
            *error = at_rule(error.clone());
        }
    }
    let object = assemble(Kind::Rule, name, Default::default(), None, rules);
    let object = object.map_err(|why| list.error(why))?;
    Ok(Loaded { object, resource_version: None, findings: reader.findings })
}

/// The rule as a `NodeFeatureRule` has it, unless it is written so already.
fn respell(rule: &Field, reader: &mut Reader) -> yaml::Result<Option<Value>> {
    if let Some(branches) = rule.get("matchOn")? {
        return from_legacy(rule, &branches).map(Some);
    }
    let (known, ignored): (Vec<_>, Vec<_>) =
        rule.entries()?.partition(|(key, _)| FIELDS.contains(key));
    for (key, field) in &ignored {
        // Without its matcher, a rule would label every node.
        if key.to_lowercase().contains("match") {
            rule.allow_only(&FIELDS)?;
        }
        reader.suspect(field, "is ignored, as it is by NFD's worker");
    }
    let kept = known.into_iter().map(|(key, field)| (key, field.to_json()));
    Ok((!ignored.is_empty()).then(|| kept.collect()))
}

/// The form of before NFD 0.10, in which the rule's name is its label.
fn from_legacy(rule: &Field, branches: &Field) -> yaml::Result<Value> {
    rule.allow_only(&["name", "value", "matchOn"])?;
    let name = rule.require("name")?.text()?;
    let key = if name.contains('/') { name.into() } else { format!("custom-{name}") };
    let branches = branches.items()?.map(|branch| {
        branch.allow_only(&["pciId", "usbId", "loadedKMod", "cpuId", "kConfig", "nodename"])?;
        let terms = branch.entries()?.map(|(kind, tests)| legacy_term(kind, &tests));
        Ok(json!({"matchFeatures": terms.collect::<yaml::Result<Vec<_>>>()?}))
    });
    let branches = branches.collect::<yaml::Result<Vec<_>>>()?;
    let value = rule.text_of("value")?.unwrap_or("true");
    Ok(match branches.is_empty() {
        true => json!({"name": name}),
        false => json!({"name": name, "labels": {key: value}, "matchAny": branches}),
    })
}

fn legacy_term(kind: &str, tests: &Field) -> yaml::Result<Value> {
    let each = |test: fn(&str) -> (&str, Value)| {
        let tests = tests.items()?.map(|item| item.text().map(test));
        tests
            .map(|it| it.map(|(name, test)| (name.into(), test)))
            .collect::<yaml::Result<Map<_, _>>>()
    };
    let (feature, expressions) = match kind {
        "pciId" => ("pci.device", tests.to_json()),
        "usbId" => ("usb.device", tests.to_json()),
        "loadedKMod" => {
            ("kernel.loadedmodule", each(|name| (name, json!({"op": "Exists"})))?.into())
        }
        "cpuId" => ("cpu.cpuid", each(|name| (name, json!({"op": "Exists"})))?.into()),
        "kConfig" => ("kernel.config", each(legacy_option)?.into()),
        _ => ("system.name", json!({"nodename": {"op": "InRegexp", "value": tests.to_json()}})),
    };
    Ok(json!({"feature": feature, "matchExpressions": expressions}))
}

/// An option that is built in or a module was called true.
fn legacy_option(text: &str) -> (&str, Value) {
    match text.split_once('=').unwrap_or((text, "true")) {
        (name, "true") => (name, json!(["y", "m"])),
        (name, value) => (name, json!([value])),
    }
}
