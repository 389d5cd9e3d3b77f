//! Reads the storage objects that only a cluster has.

use muster_model::yaml::{Field, Result};
use muster_model::{ArcStr, Name, Requirement, Selector, Test};

use super::volumes::MIGRATED;
use super::{Reader, annotation, at, flag_at, integer_in, items_at, one_of, text_at};
use crate::pod::NodeTerm;
use crate::storage::{Capacity, Class, Provisioning};

/// Passes over other kinds.
pub(super) fn add(all: &mut Provisioning, kind: &str, object: &Field) -> Result<()> {
    let name = || Ok(ArcStr::from(object.require("metadata")?.require("name")?.text()?));
    match kind {
        "StorageClass" => _ = all.classes.insert(name()?, class(object)?),
        "PersistentVolume" => {
            let by = annotation(object, "pv.kubernetes.io/provisioned-by")?;
            all.installed.extend(by.map(driver_of));
        }
        "CSIDriver" => {
            let name = name()?;
            all.measuring.extend(flag_at(object, "spec.storageCapacity")?.then(|| name.clone()));
            all.installed.insert(name);
        }
        "CSINode" => {
            let node: Name = object.require("metadata")?.require("name")?.parse()?;
            for driver in items_at(object, "spec.drivers")? {
                let name = ArcStr::from(text_at(&driver, "name")?);
                if let Some(count) = at(&driver, "allocatable.count")? {
                    let limit = (node.clone(), integer_in(&count, 0, i32::MAX)? as usize);
                    all.limits.entry(name.clone()).or_default().push(limit);
                }
                all.installed.insert(name);
            }
        }
        "CSIStorageCapacity" => {
            let largest = object.get("maximumVolumeSize")?.or(object.get("capacity")?);
            if let (Some(largest), Some(nodes)) = (largest, object.get("nodeTopology")?) {
                let capacity = Capacity {
                    nodes: Reader::new(true, true).label_selector(&nodes)?,
                    largest: largest.parse()?,
                };
                all.capacities
                    .entry(text_at(object, "storageClassName")?.into())
                    .or_default()
                    .push(capacity);
            }
        }
        _ => {}
    }
    Ok(())
}

fn driver_of(provisioner: &str) -> ArcStr {
    MIGRATED.iter().find(|it| it[2] == provisioner).map_or(provisioner, |it| it[3]).into()
}

fn class(object: &Field) -> Result<Class> {
    let mode = object
        .get("volumeBindingMode")?
        .map(|it| one_of(&it, &["Immediate", "WaitForFirstConsumer"]));
    let requirement = |item: &Field| {
        let values = item.items_of("values")?.iter().filter_map(|it| it.parse().ok()).collect();
        Ok(Requirement { key: item.require("key")?.parse()?, test: Test::In(values) })
    };
    let term = |item: &Field| {
        let all = item
            .items_of("matchLabelExpressions")?
            .iter()
            .map(requirement)
            .collect::<Result<_>>()?;
        Ok(NodeTerm { labels: Selector(all), ..NodeTerm::default() })
    };
    let topologies: Vec<_> =
        object.items_of("allowedTopologies")?.iter().map(term).collect::<Result<_>>()?;
    let is_marked = |group| {
        Ok(annotation(object, &format!("{group}.kubernetes.io/is-default-class"))? == Some("true"))
    };
    let is_default = is_marked("storageclass")? || is_marked("storageclass.beta")?;
    let provisioner = object.require("provisioner")?.text()?;
    Ok(Class {
        provisioner: (provisioner != "kubernetes.io/no-provisioner")
            .then(|| driver_of(provisioner)),
        waits: mode.transpose()? == Some("WaitForFirstConsumer"),
        topologies: (!topologies.is_empty()).then_some(topologies),
        default_since: is_default.then_some(text_at(object, "metadata.creationTimestamp")?.into()),
    })
}
