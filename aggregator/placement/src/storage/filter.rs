//! The scheduler's four filters on volumes, for one replica after another.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_model::Name;
use muster_model::text::printable;

use super::binding::{Named, State, Use};
use super::mounts::By;
use super::supply::{Shortage, Stock, Stocks, Wants, within};
use super::{Attachment, Disk, Mount, Mounts, Volume, ZONE_LABELS};
use crate::filters::node_affinity::labels_at_fault;
use crate::filters::{Constraints, Reason, fixed, joined, label_text};
use crate::index::{NodeSet, Slot};
use crate::place::Query;
use crate::workload::Blocker;
use crate::{Grant, Index};

pub(crate) struct Volumes<'a> {
    index: &'a Index,
    namespace: &'a str,
    volumes: &'a [Volume],
    /// With those of the replicas placed so far.
    mounts: Mounts,
    stocks: Stocks<'a>,
    /// No smaller number is free for a replica's own claims.
    number: u32,
    /// The claims of the next replica.
    uses: Vec<Use<'a>>,
    /// Why it can go nowhere.
    pub stop: Option<Blocker>,
    pub warnings: BTreeSet<String>,
}

impl<'a> Volumes<'a> {
    pub fn new(Query { index, pod, .. }: Query<'a>) -> Self {
        let mut volumes = Self {
            index,
            namespace: &pod.identity.namespace,
            volumes: &pod.volumes,
            mounts: index.mounts.clone(),
            stocks: Stocks::new(),
            number: 0,
            uses: Vec::new(),
            stop: None,
            warnings: BTreeSet::new(),
        };
        volumes.turn_to_next();
        volumes.note_doubts();
        volumes
    }

    fn turn_to_next(&mut self) {
        let (index, namespace) = (self.index, self.namespace);
        let (mut mounts, mut uses) = (self.mounts.clone(), Vec::<Use>::new());
        for volume in self.volumes {
            let (name, template, is_ephemeral) = match volume {
                Volume::Inline(_) => continue,
                Volume::Claim { name, is_ephemeral } => (name.to_string(), None, is_ephemeral),
                Volume::Own { stem, first, claim, is_ephemeral } => {
                    let name = |number: u32| format!("{stem}{}", first.saturating_add(number));
                    while self
                        .mounts
                        .has(&By::Claim(format!("{namespace}/{}", name(self.number)).into()))
                    {
                        self.number += 1;
                    }
                    (name(self.number), Some(&**claim), is_ephemeral)
                }
            };
            match index.settle_claim(namespace, name, template, *is_ephemeral, &mounts) {
                // The scheduler looks for a volume each time that a waiting claim is named.
                Ok(one)
                    if !matches!(one.state, State::Waiting(..))
                        && uses.iter().any(|other| other.title == one.title) => {}
                Ok(one) => {
                    // The next claim must not take the same volume. No node is known yet, and any name serves.
                    if let State::Bound((name, _)) = one.state {
                        mounts.count(&one.mount(name).into(), true);
                    } else if !self.stocks.contains_key(&one.class) {
                        self.stocks.insert(one.class.clone(), Stock::of(index, &one.class));
                    }
                    uses.push(one);
                }
                Err(stop) => {
                    let why =
                        format!("0/{} nodes are available: {}.", index.node_count(), stop.why);
                    self.stop.get_or_insert(Blocker { why, ..stop });
                }
            }
        }
        self.uses = uses;
    }

    fn note_doubts(&mut self) {
        let mut lacks = Vec::new();
        for one in &self.uses {
            lacks.extend(one.attachment().map(|_| ("CSINode", "attach limits are not checked")));
            match &one.state {
                State::Waiting(class, _) if class.provisioner.is_none() => {
                    lacks.push(("PersistentVolume", "no volume is free"));
                }
                State::Waiting(class, _) => {
                    let export = self.index.export.iter().map(|it| &it.provisioning);
                    let is_measured =
                        export.zip(&class.provisioner).any(|(it, own)| it.measuring.contains(own));
                    let kind = if is_measured { "CSIStorageCapacity" } else { "CSIDriver" };
                    lacks.push((kind, "it is not known where storage is free"));
                }
                State::Coming(_) => {
                    let class = printable(&one.class);
                    self.warnings.insert(format!(
                        "the class {class} makes a volume before its pod is placed, and may choose a zone that does not suit"
                    ));
                }
                State::Bound((name, _)) => {
                    self.warnings.extend(self.index.rival_volume(one).map(|rival| {
                        format!("the claim {} is taken to get the volume {name}, but Kubernetes may as well give it {rival}", one.name)
                    }));
                }
            }
        }
        let lacks =
            lacks.into_iter().filter_map(|(kind, so)| Some(self.index.lack(kind)?.warning(so)));
        self.warnings.extend(lacks);
    }

    fn inline(&self) -> impl Iterator<Item = &'a Disk> + use<'a> {
        self.volumes
            .iter()
            .filter_map(|it| if let Volume::Inline(disk) = it { Some(disk) } else { None })
    }

    /// Whether one replica changes where the next can go.
    pub fn is_entangled(&self) -> bool {
        let is_settled = |it: &Use| matches!(it.state, State::Bound(_)) && !it.is_for_one_pod();
        self.volumes.iter().any(|it| !matches!(it, Volume::Claim { .. }))
            || !self.uses.iter().all(is_settled)
    }

    /// Those of the next replica, in the scheduler's order.
    pub fn constraints(&self) -> Constraints<'a> {
        let mut all = Constraints::new();
        if let Some(stop) = self.stop.clone() {
            return vec![fixed(
                Reason::NoVolume,
                self.index.all_nodes(),
                || "its volumes".into(),
                move |_| stop.why.clone(),
            )];
        }
        self.restrictions(&mut all);
        self.attach_limits(&mut all);
        self.affinities(&mut all);
        self.supplies(&mut all);
        self.zones(&mut all);
        all
    }

    fn restrictions(&self, all: &mut Constraints<'a>) {
        for disk in self.inline() {
            let users = disk.ids.iter().flat_map(|id| self.mounts.find(&By::DiskId(id.clone())));
            let rivals = users.filter(|other| !(other.disk.is_read_only && disk.is_read_only));
            let wanted = move || format!("sole use of {}", printable(&joined(&disk.ids, ", ")));
            let failing = self.index.named(rivals.map(|it| &it.node));
            all.push(fixed(Reason::DiskConflict, failing, wanted, |_| "in use".into()));
        }
        for one in self.uses.iter().filter(|it| it.is_for_one_pod()) {
            let users = self.mounts.find(&By::Claim(one.title.clone()));
            let Some(node) =
                users.map(|it| it.node.clone()).find(|it| self.index.slot_of(it).is_some())
            else {
                continue;
            };
            let name = one.name.clone();
            let wanted = move || format!("sole use of the claim {name}");
            all.push(fixed(Reason::ClaimInUse, self.index.all_nodes(), wanted, move |_| {
                format!("a pod on {node} has it")
            }));
        }
    }

    fn attach_limits(&self, all: &mut Constraints<'a>) {
        let Some(export) = &self.index.export else { return };
        let mut by_driver = BTreeMap::<_, BTreeSet<_>>::new();
        let own = self
            .uses
            .iter()
            .map(Use::attachment)
            .chain(self.inline().map(|it| it.attachment.clone()));
        for Attachment { driver, handle } in own.flatten() {
            by_driver.entry(driver).or_default().insert(handle);
        }
        for (driver, handles) in by_driver {
            let (mut failing, mut counts) = (self.index.no_nodes(), BTreeMap::new());
            for (node, limit) in export.provisioning.limits.get(&driver).into_iter().flatten() {
                let mounts = self.mounts.find(&By::NodeAndDriver(node.clone(), driver.clone()));
                let mut held: BTreeSet<_> =
                    mounts.flat_map(|it| &it.disk.attachment).map(|it| &it.handle).collect();
                let new = handles.iter().filter(|handle| !held.contains(handle)).count();
                held.extend(
                    export
                        .provisioning
                        .attached
                        .get(&(node.clone(), driver.clone()))
                        .into_iter()
                        .flatten(),
                );
                if let Some(slot) =
                    self.index.slot_of(node).filter(|_| new > 0 && held.len() + new > *limit)
                {
                    failing.insert(slot);
                    counts.insert(slot, (held.len(), *limit));
                }
            }
            let wanted = move || {
                format!(
                    "room to attach {} of {}",
                    muster_units::count(handles.len(), "volume"),
                    printable(&driver)
                )
            };
            let actual = move |slot| {
                counts
                    .get(&slot)
                    .map_or_else(String::new, |(held, limit)| format!("{held} attached of {limit}"))
            };
            all.push(fixed(Reason::AttachLimit, failing, wanted, actual));
        }
    }

    fn affinities(&self, all: &mut Constraints<'a>) {
        let index = self.index;
        for one in &self.uses {
            let (place, terms) = match one.state {
                State::Bound((name, volume)) => (format!("the volume {name}"), &volume.affinity),
                State::Coming(class) => {
                    (format!("the class {}", printable(&one.class)), &class.topologies)
                }
                State::Waiting(..) => continue,
            };
            let (failing, terms) =
                (index.all_but(&within(index, terms)), terms.as_deref().unwrap_or_default());
            let wanted = move || format!("{}, for {place}", joined(terms, " or "));
            let actual = move |slot| labels_at_fault(terms, |key| index.labels.value(slot, key));
            all.push(fixed(Reason::VolumeAffinity, failing, wanted, actual));
        }
    }

    fn supplies(&self, all: &mut Constraints<'a>) {
        let wants = Wants::new(self.index, &self.uses, &self.stocks, &self.mounts);
        let mut failing = BTreeMap::<_, NodeSet>::new();
        for slot in self.index.live.ones().filter(|_| !wants.is_empty()) {
            let key = match wants.on(slot) {
                Ok(_) => continue,
                Err(Shortage::Volume(place)) => (Reason::NoVolume, place),
                Err(Shortage::Room(place)) => (Reason::NoStorage, place),
            };
            failing.entry(key).or_insert_with(|| self.index.no_nodes()).insert(slot);
        }
        for ((reason, place), nodes) in failing {
            let Use { name, claim, class, state, .. } = &self.uses[place];
            let name = name.split('#').next().unwrap_or_default();
            let wanted =
                format!("{} of the class {} for the claim {name}", claim.size, printable(class));
            let actual = match state {
                _ if reason == Reason::NoStorage => "too little free storage".into(),
                State::Waiting(_, Some(node)) => format!("its volume is being made for {node}"),
                State::Waiting(class, _) if class.provisioner.is_some() => {
                    "outside the class's allowedTopologies".into()
                }
                _ => "no such volume free".to_owned(),
            };
            all.push(fixed(reason, nodes, move || wanted.clone(), move |_| actual.clone()));
        }
    }

    /// A node with no label of a zone or a region is taken to be in the only one.
    fn zones(&self, all: &mut Constraints<'a>) {
        let index = self.index;
        let bound = self.uses.iter().filter(|it| !it.is_ephemeral);
        let bound = bound
            .filter_map(|it| if let State::Bound(volume) = it.state { Some(volume) } else { None });
        for ((name, volume), (key, newer)) in
            bound.flat_map(|it: Named| ZONE_LABELS.map(|keys| (it, keys)))
        {
            let Some(zones) =
                volume.labels.get(key).filter(|it| it.split("__").all(|it| !it.is_empty()))
            else {
                continue;
            };
            let found =
                move |slot| index.labels.value(slot, key).or(index.labels.value(slot, newer));
            let mut failing = index.no_nodes();
            ZONE_LABELS
                .iter()
                .for_each(|(key, _)| failing.union_with(&index.topology(key).nodes()));
            let fits = |slot: &Slot| {
                found(*slot).is_some_and(|own| zones.split("__").any(|it| it == own.as_str()))
            };
            failing.clone().ones().filter(fits).for_each(|slot| failing.remove(slot));
            let wanted = move || format!("{key}={zones}, for the volume {name}");
            all.push(fixed(Reason::VolumeZone, failing, wanted, move |slot| {
                label_text(key, found(slot))
            }));
        }
    }

    /// Gives the next replica its volumes there.
    pub fn assign(&mut self, slot: Slot) -> Vec<Grant> {
        let node = self.index.name(slot);
        let taken = Wants::new(self.index, &self.uses, &self.stocks, &self.mounts).on(slot);
        for (place, volume) in taken.into_iter().flatten() {
            self.uses[place].state = State::Bound(volume);
        }
        let mut titles = BTreeSet::new();
        self.uses.retain(|it| titles.insert(it.title.clone()));
        self.note_double_attachment(node);
        let mounts =
            self.uses.iter().map(|it| it.mount(node)).chain(self.inline().map(|it| it.mount(node)));
        let grants: Vec<_> =
            mounts.map(|it| Grant::from(Mount { is_planned: true, ..it })).collect();
        grants
            .iter()
            .flat_map(|it| &it.mount)
            .for_each(|mount: &Arc<Mount>| self.mounts.count(mount, true));
        self.turn_to_next();
        grants
    }

    /// The scheduler allows this, and the pod then waits for its volume.
    fn note_double_attachment(&mut self, node: &Name) {
        for one in self.uses.iter().filter(|it| it.attachment().is_some()) {
            let is_for_one_node = one.claim.modes.iter().all(|mode| mode == "ReadWriteOnce");
            let mut users = self.mounts.find(&By::Claim(one.title.clone()));
            if is_for_one_node && users.any(|it| it.node != *node) {
                self.warnings.insert(format!(
                    "the claim {} is ReadWriteOnce and in use on another node, so a replica may be placed and never start",
                    one.name
                ));
            }
        }
    }
}

impl Use<'_> {
    fn is_for_one_pod(&self) -> bool {
        !self.is_ephemeral && self.claim.modes.contains("ReadWriteOncePod")
    }
}
