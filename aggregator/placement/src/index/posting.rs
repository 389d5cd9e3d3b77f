//! The nodes that carry one label or taint.

use super::{BLOCK, NodeSet, Slot, Word};
use crate::persistent::Shared;

/// The slots in one piece of a bitmap.
const PAGE: usize = 8_192;
/// A list becomes a bitmap once that is smaller, but within these lengths.
const SHORT_LIST: usize = 64;
const LONGEST_LIST: usize = 4_096;

type Page = [Word; PAGE / BLOCK];

#[derive(Clone, Debug, Default)]
pub(crate) enum Posting {
    #[default]
    Empty,
    /// A host name needs no allocation.
    One(u32),
    /// Sorted.
    List(Shared<Vec<u32>>),
    Bitmap(Shared<Bitmap>),
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Bitmap {
    pages: Vec<Option<Shared<Page>>>,
    count: usize,
}

impl Bitmap {
    #[inline]
    fn set(&mut self, slot: Slot, is_member: bool) {
        if self.pages.len() <= slot / PAGE {
            self.pages.resize(slot / PAGE + 1, None);
        }
        let page = self.pages[slot / PAGE].get_or_insert_with(|| Shared::new([0; _]));
        let (word, bit) = (&mut Shared::make_mut(page)[slot % PAGE / BLOCK], 1 << (slot % BLOCK));
        if (*word & bit != 0) != is_member {
            *word ^= bit;
            self.count = if is_member { self.count + 1 } else { self.count - 1 };
        }
    }

    fn slots(&self) -> Vec<u32> {
        let mut nodes = NodeSet::with_capacity(self.pages.len() * PAGE);
        self.add_to(&mut nodes);
        nodes.ones().map(|slot| slot as u32).collect()
    }

    fn add_to(&self, set: &mut NodeSet) {
        for (words, page) in set.as_mut_slice().chunks_mut(PAGE / BLOCK).zip(&self.pages) {
            let Some(page) = page else { continue };
            words.iter_mut().zip(&**page).for_each(|(word, own)| *word |= own);
        }
    }

    fn meets(&self, set: &NodeSet) -> bool {
        set.as_slice().chunks(PAGE / BLOCK).zip(&self.pages).any(|(words, page)| {
            page.as_ref().is_some_and(|page| words.iter().zip(&**page).any(|(a, b)| a & b != 0))
        })
    }
}

impl Posting {
    pub fn len(&self) -> usize {
        match self {
            Self::Empty => 0,
            Self::One(_) => 1,
            Self::List(slots) => slots.len(),
            Self::Bitmap(bitmap) => bitmap.count,
        }
    }

    pub fn is_empty(&self) -> bool {
        matches!(self, Self::Empty)
    }

    /// The nodes, if they are few for the size of the fleet.
    pub fn as_list(&self) -> Option<&[u32]> {
        match self {
            Self::Empty => Some(&[]),
            Self::One(slot) => Some(std::slice::from_ref(slot)),
            Self::List(slots) => Some(slots),
            Self::Bitmap(_) => None,
        }
    }

    #[inline]
    pub fn insert(&mut self, slot: Slot) {
        match self {
            Self::Bitmap(bitmap) => Shared::make_mut(bitmap).set(slot, true),
            _ => self.insert_listed(slot as u32),
        }
    }

    fn insert_listed(&mut self, slot: u32) {
        match self {
            Self::Empty => *self = Self::One(slot),
            Self::One(only) if *only != slot => {
                *self = Self::List(Shared::new(vec![slot.min(*only), slot.max(*only)]));
            }
            Self::List(slots) => {
                let slots = Shared::make_mut(slots);
                if slots.last() < Some(&slot) {
                    slots.push(slot);
                } else if let Err(place) = slots.binary_search(&slot) {
                    slots.insert(place, slot);
                }
                let as_large_as_bitmap = slots[slots.len() - 1] / u32::BITS;
                if slots.len() > (as_large_as_bitmap as usize).clamp(SHORT_LIST, LONGEST_LIST) {
                    let mut bitmap = Bitmap::default();
                    slots.iter().for_each(|slot| bitmap.set(*slot as Slot, true));
                    *self = Self::Bitmap(Shared::new(bitmap));
                }
            }
            Self::One(_) | Self::Bitmap(_) => {}
        }
    }

    pub fn remove(&mut self, slot: Slot) {
        match self {
            Self::One(only) if *only as Slot == slot => *self = Self::Empty,
            Self::Empty | Self::One(_) => {}
            Self::List(slots) => {
                if let Ok(place) = slots.binary_search(&(slot as u32)) {
                    Shared::make_mut(slots).remove(place);
                }
                if let [only] = slots[..] {
                    *self = Self::One(only);
                }
            }
            Self::Bitmap(bitmap) => {
                Shared::make_mut(bitmap).set(slot, false);
                if bitmap.count < SHORT_LIST / 2 {
                    *self = Self::List(Shared::new(bitmap.slots()));
                }
            }
        }
    }

    pub fn meets(&self, set: &NodeSet) -> bool {
        match self {
            Self::Empty => false,
            Self::One(slot) => set.contains(*slot as Slot),
            Self::List(slots) => slots.iter().any(|slot| set.contains(*slot as Slot)),
            Self::Bitmap(bitmap) => bitmap.meets(set),
        }
    }

    /// The sum of its slots' amounts.
    pub fn sum(&self, amounts: &[u32]) -> usize {
        let sum = |slots: &[u32]| slots.iter().map(|slot| amounts[*slot as Slot] as usize).sum();
        match self {
            Self::Bitmap(bitmap) => sum(&bitmap.slots()),
            _ => self.as_list().map_or(0, sum),
        }
    }

    /// `set` must have room for every slot.
    pub fn add_to(&self, set: &mut NodeSet) {
        match self {
            Self::Empty => {}
            Self::One(slot) => set.insert(*slot as Slot),
            Self::List(slots) => slots.iter().for_each(|slot| set.insert(*slot as Slot)),
            Self::Bitmap(bitmap) => bitmap.add_to(set),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn it_holds_the_same_nodes_in_every_form() {
        let mut random = fastrand::Rng::with_seed(1);
        let mut slots: Vec<_> = (0..3 * PAGE).collect();
        random.shuffle(&mut slots);
        let (mut posting, mut expected) = (Posting::default(), NodeSet::with_capacity(3 * PAGE));
        for is_member in [true, false] {
            for slot in slots.iter().copied().take(1_000) {
                if is_member {
                    posting.insert(slot)
                } else {
                    posting.remove(slot)
                }
                expected.set(slot, is_member);
                let [mut found, mut one] = [(); 2].map(|()| NodeSet::with_capacity(3 * PAGE));
                posting.add_to(&mut found);
                one.insert(slot);
                assert!(found == expected && posting.len() == expected.count_ones(..));
                assert_eq!(posting.meets(&one), is_member);
            }
            assert_eq!(matches!(posting, Posting::Bitmap(_)), is_member);
        }
        assert!(posting.is_empty());
    }
}
