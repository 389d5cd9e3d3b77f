//! The devices that nodes have, and who holds which.
//!
//! Nodes, slices and holders come and go in any order. What a node offers and which of that is taken
//! is worked out again from them whenever one of them changes.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_devices::{DeviceSet, Supply};
use muster_model::{ArcStr, LabelKey, Name};

use super::{Index, Slot};
use crate::definition::Slice;
use crate::devices::shelve;
use crate::persistent::{Column, Shared, Table};
use crate::{Given, Grant};

/// By their names.
pub(crate) type Slices = BTreeMap<Name, Arc<Slice>>;

#[derive(Clone, Debug, Default)]
pub(crate) struct Holdings {
    inventories: Column<Option<Arc<dyn Supply>>>,
    slices_by_node: Table<Name, Arc<Slices>>,
    /// The slices that several nodes can reach.
    pub common_slices: Arc<Slices>,
    /// The node of each slice in a pool.
    nodes_by_pool: Table<ArcStr, Arc<Vec<Name>>>,
    /// By pool, each with whether a plain request holds it.
    holds: Table<ArcStr, Arc<Vec<(Given, bool)>>>,
    /// The allocations of each ResourceClaim, with how many use it. There is one, unless a `status` differs.
    claims: Table<ArcStr, Arc<Vec<(Grant, usize)>>>,
    /// Only for nodes with a slice or a hold.
    stands: Column<Option<Shared<Stand>>>,
}

#[derive(Debug)]
pub(crate) struct Stand {
    supply: Arc<dyn Supply>,
    held: DeviceSet,
    /// What has been added to a resource's allocatable and requested amounts, so that the free amount is
    /// that of the free cards.
    corrections: Vec<(LabelKey, [i64; 2])>,
}

impl Holdings {
    pub fn is_empty(&self) -> bool {
        self.slices_by_node.is_empty()
            && self.common_slices.is_empty()
            && self.nodes_by_pool.is_empty()
            && self.holds.is_empty()
            && self.claims.is_empty()
    }

    /// A node's own devices, and those of them that are held.
    #[inline]
    pub fn on(&self, slot: Slot) -> Option<(&dyn Supply, Option<&DeviceSet>)> {
        match self.stands.get(slot).and_then(Option::as_ref) {
            Some(stand) => Some((&*stand.supply, Some(&stand.held))),
            None => Some((&**self.inventories.get(slot)?.as_ref()?, None)),
        }
    }

    /// Whether a hold there is of a claim, or of a card that is lost.
    pub fn is_corrected(&self, slot: Slot) -> bool {
        self.stands.get(slot).and_then(Option::as_ref).is_some_and(|it| !it.corrections.is_empty())
    }

    /// How many cards of each resource are held and no longer offered. They still count as allocatable.
    pub fn lost_cards(&self, slot: Slot) -> impl Iterator<Item = (&LabelKey, i64)> {
        let stand = self.stands.get(slot).and_then(Option::as_ref);
        stand
            .into_iter()
            .flat_map(|it| &it.corrections)
            .map(|(resource, [lost, _])| (resource, *lost))
    }

    pub fn allocation(&self, claim: &str) -> Option<&Grant> {
        let names =
            |grant: &&Grant| Vec::from_iter(grant.devices.iter().map(|it| it.device.clone()));
        self.claims.get(claim)?.iter().map(|(grant, _)| grant).min_by_key(names)
    }

    /// How many replicas have a claim, and one more if its status has an allocation.
    pub fn users(&self, claim: &str) -> usize {
        self.claims.get(claim).map_or(0, |all| all.iter().map(|(_, count)| count).sum())
    }

    /// What is held in the pools of a supply, each with whether a plain request holds it.
    pub fn holds_in<'a>(
        &'a self,
        supply: &'a dyn Supply,
    ) -> impl Iterator<Item = &'a (Given, bool)> {
        let layout = supply.layout();
        let devices = layout.devices.iter().chain(layout.withheld.iter().map(|it| &it.0));
        let mut pools: Vec<_> = devices.map(|it| it.pool).chain([0]).collect();
        pools.sort_unstable();
        pools.dedup();
        let mut names: Vec<_> = pools.into_iter().map(|pool| supply.pool_name(pool)).collect();
        names.sort_unstable();
        names.dedup();
        names.into_iter().filter_map(|name| self.holds.get(name)).flat_map(|holds| holds.iter())
    }

    pub fn is_held(&self, given: &Given) -> bool {
        let mut holds = self.holds.get(&given.pool).into_iter().flat_map(|holds| holds.iter());
        holds.any(|(it, _)| (&it.driver, &it.device) == (&given.driver, &given.device))
    }
}

/// The place of a device that was given. It is followed by its UUID to another address.
pub(crate) fn locate(supply: &dyn Supply, given: &Given) -> Option<usize> {
    let devices = &supply.layout().devices;
    let is_of_pool = |place: &usize| {
        devices[*place].traits.driver == given.driver
            && supply.pool_name(devices[*place].pool) == given.pool
    };
    let named = (0..devices.len()).find(|it| devices[*it].name == given.device && is_of_pool(it));
    let is_same =
        |place: &usize| given.uuid.is_some() && supply.uuid(*place) == given.uuid.as_ref();
    let moved = || (0..devices.len()).find(|it| is_same(it) && is_of_pool(it));
    named.filter(is_same).or_else(moved).or(named)
}

impl Index {
    /// The slot must be settled afterwards, if its node still exists.
    pub(super) fn replace_inventory(&mut self, slot: Slot, supply: Option<Arc<dyn Supply>>) {
        self.unsettle(slot);
        if supply.is_some() || self.holdings.inventories.get(slot).is_some() {
            self.holdings.inventories[slot] = supply;
        }
    }

    pub(super) fn count_slice(&mut self, name: &Name, slice: &Arc<Slice>, is_added: bool) {
        let change = |slices: &mut Arc<Slices>| {
            match is_added {
                true => Arc::make_mut(slices).insert(name.clone(), slice.clone()),
                false => Arc::make_mut(slices).remove(name),
            };
            !slices.is_empty()
        };
        let Some(node) = &slice.reach.node else {
            change(&mut self.holdings.common_slices);
            return;
        };
        self.holdings.slices_by_node.update(node, change);
        self.holdings.nodes_by_pool.update(&slice.pool, |nodes| count_in(nodes, node, is_added));
        self.slot_of(node).into_iter().for_each(|slot| self.settle(slot, true));
    }

    pub(crate) fn count_grants<'a>(
        &mut self,
        grants: impl Iterator<Item = &'a Grant>,
        is_added: bool,
    ) {
        let mut pools = Vec::new();
        for grant in grants {
            grant.mount.iter().for_each(|mount| self.mounts.count(mount, is_added));
            if grant.shared.is_some() && !self.count_sharer(grant, is_added) {
                continue;
            }
            for in_pool in grant.devices.chunk_by(|a, b| a.pool == b.pool) {
                self.holdings.holds.update(&in_pool[0].pool, |holds| {
                    for given in in_pool.iter().filter(|given| !given.is_admin) {
                        count_in(
                            holds,
                            &(given.clone(), grant.claim.is_empty() && grant.shared.is_none()),
                            is_added,
                        );
                    }
                    !holds.is_empty()
                });
                pools.push(&in_pool[0].pool);
            }
        }
        pools.sort_unstable();
        pools.dedup();
        for pool in pools {
            let of_slices = self.holdings.nodes_by_pool.get(pool).cloned().unwrap_or_default();
            for node in of_slices.iter().map(Name::as_str).filter(|it| it != pool).chain([&**pool])
            {
                self.slot_of(node).into_iter().for_each(|slot| self.settle(slot, false));
            }
        }
    }

    /// Whether this is the first to use the allocation, or was the last.
    fn count_sharer(&mut self, grant: &Grant, is_added: bool) -> bool {
        let (grant, mut is_alone) = (Grant { claim: ArcStr::new(), ..grant.clone() }, false);
        let Some((claim, _)) = &grant.shared else { return true };
        self.holdings.claims.update(claim, |all| {
            let all = Arc::make_mut(all);
            let place = all.iter().position(|(own, _)| *own == grant).unwrap_or_else(|| {
                all.push((grant.clone(), 0));
                all.len() - 1
            });
            let users = &mut all[place].1;
            is_alone = *users == usize::from(!is_added);
            *users = if is_added { *users + 1 } else { users.saturating_sub(1) };
            all.retain(|(_, users)| *users > 0);
            !all.is_empty()
        });
        is_alone
    }

    fn unsettle(&mut self, slot: Slot) -> Option<Arc<dyn Supply>> {
        self.holdings.stands.get(slot)?.as_ref()?;
        let stand = self.holdings.stands[slot].take()?;
        for (resource, amounts) in &stand.corrections {
            self.usage.correct(slot, resource, amounts.map(|amount| -amount));
        }
        Some(stand.supply.clone())
    }

    pub(super) fn settle(&mut self, slot: Slot, has_new_supply: bool) {
        let earlier = self.unsettle(slot).filter(|_| !has_new_supply);
        let (name, holdings) = (self.names.name(slot), &self.holdings);
        let slices = holdings.slices_by_node.get(name);
        if slices.is_none() && holdings.holds.get(name.as_str()).is_none() {
            return;
        }
        let inventory = holdings.inventories.get(slot).cloned().flatten();
        let supply = earlier.or_else(|| match slices {
            Some(slices) => Some(Arc::new(shelve(slices.values(), inventory.as_deref()))),
            None => inventory,
        });
        let Some(supply) = supply else { return };

        let (mut held, mut corrections) = (DeviceSet::default(), BTreeMap::<_, [i64; 2]>::new());
        for (given, is_plain) in holdings.holds_in(&*supply) {
            let place = locate(&*supply, given).filter(|place| !held.contains(*place));
            place.into_iter().for_each(|place| held.insert(place));
            if let Some(resource) = &given.resource {
                let is_offered =
                    place.is_some_and(|it| supply.layout().devices[it].resource.is_some());
                let [allocatable, requested] = corrections.entry(resource.clone()).or_default();
                *allocatable += i64::from(!is_offered);
                *requested += i64::from(!is_plain);
            }
        }
        let corrections: Vec<_> = corrections.into_iter().filter(|it| it.1 != [0, 0]).collect();
        corrections
            .iter()
            .for_each(|(resource, amounts)| self.usage.correct(slot, resource, *amounts));
        self.holdings.stands[slot] = Some(Shared::new(Stand { supply, held, corrections }));
    }
}

/// Adds to a list that may hold an item several times, or takes one out. Returns whether any is left.
fn count_in<T: Clone + PartialEq>(list: &mut Arc<Vec<T>>, item: &T, is_added: bool) -> bool {
    let list = Arc::make_mut(list);
    match is_added {
        true => list.push(item.clone()),
        false => drop(list.iter().position(|own| own == item).map(|place| list.swap_remove(place))),
    }
    !list.is_empty()
}
