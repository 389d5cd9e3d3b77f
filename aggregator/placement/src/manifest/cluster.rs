//! A cluster as `kubectl get ns,nodes,pods -A -o json` exports it.

use muster_model::yaml::{self, Field, Result};
use muster_model::{Derived, LabelValue, Name, Source, Sourced, Taint};

use super::selectors::labels;
use super::{Reader, kind_name, non_empty};
use crate::Index;
use crate::pod::Identity;

/// Indexes an export's namespaces, nodes and running pods. Other kinds are passed over.
pub fn read_cluster(text: &str) -> Result<Index> {
    let mut index = Index::default();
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
                "Pod" => add_pod(&mut index, &object)?,
                _ => {
                    let known = ["Namespace", "Node", "Pod"];
                    if let Some(meant) = known.iter().find(|it| it.eq_ignore_ascii_case(kind)) {
                        return Err(object.error(format!("write the kind {kind} as {meant}")));
                    }
                }
            }
        }
    }
    Ok(index)
}

/// The field at `path`, if all of the way there is present.
fn at<'a>(object: &Field<'a>, path: [&str; 2]) -> Result<Option<Field<'a>>> {
    object.get(path[0])?.map_or(Ok(None), |parent| parent.get(path[1]))
}

fn built_in<T>(value: T) -> Sourced<T> {
    Sourced { value, source: Source::BuiltIn }
}

fn add_node(index: &mut Index, object: &Field) -> Result<()> {
    let metadata = object.require("metadata")?;
    let name: Name = metadata.require("name")?.parse()?;
    let labels = labels(&metadata, "labels")?.into_iter().map(|(k, v)| (k, built_in(v)));
    let mut node = Derived { labels: labels.collect(), ..Derived::default() };
    if let Some(taints) = at(object, ["spec", "taints"])? {
        for taint in taints.items()? {
            let (key, effect) = (taint.require("key")?.parse()?, taint.require("effect")?.parse()?);
            let value = taint.get("value")?.map_or(Ok(LabelValue::default()), |v| v.parse())?;
            node.taints.push(built_in(Taint { key, value, effect }));
        }
    }
    let allocatable = at(object, ["status", "allocatable"])?;
    if let Some(amounts) = allocatable.or(at(object, ["status", "capacity"])?) {
        for (resource, amount) in amounts.entries()? {
            // No pod can request a resource whose name is not valid.
            if let Ok(resource) = resource.parse() {
                node.allocatable.insert(resource, amount.parse()?);
            }
        }
    }
    let is_cordoned = at(object, ["spec", "unschedulable"])?.map_or(Ok(false), |f| f.boolean())?;
    index.set_node(&name, &node, is_cordoned);
    Ok(())
}

fn add_pod(index: &mut Index, object: &Field) -> Result<()> {
    let (metadata, spec) = (object.require("metadata")?, object.require("spec")?);
    let phase = at(object, ["status", "phase"])?.map(|phase| phase.text()).transpose()?;
    if matches!(phase, Some("Succeeded" | "Failed")) || non_empty(&spec, "nodeName")?.is_none() {
        return Ok(());
    }
    let identity = Identity {
        namespace: metadata.text_of("namespace")?.unwrap_or("default").into(),
        labels: labels(&metadata, "labels")?,
        is_terminating: metadata.get("deletionTimestamp")?.is_some(),
    };
    let pod = Reader::new(true, true).pod(&spec, identity)?;
    index.add_pods(&pod, &pod.node_name);
    Ok(())
}
