//! Reads the objects and tables of an `ApplyRules` request.

use std::collections::BTreeMap;

use muster_fleet::commands::declare::{Declarations, MOST_DECLARED};
use muster_model::declared::{is_node, is_table, read_node, read_table};
use muster_model::{ArcStr, Name, yaml};
use muster_proto::v1::ApplyRulesRequest;
use muster_rules::{Kind, LabelSettings, RuleObject, WorkerConfig};
use serde_json::Value;

use super::change::Wanted;
use crate::api::request::parse;
use crate::questions::preview::list;
use muster_fleet::commands::edit_rules::RuleEdit;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::Rule;

const MOST_WARNINGS: usize = 200;

/// One text of the request.
struct Text<'a> {
    /// The request's field.
    field: String,
    /// Absent for an object that came as a message, which has no lines.
    file: Option<&'a str>,
    text: std::borrow::Cow<'a, str>,
}

impl Text<'_> {
    fn invalid(&self, error: &yaml::Error) -> Error {
        Error::invalid(&self.field, self.locate(error))
    }

    fn locate(&self, error: &yaml::Error) -> String {
        match self.file {
            Some(file) => error.in_file(file),
            None => format!("{}.{}: {}", self.field, error.field, error.message),
        }
    }
}

/// What is asked for, and warnings about it.
pub fn read(
    request: &ApplyRulesRequest,
    settings: &LabelSettings,
) -> Result<(Wanted, Vec<String>)> {
    let source = Some(&request.source)
        .filter(|it| !it.is_empty())
        .map(|it| parse::<Name>("source", it))
        .transpose()?;
    let (mut edits, mut findings) = (Vec::<RuleEdit>::new(), Vec::new());
    let (mut places, mut entries, mut has_table) = (BTreeMap::new(), Vec::new(), false);
    let texts = texts(request);
    let mut parsed = Vec::new();
    for text in &texts {
        let is_table = is_table(text.file.unwrap_or(&text.field));
        let documents = if is_table { Ok(Vec::new()) } else { yaml::parse(&text.text) };
        parsed.push(documents.map_err(|error| text.invalid(&error))?);
    }
    // The workers' settings come first, since rules are checked against them.
    let (mut new_settings, mut custom_rules) = (settings.clone(), Vec::new());
    let mut has_config = texts.iter().any(|text| text.file.is_some_and(WorkerConfig::is_named));
    for (text, documents) in texts.iter().zip(&mut parsed) {
        let mut rules = Vec::new();
        for document in documents.extract_if(.., |it| WorkerConfig::is_meant_by(&it.root())) {
            let config = WorkerConfig::read(&document.root(), &mut new_settings);
            let config = config.map_err(|error| text.invalid(&error))?;
            findings.extend(config.warnings.iter().map(|it| (text, text.locate(it), false)));
            rules.extend(config.rules);
            has_config = true;
        }
        custom_rules.push(rules);
    }
    for ((text, documents), custom_rules) in texts.iter().zip(&parsed).zip(custom_rules) {
        let invalid = |error: yaml::Error| text.invalid(&error);
        let file = ArcStr::from(text.file.unwrap_or(&text.field));
        if is_table(&file) {
            has_table = true;
            entries.extend(
                read_table(&text.text).map_err(invalid)?.into_iter().map(|it| (file.clone(), it)),
            );
            continue;
        }
        let mut objects = Vec::new();
        for document in documents {
            objects.extend(RuleObject::objects_in(&document.root()).map_err(invalid)?);
        }
        let mut warnings = Vec::new();
        for node in objects.extract_if(.., |object| is_node(object)) {
            entries.push((file.clone(), read_node(&node, &mut warnings).map_err(invalid)?));
        }
        findings.extend(warnings.iter().map(|warning| (text, text.locate(warning), false)));
        objects.retain(|object| !request.skip_other_kinds || Kind::is_meant_by(object));
        let all = RuleObject::load(&objects, &new_settings).map_err(invalid)?;
        for loaded in custom_rules.into_iter().chain(all) {
            findings.extend(loaded.findings.iter().map(|f| (text, text.locate(&f.error), f.fatal)));
            let from_cluster =
                loaded.resource_version.as_ref().is_some_and(|it| !Rule::is_etag(it));
            let etag = loaded.resource_version.filter(|version| Rule::is_etag(version));
            let edit = RuleEdit {
                from_cluster,
                ..RuleEdit::store(loaded.object, etag.unwrap_or_default())
            };
            let place = text.file.unwrap_or(&text.field);
            let (index, first) = *places.entry(edit.key()).or_insert((edits.len(), place));
            match edits.get_mut(index) {
                None => edits.push(edit),
                Some(earlier) => {
                    let message =
                        format!("{place}: {} is also in {first}, which is lost", edit.name);
                    findings.push((text, message, true));
                    *earlier = edit;
                }
            }
        }
    }
    if edits.is_empty() && entries.is_empty() && !has_table && !has_config && !request.prune {
        return Err(Error::invalid(
            "manifest",
            "there is no NodeFeatureRule, NodeFeatureGroup, HardwareSpec or Node",
        ));
    }
    if entries.len() > MOST_DECLARED {
        let message = format!(
            "this lists {} nodes, and the limit is {MOST_DECLARED}; split it among sources",
            entries.len()
        );
        return Err(Error::invalid("files", message));
    }
    let mut fatal = findings.iter().filter(|(.., fatal)| *fatal && !request.force).peekable();
    if let Some((text, ..)) = fatal.peek() {
        let field = text.field.clone();
        let all = list(fatal.map(|(_, message, _)| message.clone()), "\n");
        let advice =
            "Such a rule can never work, so nothing was changed; --force stores it anyway.";
        return Err(Error::invalid(field, format!("{all}\n{advice}")));
    }
    let declarations = Declarations {
        source: source.clone().unwrap_or(Name::literal("default")),
        entries,
        prune: request.prune,
    };
    let wanted = Wanted {
        edits,
        source,
        settings: (new_settings != *settings).then(|| [settings.clone(), new_settings]),
        declarations: Some(declarations).filter(|it| it.prune || !it.entries.is_empty()),
    };
    Ok((wanted, findings.into_iter().take(MOST_WARNINGS).map(|(_, message, _)| message).collect()))
}

fn texts(request: &ApplyRulesRequest) -> Vec<Text<'_>> {
    let manifest =
        Text { field: "manifest".into(), file: Some("manifest"), text: (&request.manifest).into() };
    let files = request.files.iter().enumerate().map(|(index, file)| Text {
        field: format!("files[{index}]"),
        file: Some(&file.name[..file.name.floor_char_boundary(300)]),
        text: (&file.text).into(),
    });
    let objects = request.objects.iter().enumerate().map(|(index, object)| {
        let mut json = serde_json::to_value(object).unwrap_or_default();
        restore_integers(&mut json);
        Text { field: format!("objects[{index}]"), file: None, text: json.to_string().into() }
    });
    [manifest].into_iter().chain(files).chain(objects).collect()
}

/// A Struct has only floats, and 8086 must not become "8086.0".
fn restore_integers(json: &mut Value) {
    match json {
        Value::Number(number) => *json = number.as_f64().unwrap_or_default().to_string().into(),
        Value::Array(items) => items.iter_mut().for_each(restore_integers),
        Value::Object(entries) => entries.values_mut().for_each(restore_integers),
        _ => {}
    }
}
