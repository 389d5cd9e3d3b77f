//! Reads the workloads of a request, in whichever form they come.

use std::sync::Arc;

use muster_model::{Name, yaml};
use muster_placement::definition::Definition;
use muster_placement::manifest::{self, Context, Object};
use muster_placement::{Pack, Question, Workload};
use muster_proto::{Struct, v1};
use serde::Serialize;
use serde_json::Value;

use super::manifest_context;
use crate::error::{Error, Result};

const MOST_SKIPPED_NAMED: usize = 100;

#[derive(Default)]
pub struct Source<'a> {
    pub manifest: &'a str,
    pub object: Option<&'a Struct>,
    pub question: Option<&'a v1::Question>,
    pub match_features: &'a [Struct],
    pub namespace: &'a str,
    /// The key that is preferred, and the one that is required.
    pub pack_by: [&'a str; 2],
    /// As in [`Context`].
    pub is_for_cluster: bool,
}

macro_rules! source_from {
    ($($request:ty),*) => {$(
        impl<'a> From<&'a $request> for Source<'a> {
            fn from(request: &'a $request) -> Self {
                Self {
                    manifest: &request.manifest,
                    object: request.object.as_ref(),
                    question: request.question.as_ref(),
                    match_features: &request.match_features,
                    namespace: &request.namespace,
                    pack_by: [&request.prefer_pack_by, &request.pack_by],
                    is_for_cluster: false,
                }
            }
        }
    )*};
}
source_from!(v1::PlaceRequest, v1::BindRequest);

impl Source<'_> {
    /// The objects that bear on placement, and the names of the rest.
    pub fn objects(&self) -> Result<(Vec<Object>, Vec<String>)> {
        let namespace = optional_name("namespace", self.namespace)?;
        let context =
            Context { is_for_cluster: self.is_for_cluster, ..manifest_context(namespace.as_ref()) };
        let read = |text: &str| manifest::read(text, context).map_err(|error| self.refusal(&error));
        let mut objects = match (self.manifest, self.object, self.question) {
            ("", Some(object), None) => read(&to_json("object", object)?)?,
            ("", None, Some(question)) => {
                vec![Object::Workload(asked(question, namespace.clone())?)]
            }
            (text, None, None) if !text.is_empty() => read(text)?,
            _ => {
                return Err(Error::invalid(
                    "manifest",
                    "give one of manifest, object and question",
                ));
            }
        };
        let (mut skipped, packs) = (Vec::new(), self.packs()?);
        for object in &mut objects {
            match object {
                Object::Other { name, unread: Some(error), .. } => {
                    *object = Object::Refused { name: name.clone(), error: error.clone() };
                }
                Object::Workload(workload) => workload.packs.clone_from(&packs),
                _ => {}
            }
        }
        objects.retain(|object| {
            let Object::Other { kind, name, .. } = object else { return true };
            if skipped.len() < MOST_SKIPPED_NAMED {
                skipped.push(format!("{kind:.63}/{name}"));
            }
            false
        });
        if !self.match_features.is_empty() {
            let terms = to_json("match_features", &self.match_features)?;
            objects.iter_mut().try_for_each(|object| require_hardware(object, &terms))?;
        }
        Ok((objects, skipped))
    }

    fn packs(&self) -> Result<Vec<Pack>> {
        let given = ["prefer_pack_by", "pack_by"]
            .into_iter()
            .zip(self.pack_by)
            .filter(|it| !it.1.is_empty());
        let read = |(field, key): (&str, &str)| {
            Ok(Pack::by(key.parse().map_err(|why| Error::invalid(field, why))?, field == "pack_by"))
        };
        given.map(read).collect()
    }

    /// The one workload, for calls that take no more, and the definitions beside it.
    pub fn workload(&self) -> Result<(Workload, Vec<Arc<Definition>>)> {
        let (objects, mut skipped) = self.objects()?;
        let (mut workloads, mut definitions) = (Vec::new(), Vec::new());
        for object in objects {
            match object {
                Object::Workload(workload) => workloads.push(workload),
                Object::Namespace { name, .. } => skipped.push(format!("Namespace/{name}")),
                Object::Definition(definition) => definitions.push(definition),
                Object::Refused { error, .. } => return Err(self.refusal(&error)),
                Object::Other { .. } => {}
            }
        }
        let [mut workload] = <[_; 1]>::try_from(workloads).map_err(|all| match all.len() {
            0 => Error::invalid("manifest", "this holds no Pod, Deployment or other workload"),
            many => Error::invalid(
                "manifest",
                format!("this holds {many} workloads; use the Batch call"),
            ),
        })?;
        let notes = skipped.iter().take(MOST_SKIPPED_NAMED).map(|name| format!("skipped {name}"));
        workload.warnings.extend(notes);
        Ok((workload, definitions))
    }

    pub fn refusal(&self, error: &yaml::Error) -> Error {
        match self.object {
            // Its lines are not the caller's.
            Some(_) => Error::invalid("object", format!("{}: {}", error.field, error.message)),
            None => Error::invalid("manifest", error.in_file("manifest")),
        }
    }
}

pub fn optional_name(field: &str, text: &str) -> Result<Option<Name>> {
    (!text.is_empty()).then(|| text.parse()).transpose().map_err(|why| Error::invalid(field, why))
}

fn asked(question: &v1::Question, namespace: Option<Name>) -> Result<Workload> {
    let v1::Question { selector, requests, replicas, spread_by, tolerate, name, nic_per_gpu } =
        question.clone();
    let name = Some(name).filter(|name| !name.is_empty());
    let requests = requests.into_iter().collect();
    Question { name, selector, requests, replicas, spread_by, tolerate, nic_per_gpu }
        .into_workload(namespace.unwrap_or_else(|| Name::literal("default")))
        .map_err(|why| Error::invalid("question", why))
}

fn require_hardware(object: &mut Object, terms: &str) -> Result<()> {
    /// Every workload of the request gets a copy.
    const LONGEST: usize = 16 * 1024;
    let Object::Workload(workload) = object else { return Ok(()) };
    if terms.len() > LONGEST {
        return Err(Error::invalid("match_features", format!("it is longer than {LONGEST} bytes")));
    }
    if super::hardware::Needs::are_any_in(workload) {
        let message = format!("{} has matchFeatures of its own", workload.key);
        return Err(Error::invalid("match_features", message));
    } else if workload.unfinished.is_some() {
        return Err(Error::invalid(
            "match_features",
            format!("{} has no pod of its own to add them to", workload.key),
        ));
    }
    workload
        .roles
        .iter_mut()
        .for_each(|role| Arc::make_mut(&mut role.pod).set_hardware(terms.into()));
    Ok(())
}

fn to_json(field: &str, message: &impl Serialize) -> Result<String> {
    let mut value = serde_json::to_value(message).map_err(|why| Error::invalid(field, why))?;
    spell_integers(&mut value);
    Ok(value.to_string())
}

/// A `Struct` knows only floats, and `replicas: 3.0` is no integer.
fn spell_integers(value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(spell_integers),
        Value::Object(fields) => fields.values_mut().for_each(spell_integers),
        Value::Number(number) => {
            if let Some(whole) = number.as_f64().filter(|n| n.fract() == 0.0 && n.abs() < 9e18) {
                *value = (whole as i64).into();
            }
        }
        _ => {}
    }
}
