//! What each node can give, and what is bound there takes, in the scheduler's steps.

use std::sync::LazyLock;

use muster_model::{LabelKey, Resources};
use rustc_hash::FxHashMap;

use super::{NodeSet, Slot};
use crate::pod::{CPU, MEMORY, PODS, Requests, quantity, steps};

/// One resource that every node has.
#[derive(Clone, Debug, Default)]
pub(crate) struct Column {
    pub allocatable: Vec<i64>,
    /// Negative on an overcommitted node.
    pub free: Vec<i64>,
}

impl Column {
    pub fn requested(&self, slot: Slot) -> i64 {
        self.allocatable[slot].wrapping_sub(self.free[slot])
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amounts {
    pub allocatable: i64,
    pub free: i64,
}

/// A node's CPU and memory as pairs of floats, which one instruction divides.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Load {
    pub allocatable: [f64; 2],
    pub requested: [f64; 2],
    pub scored: [f64; 2],
    /// Whether the node has both, and so little that float quotients truncate as integer ones do.
    pub is_ordinary: bool,
}

/// Sums wrap, so that removing a pod always undoes adding it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    pub cpu: Column,
    pub memory: Column,
    pub pods: Column,
    /// The sum of [`Requests::scored`].
    pub scored: Vec<[i64; 2]>,
    /// Follows from the columns above.
    pub loads: Vec<Load>,
    /// Other resources, only where they are had or taken.
    others: FxHashMap<LabelKey, FxHashMap<Slot, Amounts>>,
    /// The keys of `others` that list each slot.
    others_of_slot: Vec<Vec<LabelKey>>,
}

impl Usage {
    pub fn is_empty(&self) -> bool {
        self.others.is_empty()
    }

    pub fn add_slot(&mut self) {
        for column in [&mut self.cpu, &mut self.memory, &mut self.pods] {
            column.allocatable.push(0);
            column.free.push(0);
        }
        self.scored.push([0; 2]);
        self.loads.push(Load::default());
        self.others_of_slot.push(Vec::new());
    }

    pub fn set_allocatable(&mut self, slot: Slot, allocatable: &Resources) {
        let mut resources = self.resources_of(slot);
        resources.retain(|resource| !allocatable.contains_key(resource));
        for resource in resources.iter().chain(allocatable.keys()) {
            let new = allocatable.get(resource).map_or(0, |amount| steps(resource, *amount));
            let change = new - self.amounts(slot, resource).allocatable;
            self.adjust(slot, resource, change, change);
        }
        self.update_load(slot);
    }

    pub fn count(&mut self, slot: Slot, requests: &Requests, pods: i64) {
        self.pods.free[slot] -= pods;
        for (resource, amount) in &requests.amounts {
            self.adjust(slot, resource, 0, -pods * amount);
        }
        for (sum, amount) in self.scored[slot].iter_mut().zip(requests.scored) {
            *sum = sum.wrapping_add(pods * amount);
        }
        self.update_load(slot);
    }

    fn update_load(&mut self, slot: Slot) {
        let columns = [&self.cpu, &self.memory];
        self.loads[slot] = Load {
            allocatable: columns.map(|column| column.allocatable[slot] as f64),
            requested: columns.map(|column| column.requested(slot) as f64),
            scored: self.scored[slot].map(|sum| sum as f64),
            is_ordinary: columns
                .iter()
                .all(|column| (1..1 << 46).contains(&column.allocatable[slot])),
        };
    }

    pub fn amounts(&self, slot: Slot, resource: &str) -> Amounts {
        match self.column(resource) {
            Some(Column { allocatable, free }) => {
                Amounts { allocatable: allocatable[slot], free: free[slot] }
            }
            None => *self.others.get(resource).and_then(|nodes| nodes.get(&slot)).unwrap_or(&NONE),
        }
    }

    pub fn requested(&self, slot: Slot) -> Resources {
        let entry = |resource: LabelKey| {
            let Amounts { allocatable, free } = self.amounts(slot, &resource);
            let requested = quantity(&resource, allocatable.wrapping_sub(free));
            (allocatable != free).then_some((resource, requested))
        };
        self.resources_of(slot).into_iter().filter_map(entry).collect()
    }

    /// The slots with less than `amount` free, vacant ones among them.
    pub fn short_of(&self, resource: &str, amount: i64) -> NodeSet {
        let slots = self.scored.len();
        if let Some(column) = self.column(resource) {
            // The sign of a difference, unlike a 64-bit comparison, vectorises on any x86-64.
            let is_short = |free: &i64| (free.wrapping_sub(amount) as u64 >> 63) as usize;
            let blocks = column.free.chunks(usize::BITS as usize).map(|chunk| {
                if chunk.iter().fold(0, |any, free| any | is_short(free)) == 0 {
                    return 0;
                }
                chunk.iter().rev().fold(0, |block, free| block << 1 | is_short(free))
            });
            return NodeSet::with_capacity_and_blocks(slots, blocks);
        }
        let mut short = NodeSet::with_capacity(slots);
        short.insert_range(..);
        for (slot, amounts) in self.others.get(resource).into_iter().flatten() {
            short.set(*slot, amounts.free < amount);
        }
        short
    }

    /// The resources that are had or taken on some node.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        [CPU, MEMORY, PODS].into_iter().chain(self.others.keys().map(LabelKey::as_str))
    }

    fn resources_of(&self, slot: Slot) -> Vec<LabelKey> {
        static COMMON: LazyLock<[LabelKey; 3]> =
            LazyLock::new(|| [CPU, MEMORY, PODS].map(LabelKey::literal));
        COMMON.iter().chain(&self.others_of_slot[slot]).cloned().collect()
    }

    fn column(&self, resource: &str) -> Option<&Column> {
        match resource {
            CPU => Some(&self.cpu),
            MEMORY => Some(&self.memory),
            PODS => Some(&self.pods),
            _ => None,
        }
    }

    fn adjust(&mut self, slot: Slot, resource: &LabelKey, allocatable: i64, free: i64) {
        let old = self.amounts(slot, resource);
        let new = Amounts {
            allocatable: old.allocatable + allocatable,
            free: old.free.wrapping_add(free),
        };
        let column = match resource.as_str() {
            CPU => &mut self.cpu,
            MEMORY => &mut self.memory,
            PODS => &mut self.pods,
            _ => return self.set_other(slot, resource, new),
        };
        (column.allocatable[slot], column.free[slot]) = (new.allocatable, new.free);
    }

    fn set_other(&mut self, slot: Slot, resource: &LabelKey, amounts: Amounts) {
        if amounts != NONE {
            if self.others.entry(resource.clone()).or_default().insert(slot, amounts).is_none() {
                self.others_of_slot[slot].push(resource.clone());
            }
        } else if let Some(nodes) = self.others.get_mut(resource) {
            nodes.remove(&slot);
            self.others_of_slot[slot].retain(|other| other != resource);
            if nodes.is_empty() {
                self.others.remove(resource);
            }
        }
    }
}

const NONE: Amounts = Amounts { allocatable: 0, free: 0 };
