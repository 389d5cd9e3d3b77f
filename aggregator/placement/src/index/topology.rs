//! The fleet as one label key divides it into domains.

use muster_model::LabelValue;
use rustc_hash::FxHashMap;

use super::dictionary::{Key, KeyId};
use super::{BLOCK, Index, NodeSet, Posting, Slot};

/// Reading one node's labels misses the cache, and takes as long as this many words of a bitmap.
const WORDS_PER_LOOKUP: usize = 128;

/// The number of the nodes' label or, where each node has a value of its own, its slot.
pub(crate) type Domain = u32;

#[derive(Clone, Copy)]
pub(crate) struct Topology<'a> {
    index: &'a Index,
    key: Option<(KeyId, &'a Key)>,
    /// Whether no two nodes share a domain, as with host names.
    pub is_per_node: bool,
    /// Whether every node has the key.
    is_total: bool,
}

impl Index {
    pub(crate) fn topology(&self, key: &str) -> Topology<'_> {
        let key = self.labels.dictionary.key(key);
        let (values, nodes) = key.map_or((0, 0), |(_, key)| {
            (key.values.len(), self.labels.dictionary.nodes_with(key).len())
        });
        Topology {
            index: self,
            key,
            is_per_node: values == nodes,
            is_total: nodes == self.node_count,
        }
    }
}

impl<'a> Topology<'a> {
    /// Each value of the key with its nodes, in no order.
    pub fn domains(self) -> impl Iterator<Item = (&'a LabelValue, &'a Posting)> {
        let values = self.key.into_iter().flat_map(|(_, key)| key.values.iter());
        values.map(move |(value, id)| (value, &self.index.labels.dictionary.labels[*id].nodes))
    }

    #[inline]
    pub fn domain(&self, slot: Slot) -> Option<Domain> {
        if self.is_per_node && self.is_total {
            return self.index.live.contains(slot).then_some(slot as Domain);
        }
        let label = self.index.labels.label(slot, self.key?.0)?;
        Some(if self.is_per_node { slot as Domain } else { label })
    }

    pub fn add_members(&self, domain: Domain, nodes: &mut NodeSet) {
        if self.is_per_node {
            nodes.insert(domain as Slot);
        } else {
            self.index.labels.dictionary.labels[domain].nodes.add_to(nodes);
        }
    }

    /// The nodes that have the key.
    pub fn nodes(&self) -> NodeSet {
        match self.key {
            Some((_, key)) => self.index.nodes_in(self.index.labels.dictionary.nodes_with(key)),
            None => self.index.no_nodes(),
        }
    }

    /// Adds to `nodes` all that share a domain with `slot`.
    pub fn add_domain_of(&self, slot: Slot, nodes: &mut NodeSet) {
        self.domain(slot).into_iter().for_each(|domain| self.add_members(domain, nodes));
    }

    /// The nodes that share a domain with one of `slots`.
    pub fn around(&self, slots: impl IntoIterator<Item = Slot>) -> NodeSet {
        let mut nodes = self.index.no_nodes();
        slots.into_iter().for_each(|slot| {
            if !nodes.contains(slot) {
                self.add_domain_of(slot, &mut nodes);
            }
        });
        nodes
    }

    /// Sums amounts above zero by their slots' domains. Domains that get none are left out.
    pub fn sum_by_domain(&self, amounts: &[(Slot, u64)]) -> Vec<(Domain, u64)> {
        let Some((_, key)) = self.key else { return Vec::new() };
        let (domains, slots) = (key.values.len(), self.index.slot_count());
        let digits = (usize::BITS - domains.leading_zeros()) as usize;
        let words = (domains * slots / BLOCK).min(slots) * digits;
        if !self.is_per_node && words < amounts.len() * WORDS_PER_LOOKUP {
            return self.sum_by_bitmaps(key, digits, amounts);
        }
        let mut sums = FxHashMap::default();
        for (slot, amount) in amounts {
            if let Some(domain) = self.domain(*slot) {
                *sums.entry(domain).or_default() += amount;
            }
        }
        sums.into_iter().collect()
    }

    /// Numbers the domains from 1, and reads a slot's number from a bitmap for each binary digit.
    fn sum_by_bitmaps(
        &self,
        key: &Key,
        digits: usize,
        amounts: &[(Slot, u64)],
    ) -> Vec<(Domain, u64)> {
        let mut sums: Vec<_> = key.values.values().map(|domain| (*domain, 0)).collect();
        let with_digit = |digit: usize| {
            let mut nodes = self.index.no_nodes();
            let having = (1..).zip(&sums).filter(|(number, _)| number >> digit & 1 == 1);
            having.for_each(|(_, (domain, _))| self.add_members(*domain, &mut nodes));
            nodes
        };
        let digits: Vec<_> = (0..digits).rev().map(with_digit).collect();
        for (slot, amount) in amounts {
            let number = digits.iter().fold(0, |n, set| n << 1 | usize::from(set.contains(*slot)));
            if number > 0 {
                sums[number - 1].1 += amount;
            }
        }
        sums.retain(|(_, sum)| *sum > 0);
        sums
    }

    /// How many domains hold one of `nodes`, which all have the key.
    pub fn count_domains(&self, nodes: &NodeSet) -> usize {
        let labels = &self.index.labels.dictionary.labels;
        match self.key {
            None => 0,
            Some(_) if self.is_per_node => nodes.count_ones(..),
            Some((_, key)) => {
                key.values.values().filter(|id| labels[**id].nodes.meets(nodes)).count()
            }
        }
    }
}
