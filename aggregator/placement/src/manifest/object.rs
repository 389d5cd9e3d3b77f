//! Finds the pod, and the number of replicas, in each kind of workload.

use std::sync::Arc;

use muster_model::text::{nearest, printable, quoted};
use muster_model::yaml::{Field, Result};
use muster_model::{LabelKey, LabelValue, Labels, Name};

use super::selectors::{labels, namespace_name};
use super::{Context, Object, Reader, fields, integer_in, kind_name, non_empty, tolerations};
use crate::pod::Identity;
use crate::{Kind, MOST_REPLICAS, Replicas, Workload, WorkloadKey};

/// The API groups of the workload kinds, past and present. Other groups reuse some of their names.
const GROUPS: [&str; 4] = ["", "apps", "batch", "extensions"];

/// Reads one object, which is not a List.
pub fn read_object(object: &Field, context: Context) -> Object {
    classify(object, context)
        .unwrap_or_else(|error| Object::Refused { name: name_as_typed(object), error })
}

fn name_as_typed(object: &Field) -> String {
    let name = || object.get("metadata").ok()??.text_of("name").ok()?;
    printable(name().unwrap_or_default()).chars().take(253).collect()
}

fn classify(object: &Field, context: Context) -> Result<Object> {
    let Some(kind_field) = object.get("kind")? else {
        // A fragment, as documentation shows them.
        let spec = object.entry("spec")?.map(|_| object.require("spec")).transpose()?;
        let spec =
            spec.ok_or_else(|| object.error("has no kind, and no spec to read as a Pod's"))?;
        let kind = if spec.entry("template")?.is_some() { Kind::Deployment } else { Kind::Pod };
        return workload(object, kind, true, context).map(Object::Workload);
    };
    let text = kind_name(&kind_field)?;
    let version = object.text_of("apiVersion")?.unwrap_or_default();
    let group = version.rsplit_once('/').map_or("", |(group, _)| group);
    let other = || Object::Other { kind: printable(text).into(), name: name_as_typed(object) };
    if group.contains('.') {
        return Ok(other());
    }
    if text == "Namespace" {
        let metadata = object.require("metadata")?;
        let name = namespace_name(&metadata.require("name")?)?;
        return Ok(Object::Namespace { name, labels: labels(&metadata, "labels")? });
    }
    let Some((kind, ..)) = Kind::ALL.into_iter().find(|(_, name, _)| *name == text) else {
        return match nearest(text, Kind::ALL.map(|(_, name, _)| name)) {
            Some(meant) => {
                let why = format!("unknown kind {}; did you mean {meant:?}?", quoted(text));
                Err(kind_field.error(why))
            }
            None => Ok(other()),
        };
    };
    if !GROUPS.contains(&group) {
        return Err(object.require("apiVersion")?.error(format!("has no kind {kind}")));
    }
    workload(object, kind, false, context).map(Object::Workload)
}

fn workload(object: &Field, kind: Kind, is_fragment: bool, context: Context) -> Result<Workload> {
    let spec = object.require("spec")?;
    fields::check(object, fields::OBJECT)?;
    let metadata =
        if is_fragment { object.get("metadata")? } else { Some(object.require("metadata")?) };
    let (key, is_named) = key(metadata.as_ref(), kind, is_fragment, context)?;
    let has_uid = metadata.map(|m| m.get("uid")).transpose()?.flatten().is_some();
    let mut reader = Reader::new(false, kind == Kind::Pod && has_uid);

    let (template, replicas) = match kind {
        Kind::Pod => (object.clone(), Replicas::Count(1)),
        _ => controller(&spec, kind)?,
    };
    let mut pod_labels = match template.get("metadata")? {
        Some(metadata) => {
            fields::check(&metadata, fields::METADATA)?;
            labels(&metadata, "labels")?
        }
        None => Labels::new(),
    };
    if kind == Kind::Job && is_named {
        label_with_job_name(&spec, &key.name, &mut pod_labels)?;
    }
    let namespace = key.namespace.as_str().into();
    let identity = Identity { namespace, labels: pod_labels, is_terminating: false };
    let pod_spec = template.require("spec")?;
    let mut pod = reader.pod(&pod_spec, identity)?;
    if let Some(terms) = pod_spec.get("matchFeatures")? {
        (context.check_hardware)(&terms)?;
        pod.hardware = Some(terms.to_json().to_string());
    }
    if !is_fragment {
        let containers = pod_spec.require("containers")?;
        reader.check(containers.items()?.len() > 0, &containers, "needs at least one container")?;
        check_selector(&mut reader, object, kind, &pod.identity)?;
    }
    if kind == Kind::DaemonSet {
        let host_network = pod_spec.get("hostNetwork")?.map(|f| f.boolean()).transpose()?;
        pod.tolerations.splice(..0, tolerations::of_daemons(host_network == Some(true)));
    }
    if let Some(claims) = spec.items_of("volumeClaimTemplates")?.first() {
        reader.warn(claims, "volume claims are not modelled, and may rule out some nodes");
    }
    Ok(Workload { key, is_named, replicas, pod: Arc::new(pod), warnings: reader.warnings })
}

/// The API server adds these labels, and a Job's terms may count on them to keep its pods apart.
fn label_with_job_name(spec: &Field, name: &Name, labels: &mut Labels) -> Result<()> {
    let is_manual = spec.get("manualSelector")?.map_or(Ok(false), |flag| flag.boolean())?;
    if !is_manual && let Ok(name) = name.parse::<LabelValue>() {
        for key in ["job-name", "batch.kubernetes.io/job-name"] {
            labels.entry(LabelKey::literal(key)).or_insert_with(|| name.clone());
        }
    }
    Ok(())
}

/// The key, and whether its name is the object's own.
fn key(
    metadata: Option<&Field>,
    kind: Kind,
    is_fragment: bool,
    context: Context,
) -> Result<(WorkloadKey, bool)> {
    let namespace = context.namespace.cloned().unwrap_or_else(|| Name::literal("default"));
    let mut key = WorkloadKey { namespace, kind, name: Name::literal("unnamed") };
    let Some(metadata) = metadata else { return Ok((key, false)) };
    if kind != Kind::Pod {
        fields::check(metadata, fields::METADATA)?;
        labels(metadata, "labels")?;
    }
    if let Some(namespace) = non_empty(metadata, "namespace")? {
        key.namespace = namespace_name(&namespace)?;
        if let Some(meant) = context.namespace.filter(|meant| **meant != key.namespace) {
            return Err(namespace.error(format!("is not {meant}, which was asked for")));
        }
    }
    let name = non_empty(metadata, "name")?;
    match (&name, non_empty(metadata, "generateName")?) {
        (Some(name), _) => key.name = name.parse()?,
        (None, Some(prefix)) => {
            let stem = prefix.text()?.trim_end_matches('-');
            key.name = stem.parse().map_err(|error| prefix.error(error))?;
        }
        (None, None) if is_fragment => {}
        (None, None) => key.name = metadata.require("name")?.parse()?,
    }
    Ok((key, name.is_some()))
}

/// The pod template in a controller's spec, and how many run at once.
fn controller<'a>(spec: &Field<'a>, kind: Kind) -> Result<(Field<'a>, Replicas)> {
    let count = |key: &str, most: u32| -> Result<Option<u32>> {
        spec.get(key)?.map(|field| Ok(integer_in(&field, 0, most as i32)? as u32)).transpose()
    };
    let known = match kind {
        Kind::CronJob => fields::CRON_JOB,
        Kind::DaemonSet => fields::DAEMON_SET,
        Kind::Deployment => fields::DEPLOYMENT,
        Kind::Job => fields::JOB,
        Kind::StatefulSet => fields::STATEFUL_SET,
        Kind::Pod | Kind::ReplicaSet | Kind::ReplicationController => fields::REPLICA_SET,
    };
    fields::check(spec, known)?;
    let template = spec.require(if kind == Kind::CronJob { "jobTemplate" } else { "template" })?;
    fields::check(&template, "metadata spec")?;
    let replicas = match kind {
        Kind::CronJob => return controller(&template.require("spec")?, Kind::Job),
        Kind::DaemonSet => Replicas::PerNode,
        Kind::Job => {
            let completions = count("completions", i32::MAX as u32)?.unwrap_or(u32::MAX);
            Replicas::Count(count("parallelism", MOST_REPLICAS)?.unwrap_or(1).min(completions))
        }
        _ => Replicas::Count(count("replicas", MOST_REPLICAS)?.unwrap_or(1)),
    };
    Ok((template, replicas))
}

/// A controller must select its own pods. Before `apps/v1` the selector was optional.
fn check_selector(reader: &mut Reader, object: &Field, kind: Kind, pod: &Identity) -> Result<()> {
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
