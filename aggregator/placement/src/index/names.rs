//! Each slot's name, and the order of names, which settles ties.

use std::num::NonZero;

use muster_model::Name;
use wide::i16x8;

use super::{BLOCK, LANES, Lanes, Slot, Word};
use crate::persistent::{Column, Pieces, Table};

/// Orders as the name does. Its start as a number settles most cases without following a pointer.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct NameOrder<'a>(u128, &'a Name);

/// A score and the start of a name as one number. The greater is the better node; of two that
/// are equal, either may be.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(Rust, packed(8))]
pub(crate) struct Standing(u128);

impl Standing {
    const NAME_BITS: u32 = u128::BITS - u16::BITS;

    #[inline]
    pub fn new(score: u16, name: NameOrder) -> Self {
        Self(!name.0 >> u16::BITS).plus(score)
    }

    #[inline]
    pub fn plus(self, score: u16) -> Self {
        Self(self.0 + (u128::from(score) << Self::NAME_BITS))
    }
}

/// The one of some nodes in a block that none of the others can beat on resources and name.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Leader {
    pub among: NonZero<Word>,
    pub place: u8,
    /// Its score may in truth be lower.
    pub standing: Standing,
}

/// A slot that is not held has a stale name.
#[derive(Clone, Debug)]
pub(crate) struct NameBlock {
    names: [Name; BLOCK],
    starts: [u128; BLOCK],
    /// The places in the block, from the last name to the first.
    pub by_precedence: [u8; BLOCK],
    /// Where each place stands in that list.
    pub precedence: Lanes<i16x8>,
}

impl NameBlock {
    fn filled_with(name: &Name) -> Self {
        Self {
            names: std::array::from_fn(|_| name.clone()),
            starts: [start_of(name); BLOCK],
            by_precedence: std::array::from_fn(|place| place as u8),
            precedence: Lanes::default(),
        }
    }

    #[inline]
    pub fn order(&self, place: usize) -> NameOrder<'_> {
        NameOrder(self.starts[place], &self.names[place])
    }

    fn set(&mut self, place: usize, name: &Name) {
        (self.names[place], self.starts[place]) = (name.clone(), start_of(name));
        let mut list = self.by_precedence;
        let old = list.iter().position(|other| usize::from(*other) == place).unwrap_or(0);
        list[old..].rotate_left(1);
        let is_later = |other: &u8| self.order((*other).into()) > self.order(place);
        let new = list[..BLOCK - 1].partition_point(is_later);
        list[new..].rotate_right(1);
        for (precedence, place) in (0..).zip(list.map(usize::from)) {
            self.precedence[place / LANES].as_mut_array()[place % LANES] = precedence;
        }
        self.by_precedence = list;
    }
}

fn start_of(name: &Name) -> u128 {
    let mut start = [0; 16];
    start.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte);
    u128::from_be_bytes(start)
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Names {
    slots: Table<Name, u32>,
    pub blocks: Pieces<NameBlock>,
    /// Every slot below this has been given out.
    end: usize,
    /// As many as are not in `slots`.
    vacant: Column<u32>,
}

impl Names {
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
    }

    pub fn slot(&self, name: &str) -> Option<Slot> {
        self.slots.get(name).map(|slot| *slot as Slot)
    }

    pub fn name(&self, slot: Slot) -> &Name {
        &self.blocks[slot / BLOCK].names[slot % BLOCK]
    }

    pub fn order(&self, slot: Slot) -> NameOrder<'_> {
        self.blocks[slot / BLOCK].order(slot % BLOCK)
    }

    /// Gives a slot to a name that has none.
    pub fn add(&mut self, name: &Name) -> Slot {
        let slot = match self.end - self.slots.len() {
            0 => self.end,
            vacant => self.vacant[vacant - 1] as Slot,
        };
        self.end = self.end.max(slot + 1);
        if slot / BLOCK == self.blocks.len() {
            self.blocks.push(NameBlock::filled_with(name));
        }
        self.blocks[slot / BLOCK].set(slot % BLOCK, name);
        self.slots.insert(name.clone(), slot as u32);
        slot
    }

    pub fn release(&mut self, slot: Slot) {
        let name = self.name(slot).clone();
        if self.slot(&name) == Some(slot) {
            self.vacant[self.end - self.slots.len()] = slot as u32;
            self.slots.remove(&name);
        }
    }
}
