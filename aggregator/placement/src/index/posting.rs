//! The nodes that carry one label or taint.

use super::{NodeSet, Slot};

/// Past this a list becomes a bitmap, and at half of it a list again.
const LONGEST_LIST: usize = 256;

#[derive(Clone, Debug)]
pub(crate) enum Posting {
    /// Sorted. A bitmap for each host name would take space quadratic in the fleet.
    List(Vec<u32>),
    Bitmap {
        nodes: NodeSet,
        count: usize,
    },
}

impl Default for Posting {
    fn default() -> Self {
        Self::List(Vec::new())
    }
}

impl Posting {
    pub fn len(&self) -> usize {
        match self {
            Self::List(slots) => slots.len(),
            Self::Bitmap { count, .. } => *count,
        }
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    pub fn insert(&mut self, slot: Slot) {
        match self {
            Self::List(slots) => {
                if let Err(place) = slots.binary_search(&(slot as u32)) {
                    slots.insert(place, slot as u32);
                }
                if slots.len() > LONGEST_LIST {
                    let nodes = slots.iter().map(|slot| *slot as Slot).collect();
                    *self = Self::Bitmap { nodes, count: slots.len() };
                }
            }
            Self::Bitmap { nodes, count } => {
                nodes.grow(slot + 1);
                *count += usize::from(!nodes.put(slot));
            }
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        match self {
            Self::List(slots) => slots.retain(|other| *other as Slot != slot),
            Self::Bitmap { nodes, count } if nodes.contains(slot) => {
                nodes.remove(slot);
                *count -= 1;
                if *count < LONGEST_LIST / 2 {
                    *self = Self::List(nodes.ones().map(|slot| slot as u32).collect());
                }
            }
            Self::Bitmap { .. } => {}
        }
    }

    pub fn for_each(&self, visit: impl FnMut(Slot)) {
        match self {
            Self::List(slots) => slots.iter().map(|slot| *slot as Slot).for_each(visit),
            Self::Bitmap { nodes, .. } => nodes.ones().for_each(visit),
        }
    }

    pub fn meets(&self, set: &NodeSet) -> bool {
        match self {
            Self::List(slots) => slots.iter().any(|slot| set.contains(*slot as Slot)),
            Self::Bitmap { nodes, .. } => !nodes.is_disjoint(set),
        }
    }

    pub fn add_to(&self, set: &mut NodeSet) {
        match self {
            Self::List(slots) => slots.iter().for_each(|slot| set.insert(*slot as Slot)),
            Self::Bitmap { nodes, .. } => set.union_with(nodes),
        }
    }
}
