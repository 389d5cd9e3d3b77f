//! Finds a volume on each node for the claims that wait for their pod: a free one, or else a new one.

use std::collections::BTreeMap;

use muster_model::ArcStr;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::binding::{Named, State, Use, as_volume};
use super::mounts::By;
use super::{Class, Mounts};
use crate::Index;
use crate::definition::Shelf;
use crate::filters::node_affinity::matching_any;
use crate::index::{NodeSet, Slot};
use crate::pod::NodeTerm;

/// A class's free volumes, in groups that the same nodes can reach, the smallest first.
pub(super) struct Stock<'a> {
    groups: Vec<Vec<Named<'a>>>,
    by_slot: Vec<SmallVec<[u32; 2]>>,
}

pub(super) type Stocks<'a> = BTreeMap<ArcStr, Stock<'a>>;

pub(super) fn within(index: &Index, terms: &Option<Vec<NodeTerm>>) -> NodeSet {
    terms.as_ref().map_or_else(|| index.all_nodes(), |terms| matching_any(index, terms))
}

impl<'a> Stock<'a> {
    pub fn of(index: &'a Index, class: &ArcStr) -> Self {
        let mut by_affinity = FxHashMap::<_, Vec<_>>::default();
        for volume in index.shelf(&Shelf::FreeVolumes(class.clone())).filter_map(|it| as_volume(it))
        {
            by_affinity.entry(&volume.1.affinity).or_default().push(volume);
        }
        let mut stock =
            Self { groups: Vec::new(), by_slot: vec![SmallVec::new(); index.slot_count()] };
        for (affinity, mut volumes) in by_affinity {
            within(index, affinity)
                .ones()
                .for_each(|slot| stock.by_slot[slot].push(stock.groups.len() as u32));
            volumes.sort_by_key(|(name, volume)| (volume.size, *name));
            stock.groups.push(volumes);
        }
        stock
    }
}

/// What one waiting claim could have.
struct Want<'a, 's> {
    /// Its place among the replica's claims.
    place: usize,
    stock: &'s Stock<'a>,
    /// For each group, as many of its volumes as the replica has claims.
    offers: Vec<SmallVec<[Named<'a>; 2]>>,
    only: Option<NodeSet>,
    /// Where its class can make a volume, and where there is room for one.
    provisionable: NodeSet,
    roomy: NodeSet,
}

pub(super) enum Shortage {
    Volume(usize),
    Room(usize),
}

/// In the order in which the scheduler serves them: those with a node first, and then by size.
pub(super) struct Wants<'a, 's>(Vec<Want<'a, 's>>);

impl<'a, 's> Wants<'a, 's> {
    pub fn new(index: &Index, uses: &[Use<'a>], stocks: &'s Stocks<'a>, mounts: &Mounts) -> Self {
        let want = |(place, one): (usize, &Use<'a>)| {
            let State::Waiting(class, node) = &one.state else { return None };
            let stock = stocks.get(&one.class)?;
            let misfit = index.misfit(one).filter(|_| node.is_none());
            let is_free = |(name, volume): &&Named| {
                node.is_none()
                    && misfit.is_none()
                    && volume.is_on_offer_to(one.claim)
                    && !mounts.has(&By::Volume((*name).clone()))
            };
            let offers = stock
                .groups
                .iter()
                .map(|all| all.iter().filter(is_free).take(uses.len()).copied().collect());
            let mut provisionable = match class.provisioner {
                Some(_) => within(index, &class.topologies),
                None => index.no_nodes(),
            };
            misfit
                .into_iter()
                .for_each(|it| provisionable.difference_with(&within(index, &it.affinity)));
            Some(Want {
                place,
                stock,
                offers: offers.collect(),
                only: node.as_ref().map(|node| index.named([node])),
                provisionable,
                roomy: roomy(index, one, class),
            })
        };
        let mut wants: Vec<_> = uses.iter().enumerate().filter_map(want).collect();
        wants.sort_by_key(|it| it.only.is_none().then_some(uses[it.place].claim.size));
        Self(wants)
    }

    pub fn is_empty(&self) -> bool {
        self.0.is_empty()
    }

    /// The free volumes that the claims take there, each with its claim's place.
    pub fn on(&self, slot: Slot) -> Result<SmallVec<[(usize, Named<'a>); 2]>, Shortage> {
        if let Some(want) =
            self.0.iter().find(|it| it.only.as_ref().is_some_and(|it| !it.contains(slot)))
        {
            return Err(Shortage::Volume(want.place));
        }
        let mut taken = SmallVec::<[(usize, Named); 2]>::new();
        for want in &self.0 {
            let offers =
                want.stock.by_slot[slot].iter().flat_map(|group| &want.offers[*group as usize]);
            let offers = offers.filter(|(name, _)| taken.iter().all(|(_, other)| other.0 != *name));
            match offers.min_by_key(|(name, volume)| (volume.size, *name)) {
                Some(volume) => taken.push((want.place, *volume)),
                None if !want.provisionable.contains(slot) => {
                    return Err(Shortage::Volume(want.place));
                }
                None if !want.roomy.contains(slot) => return Err(Shortage::Room(want.place)),
                None => {}
            }
        }
        Ok(taken)
    }
}

fn roomy(index: &Index, one: &Use, class: &Class) -> NodeSet {
    let provisioning = index.export.as_ref().map(|export| &export.provisioning);
    let is_measured = |it: &&super::Provisioning| {
        class.provisioner.as_ref().is_some_and(|own| it.measuring.contains(own))
    };
    let Some(provisioning) = provisioning.filter(is_measured) else { return index.all_nodes() };
    let mut nodes = index.no_nodes();
    for capacity in provisioning.capacities.get(&one.class).into_iter().flatten() {
        if capacity.largest >= one.claim.size {
            nodes.union_with(&index.selected(&capacity.nodes));
        }
    }
    nodes
}
