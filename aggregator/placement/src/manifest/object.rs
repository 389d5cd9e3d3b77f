//! Tells what an object is, and reads a workload's roles.

use std::collections::BTreeSet;

use muster_model::text::{nearest, printable, quoted};
use muster_model::yaml::{Field, Result};
use muster_model::{LabelKey, LabelValue, Labels, Name};

use super::groups::Written;
use super::selectors::{labels, namespace_name};
use super::{Context, Object, Reader, at, controllers, definitions, derived, fields, groups};
use super::{
    api_group, flag_at, kind_name, namespace_of, non_empty, revision, tolerations, topology,
    unknown_kind, volumes, with_warnings,
};
use crate::containers::Container;
use crate::pod::Identity;
use crate::template::{HASHES, Template};
use crate::{Kind, MOST_REPLICAS, Pod, Priority, Replicas, Role, Workload, WorkloadKey};

/// The API groups of Kubernetes' own workloads, past and present. Other groups reuse some of their names.
const GROUPS: [&str; 4] = ["", "apps", "batch", "extensions"];
const MOST_ROLES: usize = 64;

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
    let stated_group = api_group(object)?;
    let group = stated_group.unwrap_or_default();
    if let Some(definition) = definitions::read(object, text, context)? {
        return Ok(definition.into());
    }
    if text == "Namespace" && !group.contains('.') {
        let metadata = object.require("metadata")?;
        let name = namespace_name(&metadata.require("name")?)?;
        return Ok(Object::Namespace { name, labels: labels(&metadata, "labels")? });
    }
    let built_in = Kind::all().filter(|kind| kind.is_built_in() && !group.contains('.'));
    let kind = built_in.clone().find(|kind| kind.as_str() == text);
    let Some(kind) = kind.or_else(|| groups::kind_of(stated_group, text)) else {
        return match nearest(text, built_in.map(Kind::as_str).chain(groups::names_in(group))) {
            Some(meant) => Err(unknown_kind(&kind_field, text, meant)),
            None => Ok(other(object, text, group)),
        };
    };
    if kind.is_built_in() && !GROUPS.contains(&group) {
        return Err(object.require("apiVersion")?.error(format!("has no kind {kind}")));
    }
    workload(object, kind, false, context).map(Object::Workload)
}

fn other(object: &Field, kind: &str, group: &str) -> Object {
    let (kind, group) = (printable(kind).into_owned(), printable(group));
    let unread = groups::find_template(object).map(|template| {
        let kind = if group.is_empty() { kind.clone() } else { format!("{kind} of {group:.253}") };
        template.error(format!(
            "is a pod template, and Muster cannot tell how many pods a {kind} makes of it"
        ))
    });
    Object::Other { kind, name: name_as_typed(object), unread }
}

fn workload(object: &Field, kind: Kind, is_fragment: bool, context: Context) -> Result<Workload> {
    warned(object, |object| read_workload(object, kind, is_fragment, context))
}

/// The workload that `read` gives, with the warnings that it gave on the way.
fn warned(object: &Field, read: impl FnOnce(&Field) -> Result<Workload>) -> Result<Workload> {
    let (mut workload, warnings) = with_warnings(object, read)?;
    workload.warnings.extend(warnings);
    Ok(workload)
}

fn read_workload(
    object: &Field,
    kind: Kind,
    is_fragment: bool,
    context: Context,
) -> Result<Workload> {
    object.require("spec")?;
    fields::check(object, fields::OBJECT)?;
    let metadata =
        if is_fragment { object.get("metadata")? } else { Some(object.require("metadata")?) };
    let (key, is_named) = key(metadata.as_ref(), kind, is_fragment, context)?;
    let workload = Workload { is_named, ..Workload::new(key, Vec::new()) };
    if derived::is_derived(kind) {
        derived::start(object, workload)
    } else {
        read_roles(object, workload, context)
    }
}

/// `workload` has its key, and nothing else yet.
pub(super) fn with_roles(object: &Field, workload: Workload, context: Context) -> Result<Workload> {
    warned(object, |object| read_roles(object, workload, context))
}

fn read_roles(object: &Field, mut workload: Workload, context: Context) -> Result<Workload> {
    let kind = workload.key.kind;
    let is_fragment = kind.is_built_in() && object.get("kind")?.is_none();
    let written = match kind.is_built_in() {
        true => vec![controllers::role(object, kind)?],
        false => groups::roles(object, kind)?,
    };
    let total: u64 = written.iter().map(|it| u64::from(it.count[0]) * u64::from(it.count[1])).sum();
    if total > MOST_REPLICAS.into() || written.len() > MOST_ROLES {
        return Err(
            object.error(format!("has over {MOST_REPLICAS} pods, or over {MOST_ROLES} roles"))
        );
    }
    let (mut names, is_stored) =
        (BTreeSet::new(), kind == Kind::Pod && at(object, "metadata.uid")?.is_some());
    for role @ Written { name, template, count: [sets, size], holder } in &written {
        if !name.is_empty() && (name.parse::<LabelValue>().is_err() || !names.insert(name)) {
            return Err(
                holder.error(format!("{} is no name for a role, or is given twice", quoted(name)))
            );
        }
        let mut reader = Reader::new(false, is_stored);
        if let Some(container) = groups::autoscaler(object, kind)?.filter(|_| name == "head") {
            let amounts = reader.amounts_of(&container)?;
            reader.added =
                Some(Container { name: "autoscaler".into(), amounts, ..Container::default() });
        }
        let (pod, mut made) = reader.role_pod(object, role, &workload, context)?;
        if !is_fragment {
            let containers = template.require("spec")?.require("containers")?;
            reader.check(
                containers.items()?.len() > 0,
                &containers,
                "needs at least one container",
            )?;
            made.selector = controllers::selector(&mut reader, object, kind, &pod.identity)?;
        }
        add_priority(&template.require("spec")?, &mut workload.priority)?;
        let replicas =
            if kind == Kind::DaemonSet { Replicas::PerNode } else { Replicas::Count(sets * size) };
        workload
            .roles
            .push(Role { template: Some(made.into()), ..Role::new(name, replicas, pod.into()) });
    }
    match kind {
        Kind::VolcanoJob | Kind::VolcanoCronJob => {
            let spec =
                at(object, "spec.jobTemplate.spec")?.map_or_else(|| object.require("spec"), Ok)?;
            add_priority(&spec, &mut workload.priority)?;
        }
        Kind::RayJob if at(object, "spec.clusterSelector")?.is_some() => {
            workload.warnings.push(
                "it runs in a Ray cluster that is there already, which is not counted again".into(),
            );
        }
        _ => {}
    }
    if kind != Kind::DaemonSet {
        workload.squad = topology::squad(object, kind, &written)?;
    }
    Ok(workload)
}

impl Reader {
    fn role_pod(
        &mut self,
        object: &Field,
        role: &Written,
        workload: &Workload,
        context: Context,
    ) -> Result<(Pod, Template)> {
        let WorkloadKey { namespace, kind, name } = &workload.key;
        let mut own = match role.template.get("metadata")? {
            Some(metadata) => {
                fields::check(&metadata, fields::METADATA)?;
                labels(&metadata, "labels")?
            }
            None => Labels::new(),
        };
        let mut added = groups::labels(*kind, name, &role.name);
        // The API server adds these, and a Job's terms may count on them to keep its pods apart.
        if *kind == Kind::Job && !flag_at(object, "spec.manualSelector")? {
            added = vec![("job-name", name), ("batch.kubernetes.io/job-name", name)];
        }
        for (key, value) in added.into_iter().filter(|_| workload.is_named) {
            value
                .parse()
                .into_iter()
                .for_each(|value| _ = own.entry(LabelKey::literal(key)).or_insert(value));
        }
        let identity =
            Identity { namespace: namespace.as_str().into(), labels: own, is_terminating: false };
        let spec = role.template.require("spec")?;
        let (mut pod, mut template) =
            self.pod(&spec, identity, revision::stamps(object, *kind)?)?;
        if context.is_for_cluster || HASHES.iter().any(|key| pod.selects_by(key)) {
            template.fingerprint = revision::fingerprint(*kind, &role.template);
        }
        template.owner = controllers::owner(object)?.filter(|_| *kind == Kind::Pod);
        template.awaits_claims =
            self.is_stored && super::items_at(object, "status.resourceClaimStatuses")?.is_empty();
        let stem = format!("{kind}/{name}/{}", role.name);
        let owner = if self.is_stored {
            volumes::Owner::Pod(name)
        } else {
            volumes::Owner::Replicas(&stem)
        };
        template.volumes = self.volumes(&spec, owner)?;
        if *kind == Kind::StatefulSet {
            self.claim_templates(&object.require("spec")?, &spec, name, &mut template)?;
        }
        if let Some(terms) = spec.get("matchFeatures")? {
            (context.check_hardware)(&terms)?;
            pod.hardware = Some(terms.to_json().to_string());
        }
        if *kind == Kind::DaemonSet {
            pod.tolerations.splice(..0, tolerations::of_daemons(flag_at(&spec, "hostNetwork")?));
        }
        Ok((pod, template))
    }
}

/// A workload has the first priority that one of its roles states.
fn add_priority(spec: &Field, priority: &mut Priority) -> Result<()> {
    priority.never_preempts |= definitions::never_preempts(spec)?;
    if priority.value.is_none() && priority.class.is_none() {
        priority.value = definitions::priority_under(spec, "priority")?;
        priority.class = non_empty(spec, "priorityClassName")?.map(|it| it.parse()).transpose()?;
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
    key.namespace = namespace_of(metadata, context)?;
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
