//! A number for each node, kept as one set of nodes for each binary digit.
//!
//! Adding to a whole zone is then a few passes over bitmaps, and the same bitmaps say which nodes
//! have equal numbers.

use crate::Index;
use crate::index::{BLOCK, NodeSet, Slot, Topology, Word};

pub(super) struct Tally {
    slot_count: usize,
    /// The lowest first.
    digits: Vec<NodeSet>,
}

fn one_digits(amount: u64) -> impl Iterator<Item = usize> {
    let digits = u64::BITS - amount.leading_zeros();
    (0..digits as usize).filter(move |digit| amount >> digit & 1 == 1)
}

impl Tally {
    pub fn new(index: &Index) -> Self {
        Self { slot_count: index.slot_count(), digits: Vec::new() }
    }

    /// The highest first.
    pub fn digits(&self) -> impl Iterator<Item = &NodeSet> {
        self.digits.iter().rev()
    }

    pub fn get(&self, slot: Slot) -> i64 {
        self.digits().fold(0, |number, nodes| number << 1 | i64::from(nodes.contains(slot)))
    }

    pub fn add(&mut self, nodes: &NodeSet, amount: u64) {
        one_digits(amount).for_each(|digit| self.carry(nodes.clone(), digit));
    }

    #[inline]
    pub fn add_at(&mut self, slot: Slot, amount: u64) {
        let (mut carry, mut digit) = (amount, 0);
        while carry != 0 {
            let word = &mut self.digit(digit).as_mut_slice()[slot / BLOCK];
            let had = (*word >> (slot % BLOCK)) as u64 & 1;
            *word ^= (carry as Word & 1) << (slot % BLOCK);
            (carry, digit) = ((carry + had) >> 1, digit + 1);
        }
    }

    /// Adds each amount to all the nodes in its slot's domain. Returns whether any had a domain.
    pub fn add_to_domains(&mut self, topology: Topology, amounts: &[(Slot, u64)]) -> bool {
        if topology.is_per_node {
            let inside = amounts.iter().filter(|(slot, _)| topology.domain(*slot).is_some());
            inside.clone().for_each(|(slot, amount)| self.add_at(*slot, *amount));
            return inside.clone().next().is_some();
        }
        let sums = topology.sum_by_domain(amounts);
        for digit in one_digits(sums.iter().fold(0, |all, (_, sum)| all | sum)) {
            let mut nodes = NodeSet::with_capacity(self.slot_count);
            let having = sums.iter().filter(|(_, sum)| sum >> digit & 1 == 1);
            having.for_each(|(domain, _)| topology.add_members(*domain, &mut nodes));
            self.carry(nodes, digit);
        }
        !sums.is_empty()
    }

    fn carry(&mut self, mut nodes: NodeSet, mut digit: usize) {
        while !nodes.is_clear() {
            let words = self.digit(digit).as_mut_slice().iter_mut();
            for (word, carried) in words.zip(nodes.as_mut_slice()) {
                (*word, *carried) = (*word ^ *carried, *word & *carried);
            }
            digit += 1;
        }
    }

    #[inline]
    fn digit(&mut self, digit: usize) -> &mut NodeSet {
        if self.digits.len() <= digit {
            self.digits.resize_with(digit + 1, || NodeSet::with_capacity(self.slot_count));
        }
        &mut self.digits[digit]
    }
}
