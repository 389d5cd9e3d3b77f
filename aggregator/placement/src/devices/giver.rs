//! What one query has given out so far, and what that leaves on each node.

use std::cell::RefCell;
use std::rc::Rc;

use muster_devices::{DeviceSet, Shelf, Supply, closest};
use muster_model::ArcStr;
use rustc_hash::FxHashMap;
use smallvec::SmallVec;

use super::shelve;
use crate::filters::node_affinity::reached;
use crate::index::{NodeSet, Slot, locate};
use crate::place::Query;
use crate::{Given, Grant, Reach};

pub(crate) struct Giver<'a> {
    query: Query<'a>,
    /// The nodes that each common slice reaches, once that has been asked.
    reaches: Option<Vec<NodeSet>>,
    /// By which of the common slices are in reach.
    commons: RefCell<FxHashMap<Vec<bool>, Rc<Shelf>>>,
    taken: FxHashMap<Slot, DeviceSet>,
    taken_in_common: Vec<Given>,
}

/// All that one node can reach. The common devices are numbered on from its own.
pub(crate) struct View<'a> {
    pub own: Option<&'a dyn Supply>,
    pub common: Option<Rc<Shelf>>,
    pub held: DeviceSet,
}

impl View<'_> {
    pub fn supplies(&self) -> SmallVec<[&dyn Supply; 2]> {
        self.own.into_iter().chain(self.common.as_deref().map(|it| it as _)).collect()
    }

    pub fn own_count(&self) -> usize {
        self.own.map_or(0, |own| own.layout().devices.len())
    }

    pub fn give(&self, mut place: usize, request: ArcStr, is_admin: bool) -> Option<Given> {
        let supply: &dyn Supply = match place.checked_sub(self.own_count()) {
            Some(in_common) => {
                place = in_common;
                self.common.as_deref()?
            }
            None => self.own?,
        };
        let device = supply.layout().devices.get(place)?;
        Some(Given {
            request,
            driver: device.traits.driver.clone(),
            pool: supply.pool_name(device.pool).into(),
            device: device.name.clone(),
            uuid: supply.uuid(place).cloned(),
            index: device.index,
            resource: device.resource.clone(),
            is_admin,
        })
    }
}

impl<'a> Giver<'a> {
    pub fn new(query: Query<'a>) -> Self {
        let slices = query.index.holdings.common_slices.values();
        let reaches = (!query.pod.claims.is_empty() && slices.len() > 0)
            .then(|| slices.map(|slice| reached(query.index, &slice.reach)).collect());
        let (commons, taken, taken_in_common) = Default::default();
        Self { query, reaches, commons, taken, taken_in_common }
    }

    pub fn has_common_devices(&self) -> bool {
        self.reaches.is_some()
    }

    #[inline]
    pub fn view(&self, slot: Slot) -> View<'a> {
        let (own, held) = self.query.index.holdings.on(slot).unzip();
        let taken = if self.taken.is_empty() { None } else { self.taken.get(&slot) };
        let mut view =
            View { own, common: None, held: taken.or(held.flatten()).cloned().unwrap_or_default() };
        if let Some(reaches) = &self.reaches {
            self.add_common(&mut view, reaches.iter().map(|nodes| nodes.contains(slot)).collect());
        }
        view
    }

    fn add_common(&self, view: &mut View, in_reach: Vec<bool>) {
        let holdings = &self.query.index.holdings;
        let mut commons = self.commons.borrow_mut();
        let shelf = commons.entry(in_reach).or_insert_with_key(|in_reach| {
            let slices = holdings.common_slices.values().zip(in_reach).filter(|it| *it.1);
            Rc::new(shelve(slices.map(|(slice, _)| slice), None))
        });
        let holds =
            holdings.holds_in(&**shelf).map(|(given, _)| given).chain(&self.taken_in_common);
        let first = view.own_count();
        holds
            .filter_map(|given| locate(&**shelf, given))
            .for_each(|it| view.held.insert(first + it));
        view.common = Some(shelf.clone());
    }

    /// Notes that a replica has the device at `place`.
    pub fn take(&mut self, slot: Slot, view: &mut View, place: usize, given: &Given) {
        view.held.insert(place);
        if place >= view.own_count() {
            return self.taken_in_common.push(given.clone());
        }
        let holdings = &self.query.index.holdings;
        let before = || holdings.on(slot).and_then(|it| it.1).cloned().unwrap_or_default();
        self.taken.entry(slot).or_insert_with(before).insert(place);
    }

    /// Where a claim with this device, given on `slot`, can be used from.
    pub fn narrow(&self, reach: &mut Reach, slot: Slot, given: &Given, is_own: bool) {
        if is_own {
            return reach.node = Some(self.query.index.name(slot).clone());
        }
        let slices = self.query.index.holdings.common_slices.values();
        let mut holding =
            slices.filter(|it| (&it.driver, &it.pool) == (&given.driver, &given.pool));
        let slice =
            holding.find(|slice| slice.devices.iter().any(|(name, _)| *name == given.device));
        for terms in slice.iter().flat_map(|slice| &slice.reach.selectors) {
            if !reach.selectors.contains(terms) {
                reach.selectors.push(terms.clone());
            }
        }
    }

    /// The closest free cards for the pod's plain requests. A node whose rules offer more of a resource
    /// than it has cards shares them in some way of its own, so none is named.
    pub fn give_cards(&mut self, slot: Slot) -> Option<Grant> {
        let Query { index, pod, .. } = self.query;
        let mut wanted = pod.requests.amounts.iter().filter(|it| it.0.contains('/')).peekable();
        wanted.peek()?;
        let (mut view, mut grant) = (self.view(slot), Grant::default());
        let devices = &view.own?.layout().devices;
        for (resource, count) in wanted {
            let is_of = |place: &usize| devices[*place].resource.as_ref() == Some(resource);
            let free: Vec<_> =
                (0..devices.len()).filter(|it| is_of(it) && !view.held.contains(*it)).collect();
            let (count, cards) = (*count as usize, (0..devices.len()).filter(is_of).count());
            let lost: i64 =
                index.holdings.lost_cards(slot).filter(|it| it.0 == resource).map(|it| it.1).sum();
            let is_shared = index.usage.amounts(slot, resource).allocatable > cards as i64 + lost;
            if free.len() < count || is_shared {
                continue;
            }
            for place in closest(devices, free, count) {
                let given = view.give(place, resource.clone().into(), false)?;
                self.take(slot, &mut view, place, &given);
                grant.devices.push(given);
            }
        }
        (!grant.devices.is_empty()).then_some(grant)
    }
}
