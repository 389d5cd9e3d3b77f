//! Each node's labels, as a set that it shares with like nodes and a few of its own.

use std::sync::{Arc, Weak};

use muster_model::{Label, LabelKey, LabelValue, NodeLabels, Requirement, SharedLabels, Test};
use smallvec::SmallVec;

use super::dictionary::{Dictionary, KeyId, LabelId, Pair};
use super::{NodeSet, Slot};
use crate::persistent::{Column, Pool, Shared, Table};

type SetId = u32;

#[derive(Clone, Debug)]
struct LabelSet {
    /// Keeps another set from getting the address.
    source: Weak<SharedLabels>,
    pairs: Shared<[Pair]>,
    node_count: usize,
}

/// No key is in both.
#[derive(Clone, Debug, Default, PartialEq)]
struct Carried {
    set: Option<SetId>,
    own: SmallVec<[Pair; 3]>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LabelIndex {
    pub(super) dictionary: Dictionary,
    /// By the address of the shared labels.
    set_ids: Table<usize, SetId>,
    sets: Pool<LabelSet>,
    of_slot: Column<Carried>,
}

impl LabelIndex {
    pub fn is_empty(&self) -> bool {
        self.dictionary.is_empty() && self.set_ids.is_empty() && self.sets.is_empty()
    }

    pub fn set(&mut self, slot: Slot, labels: &NodeLabels) {
        let new = Carried { set: self.intern_set(labels.shared()), own: self.intern(labels.own()) };
        if self.of_slot.get(slot) == Some(&new) {
            return;
        }
        let old = std::mem::take(&mut self.of_slot[slot]);
        if old.set == new.set {
            self.dictionary.relabel(slot, &old.own, &new.own);
        } else {
            self.dictionary.relabel(slot, &self.pairs(&old), &self.pairs(&new));
            new.set.into_iter().for_each(|set| self.sets[set].node_count += 1);
            old.set.into_iter().for_each(|set| self.leave_set(set));
        }
        self.of_slot[slot] = new;
    }

    fn intern_set(&mut self, shared: &Arc<SharedLabels>) -> Option<SetId> {
        if shared.is_empty() {
            return None;
        }
        let address = Arc::as_ptr(shared).addr();
        self.set_ids.get(&address).copied().or_else(|| {
            let (source, pairs) = (Arc::downgrade(shared), self.intern::<Vec<_>>(shared).into());
            let id = self.sets.insert(LabelSet { source, pairs, node_count: 0 });
            self.set_ids.insert(address, id);
            Some(id)
        })
    }

    fn intern<Pairs: FromIterator<Pair> + AsMut<[Pair]>>(&mut self, labels: &[Label]) -> Pairs {
        // Keys are numbered as they first come, and come in much the same order on every node.
        let mut next_key = 0;
        let pairs = labels.iter().map(|(key, label)| {
            let pair = self.dictionary.intern(key, &label.value, next_key);
            next_key = pair.key + 1;
            pair
        });
        let mut pairs: Pairs = pairs.collect();
        pairs.as_mut().sort_unstable();
        pairs
    }

    fn leave_set(&mut self, id: SetId) {
        self.sets[id].node_count -= 1;
        if self.sets[id].node_count == 0
            && let Some(set) = self.sets.remove(id)
        {
            self.set_ids.remove(&set.source.as_ptr().addr());
        }
    }

    fn shared_pairs(&self, carried: &Carried) -> &[Pair] {
        carried.set.map_or(&[], |set| &self.sets[set].pairs)
    }

    fn pairs(&self, carried: &Carried) -> Vec<Pair> {
        let mut shared = self.shared_pairs(carried);
        let mut pairs = Vec::with_capacity(shared.len() + carried.own.len());
        for own in &carried.own {
            let (before, after) = shared.split_at(shared.partition_point(|it| it.key < own.key));
            pairs.extend_from_slice(before);
            pairs.push(*own);
            shared = after;
        }
        pairs.extend_from_slice(shared);
        pairs
    }

    pub(super) fn label(&self, slot: Slot, key: KeyId) -> Option<LabelId> {
        let find = |pairs: &[Pair]| {
            pairs.binary_search_by_key(&key, |pair| pair.key).ok().map(|place| pairs[place].label)
        };
        let carried = self.of_slot.get(slot)?;
        find(&carried.own).or_else(|| find(self.shared_pairs(carried)))
    }

    pub fn value(&self, slot: Slot, key: &str) -> Option<&LabelValue> {
        let label = self.label(slot, self.dictionary.key(key)?.0)?;
        Some(&self.dictionary.labels[label].value)
    }

    pub fn keys(&self) -> impl Iterator<Item = &str> {
        self.dictionary.key_ids.keys().map(LabelKey::as_str)
    }

    /// The values that nodes have for `key`, unless no node has it.
    pub fn values(&self, key: &str) -> Option<&Table<LabelValue, LabelId>> {
        self.dictionary.key(key).map(|(_, key)| &key.values)
    }

    /// Keeps the nodes that meet `requirement`.
    pub fn retain(&self, nodes: &mut NodeSet, requirement: &Requirement) {
        let mut found = NodeSet::with_capacity(nodes.len());
        if let Some((_, key)) = self.dictionary.key(&requirement.key) {
            let label = |id: &LabelId| &self.dictionary.labels[*id];
            let mut add_numbers = |passes: &dyn Fn(i64) -> bool| {
                let labels = key.values.values().map(label);
                let passing = labels.filter(|label| label.number.is_some_and(passes));
                passing.for_each(|label| label.nodes.add_to(&mut found));
            };
            match &requirement.test {
                Test::In(values) | Test::NotIn(values) => {
                    let ids = values.iter().filter_map(|value| key.values.get(value));
                    ids.for_each(|id| label(id).nodes.add_to(&mut found));
                }
                Test::Exists | Test::DoesNotExist => {
                    self.dictionary.nodes_with(key).add_to(&mut found)
                }
                Test::Gt(bound) => add_numbers(&|number| number > *bound),
                Test::Ge(bound) => add_numbers(&|number| number >= *bound),
                Test::Lt(bound) => add_numbers(&|number| number < *bound),
                Test::Le(bound) => add_numbers(&|number| number <= *bound),
            }
        }
        match requirement.test {
            Test::NotIn(_) | Test::DoesNotExist => nodes.difference_with(&found),
            _ => nodes.intersect_with(&found),
        }
    }
}
