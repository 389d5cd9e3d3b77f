//! The kinds whose pods are not written out, but follow from the object and from another that it names.

use muster_model::yaml::{self, Field};
use serde_json::{Value, json};

use super::{Context, fields, machine, object, train_job};
use crate::definition::{Body, DefinitionKey};
use crate::{Index, Kind, Pod, Replicas, Role, Workload};

pub(super) fn is_derived(kind: Kind) -> bool {
    kind >= Kind::TrainJob
}

/// The definition that it needs, if any.
fn reference(workload: &Workload, object: &Value) -> Option<Result<DefinitionKey, String>> {
    let (kind, name) = match workload.key.kind {
        Kind::TrainJob => train_job::runtime_of(&object["spec"]),
        kind => machine::instance_type_of(kind, object)?,
    };
    match name.parse() {
        Ok(name) => DefinitionKey::new(kind, &workload.key.namespace, name).map(Ok),
        Err(why) => Some(Err(format!("it must name a {kind}: {why}"))),
    }
}

/// `workload` has its key. It is left unfinished if it needs a definition.
pub(super) fn start(field: &Field, mut workload: Workload) -> yaml::Result<Workload> {
    let spec = field.require("spec")?;
    fields::check_spelling(&spec)?;
    if let Some(trainer) = spec.get("trainer")? {
        fields::check_spelling(&trainer)?;
        let claims = trainer.get("resourceClaimsPerNode")?;
        workload.warnings.extend(claims.map(|_| {
            "spec.trainer.resourceClaimsPerNode is not modelled, and may rule out some nodes".into()
        }));
    }
    let object = field.to_json();
    let started = match reference(&workload, &object) {
        None => build(&workload, &object, &Value::Null),
        Some(key) => {
            key.map(|_| Workload { unfinished: Some(object.to_string().into()), ..workload })
        }
    };
    started.map_err(|why| field.error(why))
}

pub(crate) fn finish(workload: &Workload, index: &Index) -> Result<Workload, String> {
    let parse = |json: &str| serde_json::from_str::<Value>(json).unwrap_or_default();
    let object = parse(workload.unfinished.as_deref().unwrap_or_default());
    let Some(key) = reference(workload, &object).transpose()? else {
        return build(workload, &object, &Value::Null);
    };
    match index.body(format_args!("{key}")) {
        Some(Body::Document(spec)) => {
            build(workload, &object, &parse(spec)).map_err(|why| format!("with {key}: {why}"))
        }
        _ => Ok(Workload {
            roles: Role::only(Pod::default(), Replicas::Count(1)),
            unfinished: None,
            blocker: Some(
                format!(
                    "could not find {} \"{}\"; apply it, or give its file too",
                    key.kind, key.name
                )
                .into(),
            ),
            ..workload.clone()
        }),
    }
}

fn build(workload: &Workload, object: &Value, definition: &Value) -> Result<Workload, String> {
    let (spec, metadata) = match workload.key.kind {
        Kind::TrainJob => {
            (train_job::job_set(&object["spec"], definition)?, &definition["template"]["metadata"])
        }
        kind => (machine::as_pods(kind, object, definition)?, &Value::Null),
    };
    let context = Context {
        namespace: None,
        is_for_cluster: true,
        check_hardware: |terms| Err(terms.error("is not supported in this kind")),
    };
    let read = || {
        let documents = yaml::parse(&json!({"metadata": metadata, "spec": spec}).to_string())?;
        let start = Workload { unfinished: None, ..workload.clone() };
        documents.iter().try_fold(start, |it, made| object::with_roles(&made.root(), it, context))
    };
    // Its lines are not the caller's.
    read().map_err(|error| format!("{}: {}", error.field, error.message))
}
