//! Stores and removes what workloads refer to: namespaces' labels, and definitions.

use std::sync::Arc;

use muster_model::text::quoted;
use muster_model::{Labels, Name};
use muster_placement::Index;
use muster_placement::definition::{Body, Definition, DefinitionKey};
use muster_proto::v1::{BindResponse, PlaceResponse};

use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Kind, Namespace};

const UNCHANGED: &str = "UNCHANGED";

fn outcome<T: PartialEq>(old: Option<&T>, new: &T) -> &'static str {
    old.map_or("CREATED", |old| if old == new { UNCHANGED } else { "CHANGED" })
}

fn response(kind: &str, namespace: Option<&Name>, name: &Name, outcome: &str) -> BindResponse {
    let namespace = namespace.map(Name::to_string).unwrap_or_default();
    let placement = PlaceResponse {
        workload: name.to_string(),
        namespace,
        kind: kind.into(),
        ..Default::default()
    };
    BindResponse { placement: Some(placement), outcome: outcome.into(), lease_expire_time: None }
}

pub fn label_namespace(name: &Name, labels: &Labels, draft: &mut Draft<'_>) -> BindResponse {
    let outcome =
        outcome(draft.state().placement.namespaces.get(name).map(|old| &old.labels), labels);
    if outcome != UNCHANGED {
        draft.put(name, Namespace { labels: labels.clone() });
    }
    response("Namespace", None, name, outcome)
}

pub fn forget_namespace(name: &Name, draft: &mut Draft<'_>) -> Result<()> {
    if !draft.state().placement.namespaces.contains_key(name) {
        return Err(Error::NotFound(format!("namespace {} not found", quoted(name))));
    }
    draft.remove(Kind::Namespace, name);
    Ok(())
}

/// As in Kubernetes, a claim stays as it is while it is in use.
pub fn check_unused(index: &Index, key: &DefinitionKey, new: Option<&Body>) -> Result<()> {
    match index.would_upset_claim(key, new) {
        true => Err(Error::Precondition(format!(
            "{key} is in use, so it cannot change or go; delete the workloads that have it first"
        ))),
        false => Ok(()),
    }
}

pub fn define(definition: &Arc<Definition>, draft: &mut Draft<'_>) -> Result<BindResponse> {
    let (index, key) = (&draft.state().placement.index, &definition.key);
    check_unused(index, key, Some(&definition.body))?;
    if let Body::Claim(_, Some(grant)) = &definition.body
        && let Some(given) = index.conflict(grant)
    {
        let device = format!("{}/{}/{}", given.driver, given.pool, given.device);
        return Err(Error::Precondition(format!(
            "{key} has {device} in its status, which another holds"
        )));
    }
    let outcome = outcome(index.definition(&key.to_string()), definition);
    if outcome != UNCHANGED {
        draft.put(&key.to_string(), definition.clone());
    }
    let mut response = response(&key.kind, key.namespace.as_ref(), &key.name, outcome);
    response.placement.iter_mut().for_each(|it| it.warnings.clone_from(&definition.warnings));
    Ok(response)
}

/// Replicas keep the devices that they got by it.
pub fn undefine(key: &DefinitionKey, draft: &mut Draft<'_>) -> Result<()> {
    if draft.state().placement.index.definition(&key.to_string()).is_none() {
        let place =
            key.namespace.as_ref().map(|it| format!(" in namespace {it}")).unwrap_or_default();
        return Err(Error::NotFound(format!(
            "no {} {} is stored{place}",
            key.kind,
            quoted(&key.name)
        )));
    }
    check_unused(&draft.state().placement.index, key, None)?;
    draft.remove(Kind::Definition, &key.to_string());
    Ok(())
}
