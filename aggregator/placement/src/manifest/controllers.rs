//! Finds the pod, and the number of replicas, in Kubernetes' own kinds of workload.

use muster_model::yaml::{Field, Result};

use super::groups::{Written, number};
use super::{Reader, fields, integer_in};
use crate::Kind;
use crate::pod::Identity;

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
        Kind::Job => {
            let completions =
                spec.get("completions")?.map_or(Ok(i32::MAX), |it| integer_in(&it, 0, i32::MAX))?;
            number(spec, "parallelism", 1)?.min(completions as u32)
        }
        _ => number(spec, "replicas", 1)?,
    };
    Ok((template, count))
}

/// A controller must select its own pods. Before `apps/v1` the selector was optional.
pub(super) fn check_selector(
    reader: &mut Reader,
    object: &Field,
    kind: Kind,
    pod: &Identity,
) -> Result<()> {
    use Kind::{DaemonSet, Deployment, ReplicaSet, StatefulSet};
    let spec = object.require("spec")?;
    let is_checked = object.text_of("apiVersion")? == Some("apps/v1")
        && matches!(kind, DaemonSet | Deployment | ReplicaSet | StatefulSet);
    if !is_checked {
        return Ok(());
    }
    let field = spec.require("selector")?;
    let selector = reader.label_selector(&field)?;
    reader.check(!selector.0.is_empty(), &field, "must not be empty")?;
    reader.check(pod.matches(Some(&selector)), &field, "does not match the template's labels")
}
