//! Reads a pod that a cluster already has, with what its status adds to its spec.

use muster_model::yaml::{Field, Result};
use muster_model::{Labels, Name};

use super::resources::any_amounts;
use super::selectors::labels;
use super::volumes::Owner;
use super::{Reader, at, items_at, text_at};
use crate::admission::Charge;
use crate::containers::{Containers, Stage, raise};
use crate::pod::Identity;
use crate::storage::Volume;
use crate::{Kind, Pod, WorkloadKey};

pub(super) struct Running {
    pub key: WorkloadKey,
    pub pod: Pod,
    pub volumes: Vec<Volume>,
    /// Where it is, or else is nominated to go.
    pub node: Option<Name>,
    pub is_bound: bool,
    pub priority: Option<i32>,
    pub priority_class: Option<Name>,
    /// The digits of its start time.
    pub started: i64,
}

/// `None` if it has ended.
pub(super) fn read(object: &Field) -> Result<Option<(Running, Charge)>> {
    let (metadata, spec) = (object.require("metadata")?, object.require("spec")?);
    if matches!(text_at(object, "status.phase")?, "Succeeded" | "Failed") {
        return Ok(None);
    }
    let identity = Identity {
        namespace: metadata.text_of("namespace")?.unwrap_or("default").into(),
        labels: labels(&metadata, "labels")?,
        is_terminating: metadata.get("deletionTimestamp")?.is_some(),
    };
    let name = |text: &str| text.parse().unwrap_or(Name::literal("unnamed"));
    let key = WorkloadKey {
        namespace: name(&identity.namespace),
        kind: Kind::Pod,
        name: name(text_at(&metadata, "name")?),
    };
    let named = |path| {
        at(object, path)?.filter(|it| it.text() != Ok("")).map(|it| it.parse::<Name>()).transpose()
    };
    let (node, priority_class) = (named("spec.nodeName")?, named("spec.priorityClassName")?);

    let mut reader = Reader::new(true, true);
    let (mut pod, mut template) = reader.pod(&spec, identity, Labels::new())?;
    follow_resize(object, &mut template.containers)?;
    pod.requests = template.containers.requests(true);
    let charge =
        Charge::of_pod(&pod, &template.containers, template.has_deadline, priority_class.clone());
    let started = text_at(object, "status.startTime")?.chars().filter(char::is_ascii_digit);
    let running = Running {
        volumes: reader.volumes(&spec, Owner::Pod(&key.name))?,
        is_bound: node.is_some(),
        node: node.or(named("status.nominatedNodeName")?),
        priority: super::definitions::priority_under(&spec, "priority")?,
        started: String::from_iter(started.take(14)).parse().unwrap_or(i64::MAX),
        key,
        pod,
        priority_class,
    };
    Ok(Some((running, charge)))
}

/// While a container is resized, it counts for the most that it has or wants. What its node has
/// refused for good does not count.
fn follow_resize(pod: &Field, containers: &mut Containers) -> Result<()> {
    let conditions = items_at(pod, "status.conditions")?;
    let pending = conditions.iter().find(|it| text_at(it, "type") == Ok("PodResizePending"));
    let is_refused = match pending {
        Some(condition) => text_at(condition, "reason")? == "Infeasible",
        None => text_at(pod, "status.resize")? == "Infeasible",
    };
    for status in
        [items_at(pod, "status.containerStatuses")?, items_at(pod, "status.initContainerStatuses")?]
            .concat()
    {
        let name = text_at(&status, "name")?;
        let container =
            containers.list.iter_mut().find(|it| it.name == name && it.stage != Stage::Init);
        let (Some(container), Some(actual)) = (container, status.get("resources")?) else {
            continue;
        };
        if is_refused {
            container.amounts = Default::default();
        }
        raise(&mut container.amounts.requests, &any_amounts(actual.get("requests")?)?);
        raise(&mut container.amounts.requests, &any_amounts(status.get("allocatedResources")?)?);
        raise(&mut container.amounts.limits, &any_amounts(actual.get("limits")?)?);
    }
    Ok(())
}
