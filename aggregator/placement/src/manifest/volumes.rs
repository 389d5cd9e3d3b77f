//! Reads a pod's volumes, volume claims and PersistentVolumes.

use std::collections::BTreeSet;

use muster_model::yaml::{Field, Result};
use muster_model::{ArcStr, Name, Quantity};

use super::definitions::node_terms;
use super::selectors::labels;
use super::{Reader, annotation, at, flag_at, integer_in, is_stored, non_empty, one_of, text_at};
use crate::pod::NodeTerm;
use crate::storage::{Attachment, Disk, PersistentVolume, Volume, VolumeClaim};
use crate::template::Template;

const OLD_CLASS: &str = "volume.beta.kubernetes.io/storage-class";
/// Kubernetes' own kinds of disk that CSI drivers have taken over: the field, the field in it that
/// names the disk, the provisioner and the driver.
pub(super) const MIGRATED: [[&str; 4]; 5] = [
    ["awsElasticBlockStore", "volumeID", "kubernetes.io/aws-ebs", "ebs.csi.aws.com"],
    ["gcePersistentDisk", "pdName", "kubernetes.io/gce-pd", "pd.csi.storage.gke.io"],
    ["azureDisk", "diskURI", "kubernetes.io/azure-disk", "disk.csi.azure.com"],
    ["cinder", "volumeID", "kubernetes.io/cinder", "cinder.csi.openstack.org"],
    ["portworxVolume", "volumeID", "kubernetes.io/portworx-volume", "pxd.portworx.com"],
];

/// Whose ephemeral volumes they are.
#[derive(Clone, Copy)]
pub(super) enum Owner<'a> {
    /// One that exists, and whose claims are named after it.
    Pod(&'a str),
    /// Those still to be made, under a name that no other role has.
    Replicas(&'a str),
}

impl Reader {
    /// Those that bear on placement.
    pub(super) fn volumes(&mut self, spec: &Field, owner: Owner) -> Result<Vec<Volume>> {
        let mut volumes = Vec::new();
        for item in spec.items_of("volumes")? {
            if let Some(volume) = volume(&item, owner)? {
                self.count(&item)?;
                volumes.push(volume);
            }
        }
        Ok(volumes)
    }

    /// A StatefulSet's claims take the place of any volume of the same name.
    pub(super) fn claim_templates(
        &mut self,
        set: &Field,
        pod: &Field,
        name: &Name,
        template: &mut Template,
    ) -> Result<()> {
        let start = at(set, "ordinals.start")?.map_or(Ok(0), |it| integer_in(&it, 0, i32::MAX))?;
        template.first_ordinal = start as u32;
        for item in set.items_of("volumeClaimTemplates")? {
            self.count(&item)?;
            let own = text_at(&item, "metadata.name")?;
            for other in pod.items_of("volumes")?.iter().filter(|it| text_at(it, "name") == Ok(own))
            {
                let replaced = volume(other, Owner::Replicas(""))?;
                template.volumes.retain(|it| Some(it) != replaced.as_ref());
            }
            let (stem, claim) = (format!("{own}-{name}-").into(), new_claim(&item)?.into());
            template.volumes.push(Volume::Own {
                stem,
                first: template.first_ordinal,
                claim,
                is_ephemeral: false,
            });
        }
        Ok(())
    }
}

fn volume(item: &Field, owner: Owner) -> Result<Option<Volume>> {
    if let Some(source) = item.get("persistentVolumeClaim")? {
        // A name that no claim can have is accepted, and finds none.
        let name = source.require("claimName")?.parse().unwrap_or(Name::literal("misnamed"));
        return Ok(Some(Volume::Claim { name, is_ephemeral: false }));
    }
    let Some(source) = item.get("ephemeral")? else {
        return Ok(Some(disk(item)?).filter(|it| *it != Disk::default()).map(Volume::Inline));
    };
    let own = text_at(item, "name")?;
    Ok(Some(match owner {
        Owner::Pod(pod) => {
            let name = format!("{pod}-{own}").parse().map_err(|why| item.error(why))?;
            Volume::Claim { name, is_ephemeral: true }
        }
        Owner::Replicas(role) => {
            let claim = new_claim(&source.require("volumeClaimTemplate")?)?.into();
            Volume::Own {
                stem: format!("{own}#{role}#").into(),
                first: 0,
                claim,
                is_ephemeral: true,
            }
        }
    }))
}

fn disk(owner: &Field) -> Result<Disk> {
    let mut disk = Disk::default();
    for [field, id, _, driver] in MIGRATED {
        if let Some(source) = owner.get(field)? {
            disk.attachment =
                Some(Attachment { driver: driver.into(), handle: text_at(&source, id)?.into() });
        }
    }
    for (field, id) in
        [("awsElasticBlockStore", "volumeID"), ("gcePersistentDisk", "pdName"), ("iscsi", "iqn")]
    {
        if let Some(source) = owner.get(field)? {
            disk.ids.push(format!("{field} {}", text_at(&source, id)?).into());
            disk.is_read_only = field != "awsElasticBlockStore" && flag_at(&source, "readOnly")?;
        }
    }
    if let Some(source) = owner.get("rbd")? {
        let (pool, image) = (source.text_of("pool")?.unwrap_or("rbd"), text_at(&source, "image")?);
        for monitor in source.items_of("monitors")? {
            disk.ids.push(format!("rbd {pool}/{image} at {}", monitor.text()?).into());
        }
        disk.is_read_only = flag_at(&source, "readOnly")?;
    }
    Ok(disk)
}

fn modes(spec: &Field) -> Result<BTreeSet<ArcStr>> {
    let known = ["ReadWriteOnce", "ReadOnlyMany", "ReadWriteMany", "ReadWriteOncePod"];
    spec.items_of("accessModes")?.iter().map(|mode| Ok(one_of(mode, &known)?.into())).collect()
}

fn size_at(object: &Field, path: &str) -> Result<Quantity> {
    at(object, path)?.map_or(Ok(Quantity::ZERO), |size| size.parse())
}

fn new_claim(object: &Field) -> Result<VolumeClaim> {
    let spec = object.require("spec")?;
    let known = "accessModes selector resources volumeName storageClassName volumeMode dataSource dataSourceRef \
        volumeAttributesClassName";
    spec.allow_only(&Vec::from_iter(known.split(' ')))?;
    let selector = spec.get("selector")?.map(|it| Reader::new(false, false).label_selector(&it));
    Ok(VolumeClaim {
        class: annotation(object, OLD_CLASS)?
            .or(spec.text_of("storageClassName")?)
            .map(ArcStr::from),
        size: size_at(&spec, "resources.requests.storage")?,
        modes: modes(&spec)?,
        is_block: text_at(&spec, "volumeMode")? == "Block",
        attributes_class: text_at(&spec, "volumeAttributesClassName")?.into(),
        selector: selector.transpose()?.unwrap_or_default(),
        volume: non_empty(&spec, "volumeName")?.map(|it| it.parse()).transpose()?,
        ..VolumeClaim::default()
    })
}

pub(super) fn claim(object: &Field) -> Result<VolumeClaim> {
    let (claim, phase) = (new_claim(object)?, text_at(object, "status.phase")?);
    let is_complete = annotation(object, "pv.kubernetes.io/bind-completed")?.is_some();
    Ok(VolumeClaim {
        node: annotation(object, "volume.kubernetes.io/selected-node")?
            .and_then(|it| it.parse().ok()),
        uid: text_at(object, "metadata.uid")?.into(),
        exists: is_stored(object),
        is_bound: claim.volume.is_some() && (is_complete || phase == "Bound"),
        is_lost: phase == "Lost",
        is_deleted: at(object, "metadata.deletionTimestamp")?.is_some(),
        ..claim
    })
}

pub(super) fn persistent_volume(object: &Field) -> Result<PersistentVolume> {
    let spec = object.require("spec")?;
    let attachment = match spec.get("csi")? {
        Some(csi) => Some(Attachment {
            driver: text_at(&csi, "driver")?.into(),
            handle: text_at(&csi, "volumeHandle")?.into(),
        }),
        None => disk(&spec)?.attachment,
    };
    let claim = spec.get("claimRef")?.map(|it| -> Result<_> {
        let title = format!("{}/{}", text_at(&it, "namespace")?, text_at(&it, "name")?);
        Ok((title.into(), text_at(&it, "uid")?.into()))
    });
    Ok(PersistentVolume {
        class: annotation(object, OLD_CLASS)?.unwrap_or(text_at(&spec, "storageClassName")?).into(),
        size: size_at(&spec, "capacity.storage")?,
        modes: modes(&spec)?,
        is_block: text_at(&spec, "volumeMode")? == "Block",
        attributes_class: text_at(&spec, "volumeAttributesClassName")?.into(),
        labels: labels(&object.require("metadata")?, "labels")?,
        affinity: at(&spec, "nodeAffinity.required")?
            .map(|it| node_terms(&it))
            .transpose()?
            .and_then(without_names),
        attachment,
        claim: claim.transpose()?,
        is_available: ["", "Pending", "Available"].contains(&text_at(object, "status.phase")?),
        is_deleted: at(object, "metadata.deletionTimestamp")?.is_some(),
    })
}

/// The scheduler shows a volume's terms only a node's labels, so one that has only names matches every node.
fn without_names(terms: Vec<NodeTerm>) -> Option<Vec<NodeTerm>> {
    let strip = |term: NodeTerm| {
        (term.is_empty() || !term.labels.0.is_empty())
            .then(|| NodeTerm { labels: term.labels, ..NodeTerm::default() })
    };
    terms.into_iter().map(strip).collect()
}
