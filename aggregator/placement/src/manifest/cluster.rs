//! A cluster as `kubectl get ns,nodes,pods -A -o json` exports it.

use muster_model::yaml::{self, Field, Result};
use muster_model::{Derived, LabelValue, Name, Source, Sourced, Taint};

use super::selectors::labels;
use super::{Context, Reader, at, definitions, integer_in, kind_name, non_empty};
use crate::definition::{Body, PRIORITY_CLASS};
use crate::pod::Identity;
use crate::{Bound, Index, Kind, Tenancy, Tenants, WorkloadKey};

/// The running pods, each with the digits of its start time.
#[derive(Debug, Default)]
pub(crate) struct Export(Vec<(WorkloadKey, Bound, i64)>);

impl Tenants for Export {
    fn tenancies(&self) -> Box<dyn Iterator<Item = Tenancy<'_>> + '_> {
        Box::new(self.0.iter().map(|(key, bound, started)| Tenancy {
            key,
            bound,
            started: *started,
        }))
    }
}

/// Indexes an export's namespaces, nodes, running pods and definitions. Other kinds are passed over.
pub fn read_cluster(text: &str) -> Result<Index> {
    let (mut index, mut export, mut classes) = (Index::default(), Export::default(), Vec::new());
    let context = Context { namespace: None, check_hardware: |_| Ok(()) };
    let documents = yaml::parse(text)?;
    if documents.is_empty() {
        let message = "the export is empty; make it with `kubectl get ns,nodes,pods -A -o json`";
        return Err(yaml::Error::of_file(message));
    }
    for document in documents {
        let root = document.root();
        // The API server's own lists, such as a NodeList, leave the kind off their items.
        let listed = root.text_of("kind").ok().flatten().and_then(|kind| kind.strip_suffix("List"));
        for object in root.objects()? {
            let kind = match (object.text_of("kind")?, listed) {
                (None, Some(kind)) if !kind.is_empty() => kind,
                _ => kind_name(&object.require("kind")?)?,
            };
            match kind {
                "Namespace" => {
                    let metadata = object.require("metadata")?;
                    let name = metadata.require("name")?.parse()?;
                    index.set_namespace(&name, Some(&labels(&metadata, "labels")?));
                }
                "Node" => add_node(&mut index, &object)?,
                "Pod" => {
                    if let Some(pod) = running_pod(&object)? {
                        let spec = object.require("spec")?;
                        let class =
                            spec.text_of("priorityClassName")?.filter(|_| pod.1.priority == 0);
                        classes.extend(class.map(|class| (export.0.len(), class.to_owned())));
                        export.0.push(pod);
                    }
                }
                _ => {
                    if let Some(definition) = definitions::read(&object, kind, context)? {
                        index.define(&definition.key.to_string().into(), Some(definition.into()));
                    }
                    let known = ["Namespace", "Node", "Pod"];
                    if let Some(meant) = known.iter().find(|it| it.eq_ignore_ascii_case(kind)) {
                        return Err(object.error(format!("write the kind {kind} as {meant}")));
                    }
                }
            }
        }
    }
    for (pod, class) in classes {
        if let Some(Body::Priority { value, .. }) =
            index.body(format_args!("{PRIORITY_CLASS}/{class}"))
        {
            export.0[pod].1.priority = *value;
        }
    }
    export.0.iter().for_each(|(_, bound, _)| index.add_replicas(bound, 0..1));
    index.export = Some(export.into());
    Ok(index)
}

fn built_in<T>(value: T) -> Sourced<T> {
    Sourced { value, source: Source::BuiltIn }
}

fn add_node(index: &mut Index, object: &Field) -> Result<()> {
    let metadata = object.require("metadata")?;
    let name: Name = metadata.require("name")?.parse()?;
    let labels = labels(&metadata, "labels")?.into_iter().map(|(k, v)| (k, built_in(v)));
    let mut node = Derived { labels: labels.collect(), ..Derived::default() };
    if let Some(taints) = at(object, "spec.taints")? {
        for taint in taints.items()? {
            let (key, effect) = (taint.require("key")?.parse()?, taint.require("effect")?.parse()?);
            let value = taint.get("value")?.map_or(Ok(LabelValue::default()), |v| v.parse())?;
            node.taints.push(built_in(Taint { key, value, effect }));
        }
    }
    let allocatable = at(object, "status.allocatable")?;
    if let Some(amounts) = allocatable.or(at(object, "status.capacity")?) {
        for (resource, amount) in amounts.entries()? {
            // No pod can request a resource whose name is not valid.
            if let Ok(resource) = resource.parse() {
                node.allocatable.insert(resource, amount.parse()?);
            }
        }
    }
    let is_cordoned = at(object, "spec.unschedulable")?.map_or(Ok(false), |f| f.boolean())?;
    index.set_node(&name, &node, is_cordoned);
    Ok(())
}

fn running_pod(object: &Field) -> Result<Option<(WorkloadKey, Bound, i64)>> {
    let (metadata, spec) = (object.require("metadata")?, object.require("spec")?);
    let phase = at(object, "status.phase")?.map(|phase| phase.text()).transpose()?;
    let node =
        non_empty(&spec, "nodeName")?.filter(|_| !matches!(phase, Some("Succeeded" | "Failed")));
    let Some(node) = node else { return Ok(None) };
    let identity = Identity {
        namespace: metadata.text_of("namespace")?.unwrap_or("default").into(),
        labels: labels(&metadata, "labels")?,
        is_terminating: metadata.get("deletionTimestamp")?.is_some(),
    };
    let name = |text: Option<&str>| {
        text.and_then(|it| it.parse().ok()).unwrap_or(Name::literal("unnamed"))
    };
    let key = WorkloadKey {
        namespace: name(Some(&identity.namespace)),
        kind: Kind::Pod,
        name: name(metadata.text_of("name")?),
    };
    let priority = spec.get("priority")?.map_or(Ok(0), |it| integer_in(&it, i32::MIN, i32::MAX))?;
    let started = at(object, "status.startTime")?.map_or(Ok(""), |time| time.text())?;
    let started = String::from_iter(started.chars().filter(char::is_ascii_digit).take(14)).parse();
    let bound =
        Bound::of_pod(Reader::new(true, true).pod(&spec, identity)?, node.parse()?, priority);
    Ok(Some((key, bound, started.unwrap_or(i64::MAX))))
}
