//! Finds the pod, and the number of replicas, in Kubernetes' own kinds of workload.

use muster_model::yaml::{Field, Result};
use muster_model::{Name, Selector};

use super::groups::{Written, number, parallel_pods};
use super::selectors::labels;
use super::{Reader, fields, flag_at, items_at, text_at};
use crate::Kind;
use crate::pod::{Identity, equals};

/// A DaemonSet's count is 0, since the fleet decides it.
pub(super) fn role<'a>(object: &Field<'a>, kind: Kind) -> Result<Written<'a>> {
    let (template, count) = match kind {
        Kind::Pod => (object.clone(), 1),
        _ => controller(&object.require("spec")?, kind)?,
    };
    Ok(Written { name: String::new(), template, count: [1, count], holder: object.clone() })
}

/// The pod template in a controller's spec, and how many run at once.
fn controller<'a>(spec: &Field<'a>, kind: Kind) -> Result<(Field<'a>, u32)> {
    let known = match kind {
        Kind::CronJob => fields::CRON_JOB,
        Kind::DaemonSet => fields::DAEMON_SET,
        Kind::Deployment => fields::DEPLOYMENT,
        Kind::Job => fields::JOB,
        Kind::StatefulSet => fields::STATEFUL_SET,
        _ => fields::REPLICA_SET,
    };
    fields::check(spec, known)?;
    let template = spec.require(if kind == Kind::CronJob { "jobTemplate" } else { "template" })?;
    fields::check(&template, "metadata spec")?;
    let count = match kind {
        Kind::CronJob => return controller(&template.require("spec")?, Kind::Job),
        Kind::DaemonSet => 0,
        Kind::Job => parallel_pods(spec)?,
        _ => number(spec, "replicas", 1)?,
    };
    Ok((template, count))
}

/// A controller must select its own pods. Gives the selector if the scheduler spreads those.
pub(super) fn selector(
    reader: &mut Reader,
    object: &Field,
    kind: Kind,
    pod: &Identity,
) -> Result<Option<Selector>> {
    use Kind::{DaemonSet, Deployment, ReplicaSet, ReplicationController, StatefulSet};
    let spec = object.require("spec")?;
    if kind == ReplicationController {
        let stated = Some(labels(&spec, "selector")?).filter(|it| !it.is_empty());
        return Ok(Some(of_pairs(stated.unwrap_or_else(|| pod.labels.clone()))));
    }
    // Before `apps/v1` the selector was optional.
    let is_checked = object.text_of("apiVersion")? == Some("apps/v1")
        && matches!(kind, DaemonSet | Deployment | ReplicaSet | StatefulSet);
    if !is_checked {
        return Ok(None);
    }
    let field = spec.require("selector")?;
    let selector = reader.label_selector(&field)?;
    reader.check(!selector.0.is_empty(), &field, "must not be empty")?;
    reader.check(pod.matches(Some(&selector)), &field, "does not match the template's labels")?;
    Ok((kind != DaemonSet).then_some(selector))
}

pub(super) fn of_pairs(labels: muster_model::Labels) -> Selector {
    Selector(labels.into_iter().map(|(key, value)| equals(key, value)).collect())
}

/// The workload that controls an object.
pub(super) fn owner(object: &Field) -> Result<Option<(Kind, Name)>> {
    for owner in items_at(object, "metadata.ownerReferences")? {
        if flag_at(&owner, "controller")? {
            return Ok(text_at(&owner, "kind")?
                .parse()
                .ok()
                .zip(text_at(&owner, "name")?.parse().ok()));
        }
    }
    Ok(None)
}
