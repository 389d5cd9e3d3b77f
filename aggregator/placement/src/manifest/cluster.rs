//! A cluster as `kubectl get -A -o json` exports it.

use std::collections::BTreeMap;

use muster_model::yaml::{self, Field, Notes, Result};
use muster_model::{ArcStr, Derived, LabelValue, Name, Source, Sourced, Taint};

use super::resources::any_amounts;
use super::running::{self, Running};
use super::selectors::labels;
use super::{Context, Reader, annotation, at, controllers, definitions, kind_name, namespace_of};
use super::{api_group, flag_at, miscased, policies, provisioning, revision, text_at};
use crate::admission::quota::{self, Charge, Traits, Usage};
use crate::definition::{Body, PRIORITY_CLASS};
use crate::export::Export;
use crate::template::{NUMBERING, REVISION_HASH, TEMPLATE_HASH};
use crate::{Bound, EXPORTED_KINDS, Index, Kind, WorkloadKey};

const MOST_SLICE_WARNINGS: usize = 3;

/// Whether an object of this kind in a manifest bears on an answer only about a cluster.
pub fn is_of_a_cluster(kind: &str) -> bool {
    ["Namespace", "ResourceQuota", "Service", "StorageClass", "CSIDriver"].contains(&kind)
}

pub fn read_cluster(text: &str) -> Result<Index> {
    let mut reader = ClusterReader::default();
    reader.read(text, None)?;
    Ok(reader.finish())
}

/// Indexes those of an export's objects that are of [`EXPORTED_KINDS`], or are definitions.
#[derive(Default)]
pub struct ClusterReader {
    index: Index,
    export: Export,
    pods: Vec<Running>,
    /// What each namespace's objects count for, for the quotas that have no status.
    usage: BTreeMap<(ArcStr, Option<Traits>), Usage>,
    /// Each VolumeAttachment's node, driver and volume.
    attachments: Vec<(Name, ArcStr, String)>,
}

impl ClusterReader {
    /// An object with no namespace of its own is in `namespace`, or else in the default one.
    pub fn read(&mut self, text: &str, namespace: Option<&Name>) -> Result<()> {
        let documents = yaml::parse(text)?;
        if documents.is_empty() {
            let message =
                "the export is empty; make it with `kubectl get ns,nodes,pods -A -o json`";
            return Err(yaml::Error::of_file(message));
        }
        let notes = Notes { allows_unknown_fields: true, ..Notes::default() };
        let context = Context { namespace, is_for_cluster: true, check_hardware: |_| Ok(()) };
        for document in &documents {
            let root = document.root().noting(&notes);
            // The API server's own lists, such as a NodeList, leave the kind off their items.
            let listed =
                root.text_of("kind").ok().flatten().and_then(|kind| kind.strip_suffix("List"));
            listed.into_iter().for_each(|kind| self.note_kind(kind));
            for object in root.objects()? {
                let kind = match (object.text_of("kind")?, listed) {
                    (None, Some(kind)) if !kind.is_empty() && miscased(kind).is_none() => kind,
                    _ => kind_name(&object.require("kind")?)?,
                };
                self.add(kind, &object, context)?;
            }
        }
        Ok(())
    }

    fn note_kind(&mut self, kind: &str) {
        self.export.kinds.extend(EXPORTED_KINDS.iter().map(|it| it.0).find(|it| *it == kind));
    }

    fn add(&mut self, kind: &str, object: &Field, context: Context) -> Result<()> {
        let exported = EXPORTED_KINDS.iter().find(|it| it.0 == kind);
        let group = api_group(object)?.filter(|group| !group.is_empty());
        // Knative, among others, has a kind of the same name.
        if let Some(((_, path, _), group)) = exported.zip(group)
            && !path.starts_with(&format!("apis/{group}/"))
        {
            return Ok(());
        }
        self.note_kind(kind);
        let names = || -> Result<(Name, Name)> {
            let metadata = object.require("metadata")?;
            Ok((namespace_of(&metadata, context)?, metadata.require("name")?.parse()?))
        };
        match kind {
            "Namespace" => {
                self.index.set_namespace(
                    &names()?.1,
                    Some(&labels(&object.require("metadata")?, "labels")?),
                );
            }
            "Node" => add_node(&mut self.index, object)?,
            "Pod" => self.add_pod(object)?,
            "ResourceQuota" => {
                let (namespace, name) = names()?;
                self.export
                    .quotas
                    .entry(namespace.into())
                    .or_default()
                    .insert(name, policies::quota(object)?);
            }
            "Service" => {
                let selector = object
                    .get("spec")?
                    .map(|spec| labels(&spec, "selector"))
                    .transpose()?
                    .unwrap_or_default();
                self.export.selects_by_number |=
                    NUMBERING.iter().any(|key| selector.contains_key(*key));
                let (namespace, name) = names()?;
                self.export
                    .services
                    .entry(namespace.into())
                    .or_default()
                    .insert(name, controllers::of_pairs(selector));
            }
            "ReplicaSet" | "ReplicationController" | "StatefulSet" | "ControllerRevision" => {
                self.add_controller(kind, object, names()?)?;
            }
            "VolumeAttachment" => {
                let (driver, volume) = (
                    text_at(object, "spec.attacher")?,
                    text_at(object, "spec.source.persistentVolumeName")?,
                );
                let node = text_at(object, "spec.nodeName")?.parse().ok();
                self.attachments.extend(node.map(|node| (node, driver.into(), volume.into())));
            }
            _ => {
                provisioning::add(&mut self.export.provisioning, kind, object)?;
                self.add_definition(kind, object, context)?;
            }
        }
        Ok(())
    }

    fn add_definition(&mut self, kind: &str, object: &Field, context: Context) -> Result<()> {
        let Some(mut definition) = definitions::read(object, kind, context)? else { return Ok(()) };
        match &mut definition.body {
            Body::VolumeClaim(claim) => {
                claim.exists = true;
                let charge =
                    Charge::of_volume_claim(claim.size, claim.class.as_deref().unwrap_or_default());
                self.charge(definition.key.namespace.as_deref().unwrap_or_default(), charge);
            }
            Body::Slice(_) if self.export.slice_warnings.len() < MOST_SLICE_WARNINGS => {
                self.export.slice_warnings.extend(definition.notes().next());
            }
            _ => {}
        }
        self.index.define(&definition.key.to_string().into(), Some(definition.into()));
        Ok(())
    }

    fn charge(&mut self, namespace: &str, charge: Charge) {
        quota::add(self.usage.entry((namespace.into(), charge.traits)).or_default(), &charge.usage);
    }

    fn add_pod(&mut self, object: &Field) -> Result<()> {
        let Some((pod, charge)) = running::read(object)? else { return Ok(()) };
        self.charge(&pod.key.namespace, charge);
        if annotation(object, "kubernetes.io/limit-ranger")?.is_some() {
            self.export.limited.insert(pod.key.namespace.clone().into());
        }
        self.export.selects_by_number |= NUMBERING.iter().any(|key| pod.pod.selects_by(key));
        self.pods.extend(pod.node.is_some().then_some(pod));
        Ok(())
    }

    /// Takes its selector, and the hash that the pods of its template have.
    fn add_controller(
        &mut self,
        kind: &str,
        object: &Field,
        (namespace, name): (Name, Name),
    ) -> Result<()> {
        let key = |(kind, name)| WorkloadKey { namespace: namespace.clone(), kind, name };
        if let (Ok(kind), Some(selector)) = (kind.parse(), at(object, "spec.selector")?) {
            let selector = match kind {
                Kind::ReplicationController => {
                    controllers::of_pairs(labels(&object.require("spec")?, "selector")?)
                }
                _ => Reader::new(true, true).label_selector(&selector)?,
            };
            self.export.controllers.insert(key((kind, name.clone())), selector);
        }
        let label = |key| Ok(labels(&object.require("metadata")?, "labels")?.remove(key));
        let (owner, path, hash) = match kind {
            "StatefulSet" => {
                let hash = text_at(object, "status.updateRevision")?.parse().ok();
                (Some((Kind::StatefulSet, name)), "spec.template", hash)
            }
            "ControllerRevision" => {
                (controllers::owner(object)?, "data.spec.template", label(REVISION_HASH)?)
            }
            _ => (controllers::owner(object)?, "spec.template", label(TEMPLATE_HASH)?),
        };
        let hash = hash.filter(|hash: &LabelValue| !hash.is_empty());
        if let (Some(owner), Some(hash)) = (owner, hash)
            && let Some(template) = at(object, path)?
        {
            let fingerprint = revision::fingerprint(owner.0, &template);
            self.export.revisions.insert((key(owner), fingerprint), hash);
        }
        Ok(())
    }

    pub fn finish(self) -> Index {
        let Self { mut index, mut export, pods, usage, attachments } = self;
        for (node, driver, volume) in attachments {
            let handle =
                index.volume(&volume).and_then(|(_, it)| it.attachment.clone()).map(|it| it.handle);
            export.provisioning.attached.entry((node, driver)).or_default().extend(handle);
        }
        for (namespace, quotas) in &mut export.quotas {
            for quota in quotas.values_mut().filter(|quota| quota.used.is_none()) {
                let own =
                    usage.range((namespace.clone(), None)..).take_while(|it| it.0.0 == *namespace);
                let mut used = Usage::new();
                own.filter(|it| quota.covers(it.0.1.as_ref()))
                    .for_each(|it| quota::add(&mut used, it.1));
                quota.used = Some(used);
            }
        }
        // The pods' volumes are looked up in the rest.
        index.export = Some(export.into());
        let (mut running, mut nominated) = (Vec::new(), Vec::new());
        for Running { key, pod, volumes, node, is_bound, priority, priority_class, started } in pods
        {
            let Some(node) = node else { continue };
            let of_class =
                || match index.body(format_args!("{PRIORITY_CLASS}/{}", priority_class?))? {
                    Body::Priority { value, .. } => Some(*value),
                    _ => None,
                };
            let priority = priority.filter(|it| *it != 0).or_else(of_class).unwrap_or(0);
            let mounts =
                index.mounts_of(&key.namespace, &volumes, &node).into_iter().map(Into::into);
            let bound = Bound::of_pod(pod, node, priority).with_grants(vec![mounts.collect()]);
            if is_bound {
                index.add_replicas(&bound, 0..1);
                running.push((key, bound, started));
            } else {
                nominated.push((key, bound));
            }
        }
        if let Some(export) = index.export.as_mut().and_then(std::sync::Arc::get_mut) {
            (export.pods, export.nominated) = (running, nominated);
        }
        index
    }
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
    node.allocatable = any_amounts(allocatable.or(at(object, "status.capacity")?))?;
    let is_cordoned = flag_at(object, "spec.unschedulable")?;
    index.set_node(&name, &node, is_cordoned);
    Ok(())
}
