//! Reads Kubernetes manifests, refusing what the API server refuses of the fields that bear on
//! placement.

mod affinity;
mod claims;
mod cluster;
mod containers;
mod controllers;
mod definitions;
mod derived;
mod fields;
mod groups;
mod machine;
mod object;
mod policies;
mod provisioning;
mod resources;
mod revision;
mod running;
mod scalars;
mod selectors;
mod spec;
mod spread;
mod tolerations;
mod topology;
mod train_job;
mod volumes;

use std::sync::Arc;

use muster_model::text::{lookalike_hint, quoted};
use muster_model::yaml::{self, Field, Notes};
use muster_model::{Invalid, Labels, Name};

pub use cluster::{ClusterReader, is_of_a_cluster, read_cluster};
pub(crate) use derived::finish;
pub use object::read_object;
pub(crate) use resources::{is_extended, must_equal_limit};

use crate::definition::{self, Definition};
use crate::{EXPORTED_KINDS, Workload};

/// The most terms, labels, tolerations, ports and resources that one pod may have in all.
pub(crate) const MOST_TERMS: usize = 500;

/// What a manifest is read with.
#[derive(Clone, Copy)]
pub struct Context<'a> {
    /// The namespace that the caller means, which a workload may repeat but not contradict.
    pub namespace: Option<&'a Name>,
    /// Whether it may be placed in a cluster's export, where the hash of every template is needed.
    pub is_for_cluster: bool,
    /// Validates a pod's `matchFeatures`, which this crate does not understand.
    pub check_hardware: fn(&Field) -> yaml::Result<()>,
}

/// One object of a manifest.
#[derive(Clone, Debug)]
pub enum Object {
    Workload(Workload),
    /// Its labels matter to namespace selectors.
    Namespace {
        name: Name,
        labels: Labels,
    },
    Definition(Arc<Definition>),
    /// Of a kind that Muster does not read.
    Other {
        kind: String,
        name: String,
        /// If it holds a pod template, which must not be passed over in silence.
        unread: Option<yaml::Error>,
    },
    Refused {
        name: String,
        error: yaml::Error,
    },
}

/// Reads YAML documents, Lists or JSON lines. A bad object does not stop the rest from being read.
pub fn read(text: &str, context: Context) -> yaml::Result<Vec<Object>> {
    let mut objects = Vec::new();
    for document in yaml::parse(text)? {
        match document.root().objects() {
            Ok(found) => objects.extend(found.iter().map(|f| read_object(f, context))),
            Err(error) => objects.push(Object::Refused { name: String::new(), error }),
        }
    }
    Ok(objects)
}

/// What the reading of one pod carries along.
struct Reader {
    /// What an operator adds to the pod's containers.
    added: Option<crate::containers::Container>,
    /// A pod that a cluster already runs is taken as it is, whatever release accepted it.
    is_lenient: bool,
    /// The API server has already merged `matchLabelKeys` into its selectors.
    is_stored: bool,
    terms: usize,
}

impl Reader {
    fn new(is_lenient: bool, is_stored: bool) -> Self {
        Self { added: None, is_lenient, is_stored, terms: 0 }
    }

    /// Refuses `field` unless `holds`.
    fn check(&self, holds: bool, field: &Field, why: impl std::fmt::Display) -> yaml::Result<()> {
        if holds || self.is_lenient { Ok(()) } else { Err(field.error(why)) }
    }

    fn allow_only(&self, map: &Field, known: &[&str]) -> yaml::Result<()> {
        if self.is_lenient { Ok(()) } else { fields::allow_only(map, known) }
    }

    /// Counts `field` against [`MOST_TERMS`].
    fn count(&mut self, field: &Field) -> yaml::Result<()> {
        self.terms += 1;
        let why = format_args!("the pod has over {MOST_TERMS} terms, labels, ports and resources");
        self.check(self.terms <= MOST_TERMS, field, why)
    }

    /// Reads each item of the list under `key`.
    fn list<T>(
        &mut self,
        map: &Field,
        key: &str,
        mut read: impl FnMut(&mut Self, &Field) -> yaml::Result<T>,
    ) -> yaml::Result<Vec<T>> {
        let items = map.items_of(key)?;
        items.iter().map(|item| self.count(item).and_then(|()| read(self, item))).collect()
    }
}

/// Whether it has come from an API server.
fn is_stored(object: &Field) -> bool {
    ["metadata.uid", "metadata.resourceVersion"]
        .iter()
        .any(|path| matches!(at(object, path), Ok(Some(_))))
}

/// What `read` makes of an object, and the warnings that it gives on the way.
fn with_warnings<T>(
    object: &Field,
    read: impl FnOnce(&Field) -> yaml::Result<T>,
) -> yaml::Result<(T, Vec<String>)> {
    let allows_unknown_fields = object.allows_unknown_fields() || is_stored(object);
    let notes = Notes { allows_unknown_fields, ..Notes::default() };
    Ok((read(&object.noting(&notes))?, notes.warnings.into_inner()))
}

/// The text at a path; empty if it is absent.
fn text_at<'a>(object: &Field<'a>, path: &str) -> yaml::Result<&'a str> {
    at(object, path)?.map_or(Ok(""), |field| field.text())
}

fn flag_at(object: &Field, path: &str) -> yaml::Result<bool> {
    at(object, path)?.map_or(Ok(false), |field| field.boolean())
}

fn items_at<'a>(object: &Field<'a>, path: &str) -> yaml::Result<Vec<Field<'a>>> {
    at(object, path)?.map_or(Ok(Vec::new()), |list| Ok(list.items()?.collect()))
}

fn annotation<'a>(object: &Field<'a>, key: &str) -> yaml::Result<Option<&'a str>> {
    at(object, "metadata.annotations")?.map_or(Ok(None), |all| all.text_of(key))
}

/// The field at a path such as `status.phase`, if all of the way there is present.
fn at<'a>(object: &Field<'a>, path: &str) -> yaml::Result<Option<Field<'a>>> {
    let step = |field: Option<Field<'a>>, key| field.map_or(Ok(None), |parent| parent.get(key));
    path.split('.').try_fold(Some(object.clone()), step)
}

fn namespace_of(metadata: &Field, context: Context) -> yaml::Result<Name> {
    let Some(field) = non_empty(metadata, "namespace")? else {
        return Ok(context.namespace.cloned().unwrap_or_else(|| Name::literal("default")));
    };
    let own = selectors::namespace_name(&field)?;
    match context.namespace.filter(|meant| **meant != own) {
        Some(meant) => Err(field.error(format!("is not {meant}, which was asked for"))),
        None => Ok(own),
    }
}

fn integer_in(field: &Field, least: i32, most: i32) -> yaml::Result<i32> {
    let number = i32::try_from(field.integer()?).ok().filter(|n| (least..=most).contains(n));
    number.ok_or_else(|| field.error(format!("must be from {least} to {most}")))
}

/// The scalar under `key`, unless it is absent or empty, which the API server takes alike.
fn non_empty<'a>(map: &Field<'a>, key: &str) -> yaml::Result<Option<Field<'a>>> {
    let Some(field) = map.get(key)? else { return Ok(None) };
    Ok((!field.text()?.is_empty()).then_some(field))
}

/// The text of `field`, which must be one of `choices`.
fn one_of<'a>(field: &Field<'a>, choices: &[&str]) -> yaml::Result<&'a str> {
    let text = field.text()?;
    if choices.contains(&text) {
        return Ok(text);
    }
    let (typed, all) = (quoted(text), choices.join(", "));
    Err(field.error(format!("unsupported value {typed}; use one of {all}{}", lookalike_hint(text))))
}

/// An object's kind. One that no API could have is refused, lest the object be passed over.
fn kind_name<'a>(field: &Field<'a>) -> yaml::Result<&'a str> {
    let text = field.text()?;
    if text.is_empty() || !text.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-') {
        return Err(field.error(Invalid::new("kind", text, "write a word, such as Pod")));
    }
    match miscased(text) {
        Some(meant) => Err(unknown_kind(field, text, meant)),
        None => Ok(text),
    }
}

/// The kind of definition or of exported object that `text` is but for its case.
fn miscased(text: &str) -> Option<&'static str> {
    let defined = definition::KINDS.iter().map(|it| it.0);
    let mut known = defined.chain(EXPORTED_KINDS.iter().map(|it| it.0));
    known.find(|it| *it != text && it.eq_ignore_ascii_case(text))
}

fn unknown_kind(field: &Field, text: &str, meant: &str) -> yaml::Error {
    field.error(format!("unknown kind {}; did you mean {meant:?}?", quoted(text)))
}

/// Empty for the core group, and `None` if the object has no `apiVersion`.
fn api_group<'a>(object: &Field<'a>) -> yaml::Result<Option<&'a str>> {
    Ok(object.text_of("apiVersion")?.map(|it| it.rsplit_once('/').map_or("", |(group, _)| group)))
}
