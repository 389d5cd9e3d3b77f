//! One rule, as it is read and stored: what it matches, and what it gives.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use muster_model::text::{lookalike_hint, printable};
use muster_model::yaml::{self, Field};
use muster_model::{Name, Source};
use muster_template::Template;
use serde::{Serialize, Serializer};

use super::reader::Reader;
use super::{Kind, Term};
use crate::facts::catalog;
use crate::outputs::{Entry, TaintEntry, split_reference};
use crate::settings::check_namespace;

const GROUP_FIELDS: [&str; 5] = ["name", "vars", "varsTemplate", "matchFeatures", "matchAny"];
const OUTPUT_FIELDS: [&str; 5] =
    ["labels", "labelsTemplate", "annotations", "extendedResources", "taints"];
const LONGEST_NAME: usize = 253;

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Rule {
    pub name: String,
    #[serde(skip)]
    pub source: Source,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_map")]
    pub labels: Vec<Entry>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub labels_template: Option<Template>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_map")]
    pub annotations: Vec<Entry>,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub vars: BTreeMap<ArcStr, ArcStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub vars_template: Option<Template>,
    #[serde(skip_serializing_if = "Vec::is_empty", serialize_with = "as_map")]
    pub extended_resources: Vec<Entry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<TaintEntry>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_features: Vec<Term>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub match_any: Vec<Branch>,
}

#[derive(Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Branch {
    pub match_features: Vec<Term>,
}

fn as_map<S: Serializer>(entries: &[Entry], serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_map(entries.iter().map(|entry| (&entry.written_key, &entry.written_value)))
}

impl Rule {
    pub(super) fn read(
        field: &Field,
        object: &Name,
        kind: Kind,
        reader: &mut Reader,
    ) -> yaml::Result<Self> {
        match kind {
            Kind::Rule => field.allow_only(&[GROUP_FIELDS, OUTPUT_FIELDS].concat())?,
            Kind::Group => field.allow_only(&GROUP_FIELDS)?,
            Kind::Spec => field.allow_only(&["name", "matchFeatures", "matchAny"])?,
        }
        let name = field.require("name")?.text()?;
        let filter = reader.filter;
        let labels = read_entries(field, "labels", reader, |entry| {
            filter.admit(entry.key()?)?;
            entry.check_fixed(|| entry.label_value().map(drop))
        })?;
        let annotations = read_entries(field, "annotations", reader, |e| e.annotation().map(drop))?;
        let extended_resources = read_entries(field, "extendedResources", reader, |entry| {
            check_namespace(entry.key()?)?;
            entry.check_fixed(|| crate::outputs::amount(&entry.written_value).map(drop))
        })?;
        let mut vars = BTreeMap::new();
        for (key, value) in field.get("vars")?.map_or(Ok(Vec::new()), |map| reader.entries(&map))? {
            vars.insert(key.into(), reader.exact_text(&value)?.into());
        }
        let shown_name: String = printable(name).chars().take(LONGEST_NAME).collect();
        let rule = Self {
            name: name.into(),
            source: Source::rule(object, &shown_name),
            labels,
            labels_template: read_template(field, "labelsTemplate", reader)?,
            annotations,
            vars,
            vars_template: read_template(field, "varsTemplate", reader)?,
            extended_resources,
            taints: field
                .items_of("taints")?
                .iter()
                .map(|t| read_taint(t, reader))
                .collect::<Result<_, _>>()?,
            match_features: match field.get("matchFeatures")? {
                Some(terms) => Term::read_list(&terms, reader)?,
                None => Vec::new(),
            },
            match_any: field
                .items_of("matchAny")?
                .iter()
                .map(|b| read_branch(b, reader))
                .collect::<Result<_, _>>()?,
        };
        if rule.match_features.is_empty() && rule.match_any.is_empty() {
            if rule.has_template() {
                reader.suspect(field, "templates run only with matchFeatures or matchAny");
            }
            if let Some(empty) = field.entry("matchFeatures")?.or(field.entry("matchAny")?) {
                reader.suspect(&empty, "is empty, so the rule matches every node");
            }
        }
        Ok(rule)
    }

    pub(super) fn has_template(&self) -> bool {
        self.labels_template.is_some() || self.vars_template.is_some()
    }
}

fn read_entries(
    rule: &Field,
    section: &str,
    reader: &mut Reader,
    check: impl Fn(&Entry) -> Result<(), String>,
) -> yaml::Result<Vec<Entry>> {
    let Some(map) = rule.get(section)? else { return Ok(Vec::new()) };
    let mut entries = Vec::new();
    for (key, field) in reader.entries(&map)? {
        let entry = Entry::new(key.into(), field.text()?.into());
        if let Err(why) = check(&entry) {
            reader.never_works(&field, why);
        } else if let Some(Ok((feature, element))) = split_reference(&entry.written_value)
            && section != "annotations"
            && !catalog::is_a_vendors(feature)
            && let Err(why) =
                catalog::check_feature(feature).and(catalog::check_element(feature, element))
        {
            reader.suspect(&field, why);
        }
        entries.push(entry);
    }
    // Of `a` and its prefixed spelling, the second wins.
    entries.sort_by(|a, b| (a.has_prefix(), &a.written_key).cmp(&(b.has_prefix(), &b.written_key)));
    Ok(entries)
}

fn read_template(rule: &Field, key: &str, reader: &mut Reader) -> yaml::Result<Option<Template>> {
    let Some(field) = rule.get(key)? else { return Ok(None) };
    let template =
        Some(reader.exact_text(&field)?).filter(|text| !text.is_empty()).map(Template::new);
    if let Some(why) = template.as_ref().and_then(Template::error) {
        reader.never_works(&field, format_args!("{why}{}", lookalike_hint(field.text()?)));
    }
    Ok(template)
}

fn read_taint(field: &Field, reader: &mut Reader) -> yaml::Result<TaintEntry> {
    field.allow_only(&["key", "value", "effect", "timeAdded"])?;
    let taint = TaintEntry::new(
        field.require("key")?.text()?,
        field.text_of("value")?.unwrap_or_default(),
        field.require("effect")?.text()?,
    );
    if let Err(why) = &taint.taint {
        reader.never_works(field, why);
    }
    Ok(taint)
}

fn read_branch(field: &Field, reader: &mut Reader) -> yaml::Result<Branch> {
    field.allow_only(&["matchFeatures"])?;
    Ok(Branch { match_features: Term::read_list(&field.require("matchFeatures")?, reader)? })
}
