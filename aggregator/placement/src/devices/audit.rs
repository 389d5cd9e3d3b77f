//! Reads devices back: what a node has, and whether a replica still has what it was given.

use muster_devices::{Device, Supply, Traits};
use muster_model::{ArcStr, Name};

use super::{Giver, shelve};
use crate::filters::node_affinity::reached;
use crate::index::locate;
use crate::place::Query;
use crate::{Bound, Given, Grant, Index};

/// One of a node's own devices.
pub struct Listed {
    pub name: ArcStr,
    pub pool: ArcStr,
    pub traits: Traits,
    pub uuid: Option<ArcStr>,
    pub index: Option<u32>,
    pub is_held: bool,
    /// Why it is given to nobody.
    pub fault: Option<ArcStr>,
}

impl Listed {
    pub fn is(&self, given: &Given) -> bool {
        (&self.traits.driver, &self.pool) == (&given.driver, &given.pool)
            && self
                .uuid
                .as_ref()
                .zip(given.uuid.as_ref())
                .map_or(self.name == given.device, |(a, b)| a == b)
    }
}

impl Index {
    pub fn devices_of(&self, node: &str) -> Vec<Listed> {
        let Some((supply, held)) = self.slot_of(node).and_then(|it| self.holdings.on(it)) else {
            return Vec::new();
        };
        let listed = |device: &Device, marks| Listed {
            name: device.name.clone(),
            pool: supply.pool_name(device.pool).into(),
            traits: device.traits.with_marks(marks),
            uuid: None,
            index: device.index,
            is_held: false,
            fault: None,
        };
        let (layout, no_marks) = (supply.layout(), Vec::new());
        let offered =
            layout.devices.iter().zip(supply.marks()).enumerate().map(|(place, (it, marks))| {
                Listed {
                    uuid: supply.uuid(place).cloned(),
                    is_held: held.is_some_and(|held| held.contains(place)),
                    ..listed(it, marks)
                }
            });
        let withheld = layout.withheld.iter();
        offered
            .chain(
                withheld
                    .map(|(it, why)| Listed { fault: Some(why.clone()), ..listed(it, &no_marks) }),
            )
            .collect()
    }

    /// What has become of a device that a replica on `node` was given, unless it is well.
    pub(crate) fn fate(&self, node: &Name, given: &Given) -> Option<String> {
        let slot = self.slot_of(node)?;
        let own = self.holdings.on(slot).map(|(own, _)| own);
        if let Some((own, place)) = own.and_then(|own| Some((own, locate(own, given)?))) {
            let is_other = own.uuid(place).zip(given.uuid.as_ref()).is_some_and(|(a, b)| a != b);
            return is_other.then(|| "another device in its place".into());
        }
        let slices = self.holdings.common_slices.values().filter(|slice| slice.pool == given.pool);
        let common = shelve(slices.filter(|it| reached(self, &it.reach).contains(slot)), None);
        let mut withheld = own.into_iter().flat_map(|own| &own.layout().withheld);
        match withheld
            .find(|(it, _)| (&it.traits.driver, &it.name) == (&given.driver, &given.device))
        {
            Some((_, why)) => Some(format!("that {why}")),
            None => locate(&common as &dyn Supply, given).is_none().then(|| "it gone".into()),
        }
    }

    /// A device of `grant` that someone holds already, other than by the same claim.
    pub fn conflict<'a>(&self, grant: &'a Grant) -> Option<&'a Given> {
        let own = grant.shared.as_ref().and_then(|(claim, _)| self.holdings.allocation(claim));
        let is_own = |given: &Given| {
            let mut devices = own.iter().flat_map(|own| &own.devices);
            devices.any(|it| {
                (&it.driver, &it.pool, &it.device) == (&given.driver, &given.pool, &given.device)
            })
        };
        grant.devices.iter().find(|it| !it.is_admin && self.holdings.is_held(it) && !is_own(it))
    }

    /// `bound` with the numbers that its cards on `node` have now, if any is another. Cards are
    /// numbered without a gap, so the loss of one renumbers those above it.
    pub fn renumbered(&self, bound: &Bound, node: &Name) -> Option<Bound> {
        let (own, _) = self.holdings.on(self.slot_of(node)?)?;
        let layout = own.layout();
        let number = |given: &Given| {
            let all = layout.devices.iter().chain(layout.withheld.iter().map(|it| &it.0));
            let mut cards = all.filter(|it| it.traits.driver == given.driver);
            let offered = locate(own, given).map(|place| &layout.devices[place]);
            let card = offered.or_else(|| cards.clone().find(|it| it.name == given.device));
            // One that is away keeps its number until another has it.
            let old = given.index.filter(|_| cards.all(|it| it.index != given.index));
            card.and_then(|it| it.index).or(old)
        };
        let is_stale = |given: &Given| given.resource.is_some() && number(given) != given.index;
        let has_stale = |position: &usize| {
            bound.nodes[*position] == *node
                && bound.grants(*position).iter().flat_map(|it| &it.devices).any(is_stale)
        };
        let mut stale = (0..bound.nodes.len()).filter(has_stale).peekable();
        stale.peek()?;
        let mut grants: Vec<_> =
            (0..bound.nodes.len()).map(|it| bound.grants(it).to_vec()).collect();
        for position in stale {
            let devices = grants[position].iter_mut().flat_map(|it| &mut it.devices);
            devices.filter(|it| is_stale(it)).for_each(|it| it.index = number(it));
        }
        Some(bound.clone().with_grants(grants))
    }

    /// `bound`, which is in the index, with cards for the replicas that request some and have none.
    pub fn with_cards(&self, bound: &Bound) -> Option<Bound> {
        let (mut index, mut grants, mut has_changed) = (None, Vec::new(), false);
        for part in bound.parts() {
            for position in part.positions {
                let mut own = bound.grants(position).to_vec();
                let slot = self
                    .slot_of(&bound.nodes[position])
                    .filter(|_| own.iter().all(|it| !it.claim.is_empty()));
                let query = Query::new(index.as_ref().unwrap_or(self), part.pod);
                if let Some(cards) = slot.and_then(|slot| Giver::new(query).give_cards(slot)) {
                    index
                        .get_or_insert_with(|| self.clone())
                        .count_grants([&cards].into_iter(), true);
                    own.push(cards);
                    has_changed = true;
                }
                grants.push(own);
            }
        }
        has_changed.then(|| bound.clone().with_grants(grants))
    }
}
