//! What rules made of a node, for programs and for people.

use std::collections::BTreeMap;

use muster_model::{Derived, LabelKey, Name, Sourced, Taint};
use serde::Serialize;

use crate::output::Description;

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Answer<'a> {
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

fn values<'a, T: std::ops::Deref<Target = str> + 'a>(
    entries: impl Iterator<Item = (&'a LabelKey, &'a Sourced<T>)>,
) -> BTreeMap<&'a str, &'a str> {
    entries.map(|(key, entry)| (key.as_str(), &*entry.value)).collect()
}

pub fn for_programs(derived: &Derived, has_groups: bool) -> Answer<'_> {
    let errors =
        derived.problems.iter().filter(|problem| !problem.dropped).map(|problem| Complaint {
            rule: problem.source.rule_names().unwrap_or_default().1,
            message: &problem.message,
        });
    Answer {
        labels: values(derived.labels.iter()),
        annotations: values(derived.annotations.iter()),
        taints: derived.taints.iter().map(|taint| &taint.value).collect(),
        extended_resources: values(derived.extended_resources.iter()),
        errors: errors.collect(),
        groups: has_groups.then_some(&derived.groups),
    }
}

pub fn for_people(derived: &Derived) -> String {
    fn rows<'a, T: std::fmt::Display + 'a>(
        entries: impl Iterator<Item = (&'a LabelKey, &'a Sourced<T>)>,
    ) -> impl Iterator<Item = [String; 2]> {
        entries.map(|(key, entry)| [format!("{key}={}", entry.value), entry.source.to_string()])
    }
    let mut text = Description::default();
    text.table("Labels", ["LABEL", "SOURCE"], rows(derived.labels.iter()));
    let taints = derived.taints.iter().map(|t| [t.value.to_string(), t.source.to_string()]);
    text.table("Taints", ["TAINT", "SOURCE"], taints);
    text.table("Annotations", ["ANNOTATION", "SOURCE"], rows(derived.annotations.iter()));
    text.table("Resources", ["RESOURCE", "SOURCE"], rows(derived.extended_resources.iter()));
    text.words("Groups", &derived.groups.iter().map(Name::to_string).collect::<Vec<_>>());
    let errors = derived.problems.iter().filter(|problem| !problem.dropped);
    text.table(
        "Errors",
        ["SOURCE", "MESSAGE"],
        errors.map(|p| [p.source.to_string(), p.message.clone()]),
    );
    text.into_text()
}
