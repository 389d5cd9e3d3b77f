//! Node labels, interned, each with the nodes that carry it.

use std::sync::OnceLock;

use muster_model::{LabelKey, LabelValue, Requirement, Test};
use rustc_hash::FxHashMap;
use slab::Slab;

use super::{NodeSet, Posting, Slot};

/// One key with one value. For a topology key, that is a domain.
pub(crate) type LabelId = u32;
const NO_LABEL: LabelId = LabelId::MAX;

#[derive(Clone, Debug)]
struct Label {
    key: LabelKey,
    value: LabelValue,
    number: Option<i64>,
    nodes: Posting,
}

#[derive(Clone, Debug, Default)]
struct Key {
    values: FxHashMap<LabelValue, LabelId>,
    nodes: Posting,
    /// Each slot's label. Few keys ever serve as a topology, so it is built on first use, and
    /// kept up to date from then on.
    column: OnceLock<Vec<LabelId>>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct LabelIndex {
    keys: FxHashMap<LabelKey, Key>,
    labels: Slab<Label>,
    /// Each slot's labels, in the order of their keys.
    of_slot: Vec<Box<[LabelId]>>,
}

impl LabelIndex {
    pub fn is_empty(&self) -> bool {
        self.keys.is_empty() && self.labels.is_empty()
    }

    pub fn add_slot(&mut self) {
        self.of_slot.push(Box::default());
    }

    /// Replaces a slot's labels, which come in the order of their keys, touching only the changes.
    pub fn set<'a>(
        &mut self,
        slot: Slot,
        labels: impl ExactSizeIterator<Item = (&'a LabelKey, &'a LabelValue)>,
    ) {
        let mut old = std::mem::take(&mut self.of_slot[slot]).into_iter().peekable();
        let mut new = Vec::with_capacity(labels.len());
        for (key, value) in labels {
            // Equality goes first because it is usual, and shared text need not be read for it.
            let is_same = |label: &Label| (&label.key, &label.value) == (key, value);
            new.push(loop {
                match old.peek().map(|id| (*id, &self.labels[*id as usize])) {
                    Some((id, label)) if is_same(label) => break old.next().unwrap_or(id),
                    Some((id, label)) if label.key <= *key => {
                        old.next();
                        self.detach(slot, id);
                    }
                    _ => break self.attach(slot, key, value),
                }
            });
        }
        old.for_each(|id| self.detach(slot, id));
        self.of_slot[slot] = new.into();
    }

    fn attach(&mut self, slot: Slot, key: &LabelKey, value: &LabelValue) -> LabelId {
        let entry = match self.keys.get_mut(key) {
            Some(known) => known,
            None => self.keys.entry(key.clone()).or_default(),
        };
        let id = entry.values.get(value).copied().unwrap_or_else(|| {
            let (number, nodes) = (value.parse().ok(), Posting::default());
            let id =
                self.labels.insert(Label { key: key.clone(), value: value.clone(), number, nodes });
            entry.values.insert(value.clone(), id as LabelId);
            id as LabelId
        });
        self.labels[id as usize].nodes.insert(slot);
        entry.nodes.insert(slot);
        if let Some(column) = entry.column.get_mut() {
            column.resize(self.of_slot.len(), NO_LABEL);
            column[slot] = id;
        }
        id
    }

    fn detach(&mut self, slot: Slot, id: LabelId) {
        let label = &mut self.labels[id as usize];
        let Some(entry) = self.keys.get_mut(&label.key) else { return };
        label.nodes.remove(slot);
        entry.nodes.remove(slot);
        if let Some(column) = entry.column.get_mut() {
            column[slot] = NO_LABEL;
        }
        if label.nodes.is_empty() {
            entry.values.remove(&label.value);
            if entry.values.is_empty() {
                self.keys.remove(&label.key);
            }
            self.labels.remove(id as usize);
        }
    }

    pub fn value(&self, slot: Slot, key: &str) -> Option<&LabelValue> {
        let ids = &self.of_slot[slot];
        let place = ids.binary_search_by(|id| self.labels[*id as usize].key.as_str().cmp(key));
        Some(&self.labels[ids[place.ok()?] as usize].value)
    }

    pub fn keys(&self) -> impl ExactSizeIterator<Item = &str> {
        self.keys.keys().map(LabelKey::as_str)
    }

    /// The values that nodes have for `key`, unless no node has it.
    pub fn values(&self, key: &str) -> Option<&FxHashMap<LabelValue, LabelId>> {
        self.keys.get(key).map(|key| &key.values)
    }

    /// Keeps the nodes that meet `requirement`.
    pub fn retain(&self, nodes: &mut NodeSet, requirement: &Requirement) {
        let mut found = NodeSet::with_capacity(nodes.len());
        if let Some(key) = self.keys.get(&requirement.key) {
            let label = |id: &LabelId| &self.labels[*id as usize];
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
                Test::Exists | Test::DoesNotExist => key.nodes.add_to(&mut found),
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

    pub fn topology(&self, key: &str) -> Topology<'_> {
        let key = self.keys.get(key);
        let build = |key: &Key| {
            let mut column = vec![NO_LABEL; self.of_slot.len()];
            for id in key.values.values() {
                self.labels[*id as usize].nodes.for_each(|slot| column[slot] = *id);
            }
            column
        };
        let column = key.map_or(&[][..], |key| key.column.get_or_init(|| build(key)));
        Topology { index: self, key, column }
    }
}

/// The fleet as one label key divides it into domains.
#[derive(Clone, Copy)]
pub(crate) struct Topology<'a> {
    index: &'a LabelIndex,
    key: Option<&'a Key>,
    column: &'a [LabelId],
}

impl<'a> Topology<'a> {
    #[inline]
    pub fn domain(&self, slot: Slot) -> Option<LabelId> {
        self.column.get(slot).copied().filter(|id| *id != NO_LABEL)
    }

    pub fn members(&self, domain: LabelId) -> &'a Posting {
        &self.index.labels[domain as usize].nodes
    }

    /// The nodes that have the key.
    pub fn nodes(&self) -> NodeSet {
        let mut nodes = NodeSet::with_capacity(self.index.of_slot.len());
        self.key.into_iter().for_each(|key| key.nodes.add_to(&mut nodes));
        nodes
    }

    /// Adds to `nodes` all that share a domain with `slot`.
    pub fn add_domain_of(&self, slot: Slot, nodes: &mut NodeSet) {
        match self.domain(slot) {
            Some(_) if self.is_per_node() => nodes.insert(slot),
            Some(domain) => self.members(domain).add_to(nodes),
            None => {}
        }
    }

    /// Whether no two nodes share a domain, as with host names.
    fn is_per_node(&self) -> bool {
        self.key.is_some_and(|key| key.values.len() == key.nodes.len())
    }

    /// The nodes that share a domain with one of `slots`.
    pub fn around(&self, slots: impl IntoIterator<Item = Slot>) -> NodeSet {
        let mut nodes = NodeSet::with_capacity(self.index.of_slot.len());
        for slot in slots {
            if !nodes.contains(slot) {
                self.add_domain_of(slot, &mut nodes);
            }
        }
        nodes
    }

    /// How many domains hold one of `nodes`, which all have the key.
    pub fn count_domains(&self, nodes: &NodeSet) -> usize {
        match self.key {
            None => 0,
            Some(_) if self.is_per_node() => nodes.count_ones(..),
            Some(key) => key.values.values().filter(|id| self.members(**id).meets(nodes)).count(),
        }
    }
}
