//! How a claim stands when the scheduler sees it, once the volume controller has done what it can.

use muster_model::{ArcStr, Name};

use super::mounts::By;
use super::{Attachment, Class, Disk, Mount, Mounts, PersistentVolume, Volume, VolumeClaim};
use crate::Index;
use crate::definition::{Body, Definition, Shelf, VOLUME, VOLUME_CLAIM};
use crate::workload::Blocker;

const UNBOUND: &str = "pod has unbound immediate PersistentVolumeClaims";

pub(super) type Named<'a> = (&'a Name, &'a PersistentVolume);

/// One claim of one replica.
#[derive(Clone)]
pub(super) struct Use<'a> {
    pub name: String,
    /// `NAMESPACE/NAME`.
    pub title: ArcStr,
    pub claim: &'a VolumeClaim,
    pub class: ArcStr,
    pub is_ephemeral: bool,
    /// Whether it is made for this replica.
    pub is_new: bool,
    pub state: State<'a>,
}

#[derive(Clone)]
pub(super) enum State<'a> {
    Bound(Named<'a>),
    /// It takes a free volume or a new one on the pod's node, which must be this one if it is given.
    Waiting(&'a Class, Option<Name>),
    /// It gets a new volume, wherever its class allows.
    Coming(&'a Class),
}

impl Use<'_> {
    /// Until it has a volume, the scheduler counts one of its class's driver.
    pub fn attachment(&self) -> Option<Attachment> {
        match &self.state {
            State::Bound((_, volume)) => volume.attachment.clone(),
            State::Waiting(class, _) | State::Coming(class) => class
                .provisioner
                .clone()
                .map(|driver| Attachment { driver, handle: self.title.clone() }),
        }
    }

    pub fn mount(&self, node: &Name) -> Mount {
        Mount {
            node: node.clone(),
            claim: Some(self.title.clone()),
            volume: if let State::Bound((name, _)) = self.state {
                Some(name.clone())
            } else {
                None
            },
            disk: Disk { attachment: self.attachment(), ..Disk::default() },
            is_planned: false,
            new_claim: self.is_new.then(|| (self.claim.size, self.class.clone())),
        }
    }
}

pub(super) fn as_volume(definition: &Definition) -> Option<Named<'_>> {
    match &definition.body {
        Body::Volume(volume) => Some((&definition.key.name, volume)),
        _ => None,
    }
}

impl Index {
    pub(crate) fn volume(&self, name: &str) -> Option<Named<'_>> {
        as_volume(self.definition(&format!("{VOLUME}/{name}"))?)
    }

    fn volume_claim(&self, title: &str) -> Option<&VolumeClaim> {
        match self.body(format_args!("{VOLUME_CLAIM}/{title}"))? {
            Body::VolumeClaim(claim) => Some(claim),
            _ => None,
        }
    }

    /// Whether a claim and a volume are tied to each other by name.
    pub(crate) fn is_bound(&self, namespace: &str, name: &str) -> bool {
        let title = ArcStr::from(format!("{namespace}/{name}"));
        let claim = self.volume_claim(&title);
        claim.is_some_and(|it| self.named_volume(&title, it, &self.class_of(it)).is_some())
    }

    /// What a pod that runs on `node` has mounted.
    pub(crate) fn mounts_of(&self, namespace: &str, volumes: &[Volume], node: &Name) -> Vec<Mount> {
        let mount =
            |volume: &Volume| match volume {
                Volume::Inline(disk) => Some(disk.mount(node)),
                Volume::Claim { name, is_ephemeral } => {
                    let found = self.settle_claim(
                        namespace,
                        name.to_string(),
                        None,
                        *is_ephemeral,
                        &self.mounts,
                    );
                    Some(found.map_or_else(
                        |_| self.stuck_mount(namespace, name, node),
                        |it| it.mount(node),
                    ))
                }
                Volume::Own { .. } => None,
            };
        volumes.iter().filter_map(mount).collect()
    }

    /// A claim that could take no new pod, such as one being deleted, still counts for those that have it.
    fn stuck_mount(&self, namespace: &str, name: &str, node: &Name) -> Mount {
        let title = ArcStr::from(format!("{namespace}/{name}"));
        let attachment = self.volume_claim(&title).and_then(|claim| {
            match claim.volume.as_ref().and_then(|name| self.volume(name)) {
                Some((_, volume)) => volume.attachment.clone(),
                None => {
                    let driver = self.storage_class(&self.class_of(claim))?.provisioner.clone()?;
                    Some(Attachment { driver, handle: title.clone() })
                }
            }
        });
        Mount { claim: Some(title), ..Disk { attachment, ..Disk::default() }.mount(node) }
    }

    fn class_of(&self, claim: &VolumeClaim) -> ArcStr {
        let default = || self.export.as_ref()?.provisioning.default_class().cloned();
        claim.class.clone().or_else(default).unwrap_or_default()
    }

    fn storage_class(&self, name: &str) -> Option<&Class> {
        self.export.as_ref()?.provisioning.classes.get(name)
    }

    /// The volume that the claim names, or that names the claim.
    fn named_volume(&self, title: &ArcStr, claim: &VolumeClaim, class: &str) -> Option<Named<'_>> {
        let Some(name) = &claim.volume else {
            let kept =
                self.shelf(&Shelf::KeptVolumes(title.clone())).filter_map(|it| as_volume(it));
            let kept = kept.filter(|(_, it)| it.is_kept_for(title, claim) && it.suits(claim));
            return kept.min_by_key(|(name, _)| *name);
        };
        self.volume(name).filter(|(_, volume)| match &volume.claim {
            _ if claim.is_bound => true,
            Some(_) => volume.is_kept_for(title, claim),
            None => volume.class == class && volume.suits(claim),
        })
    }

    /// Another free volume that suits an unbound claim as well as the one that it is given, and is elsewhere.
    pub(super) fn rival_volume(&self, one: &Use) -> Option<&Name> {
        let State::Bound((_, own)) = one.state else { return None };
        if one.claim.volume.is_some() || own.claim.is_some() {
            return None;
        }
        let free =
            self.shelf(&Shelf::FreeVolumes(one.class.clone())).filter_map(|it| as_volume(it));
        let is_rival = |it: &PersistentVolume| {
            (it.modes.len(), it.size) == (own.modes.len(), own.size)
                && (&it.affinity, &it.labels) != (&own.affinity, &own.labels)
                && it.is_on_offer_to(one.claim)
        };
        free.filter(|it| is_rival(it.1)).map(|it| it.0).min()
    }

    /// A volume that is kept for a waiting claim, and lacks only its access modes. The scheduler takes it
    /// in place of any other that exists, and it is then never bound.
    pub(super) fn misfit(&self, one: &Use) -> Option<&PersistentVolume> {
        let any_mode = VolumeClaim { modes: Default::default(), ..one.claim.clone() };
        let kept =
            self.shelf(&Shelf::KeptVolumes(one.title.clone())).filter_map(|it| as_volume(it));
        kept.map(|it| it.1).find(|it| {
            it.class == one.class && it.is_kept_for(&one.title, one.claim) && it.suits(&any_mode)
        })
    }

    /// `template` makes the claim if there is none of its name. A refusal is in kube-scheduler's words.
    pub(super) fn settle_claim<'a>(
        &'a self,
        namespace: &str,
        name: String,
        template: Option<&'a VolumeClaim>,
        is_ephemeral: bool,
        mounts: &Mounts,
    ) -> Result<Use<'a>, Blocker> {
        let title = ArcStr::from(format!("{namespace}/{name}"));
        let stored = self.volume_claim(&title);
        let refuse = |why: &str, lack| {
            Err(Blocker { lack, ..format!("persistentvolumeclaim \"{name}\" {why}").into() })
        };
        let Some(claim) = stored.or(template) else {
            return refuse("not found", self.lack(VOLUME_CLAIM));
        };
        if claim.is_lost {
            let volume = claim.volume.as_deref().unwrap_or_default();
            return refuse(&format!("bound to non-existent persistentvolume \"{volume}\""), None);
        } else if claim.is_deleted {
            return refuse("is being deleted", None);
        }
        let class = self.class_of(claim);
        let state = self.state_of(&title, claim, &class, mounts)?;
        let is_new = stored.is_none();
        Ok(Use { name, title, claim, class, is_ephemeral, is_new, state })
    }

    fn state_of(
        &self,
        title: &ArcStr,
        claim: &VolumeClaim,
        class_name: &ArcStr,
        mounts: &Mounts,
    ) -> Result<State<'_>, Blocker> {
        let earlier = mounts.find(&By::Claim(title.clone())).next();
        let taken = earlier.and_then(|it| self.volume(it.volume.as_ref()?));
        if let Some(volume) = self.named_volume(title, claim, class_name).or(taken) {
            return Ok(State::Bound(volume));
        }
        let unbound = |lack| Blocker { lack, ..UNBOUND.to_owned().into() };
        match &claim.volume {
            Some(name) if claim.is_bound => {
                return Err(Blocker {
                    lack: self.lack(VOLUME),
                    ..format!("persistentvolume \"{name}\" not found").into()
                });
            }
            Some(_) => return Err(unbound(self.lack(VOLUME))),
            None => {}
        }
        let class = self.storage_class(class_name);
        if let Some(class) = class.filter(|class| class.waits) {
            // A pod that has a node but never met the scheduler has set nothing going.
            return Ok(match earlier.filter(|mount| mount.is_planned) {
                Some(_) if claim.modes.iter().any(|mode| mode.ends_with("Many")) => {
                    State::Coming(class)
                }
                earlier => State::Waiting(
                    class,
                    earlier.map(|it| &it.node).or(claim.node.as_ref()).cloned(),
                ),
            });
        }
        let free =
            self.shelf(&Shelf::FreeVolumes(class_name.clone())).filter_map(|it| as_volume(it));
        let free = free.filter(|(name, it)| {
            it.is_on_offer_to(claim) && !mounts.has(&By::Volume((*name).clone()))
        });
        if let Some(volume) = free.min_by_key(|(name, it)| (it.modes.len(), it.size, *name)) {
            return Ok(State::Bound(volume));
        }
        let is_installed = |class: &&Class| {
            let installed = self.export.as_ref().map(|it| &it.provisioning.installed);
            class.provisioner.as_ref().zip(installed).is_some_and(|(name, all)| all.contains(name))
        };
        match (class, class.filter(is_installed)) {
            (_, Some(class)) if !claim.exists => Ok(State::Coming(class)),
            (Some(_), _) if claim.exists => Err(unbound(None)),
            (Some(Class { provisioner: Some(_), .. }), _) => {
                Err(unbound(self.lack("CSIDriver").and(self.lack(VOLUME))))
            }
            (None, _) if claim.class.as_deref() != Some("") => {
                Err(unbound(self.lack("StorageClass")))
            }
            _ => Err(unbound(self.lack(VOLUME))),
        }
    }
}

impl Disk {
    pub(super) fn mount(&self, node: &Name) -> Mount {
        Mount {
            node: node.clone(),
            claim: None,
            volume: None,
            disk: self.clone(),
            is_planned: false,
            new_claim: None,
        }
    }
}
