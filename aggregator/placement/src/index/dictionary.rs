//! Label keys and values as numbers, each with the nodes that carry it.

use muster_model::{LabelKey, LabelValue};

use super::{Posting, Slot};
use crate::persistent::{Pool, Table};

pub(super) type KeyId = u32;
pub(crate) type LabelId = u32;

/// One key with one value. Lists of these are sorted, and so in the order of the keys' numbers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Pair {
    pub key: KeyId,
    pub label: LabelId,
}

#[derive(Clone, Debug)]
pub(super) struct Label {
    pub value: LabelValue,
    pub number: Option<i64>,
    pub nodes: Posting,
}

#[derive(Clone, Debug)]
pub(super) struct Key {
    name: LabelKey,
    pub values: Table<LabelValue, LabelId>,
    /// Absent until it has a second value, which most keys never do.
    nodes: Option<Posting>,
}

#[derive(Clone, Debug, Default)]
pub(super) struct Dictionary {
    pub key_ids: Table<LabelKey, KeyId>,
    pub keys: Pool<Key>,
    pub labels: Pool<Label>,
}

impl Dictionary {
    pub fn is_empty(&self) -> bool {
        self.key_ids.is_empty() && self.keys.is_empty() && self.labels.is_empty()
    }

    pub fn key(&self, name: &str) -> Option<(KeyId, &Key)> {
        self.key_ids.get(name).map(|id| (*id, &self.keys[*id]))
    }

    pub fn nodes_with<'a>(&'a self, key: &'a Key) -> &'a Posting {
        let of_only_value = || key.values.values().next().map(|id| &self.labels[*id].nodes);
        key.nodes.as_ref().or_else(of_only_value).unwrap_or(&Posting::Empty)
    }

    /// The numbers of a label, which the caller must then give to a node.
    pub fn intern(&mut self, name: &LabelKey, value: &LabelValue, guess: KeyId) -> Pair {
        let guessed = self.keys.get(guess).filter(|key| key.name == *name).map(|_| guess);
        let key = guessed.or_else(|| self.key_ids.get(name).copied()).unwrap_or_else(|| {
            let (values, nodes) = Default::default();
            let key = self.keys.insert(Key { name: name.clone(), values, nodes });
            self.key_ids.insert(name.clone(), key);
            key
        });
        let label = self.keys[key].values.get(value).copied().unwrap_or_else(|| {
            if self.keys[key].nodes.is_none() && !self.keys[key].values.is_empty() {
                self.keys[key].nodes = Some(self.nodes_with(&self.keys[key]).clone());
            }
            let (number, nodes) = (value.parse().ok(), Posting::default());
            let label = self.labels.insert(Label { value: value.clone(), number, nodes });
            self.keys[key].values.insert(value.clone(), label);
            label
        });
        Pair { key, label }
    }

    /// Takes a node from one list of labels to another, touching only the changes.
    pub fn relabel(&mut self, slot: Slot, old: &[Pair], new: &[Pair]) {
        let mut old = old.iter().peekable();
        for pair in new {
            while let Some(gone) = old.next_if(|old| old.key < pair.key) {
                self.drop_key(slot, *gone);
            }
            match old.next_if(|old| old.key == pair.key) {
                Some(same) if same == pair => continue,
                Some(replaced) => self.drop_value(slot, *replaced),
                None if self.keys[pair.key].nodes.is_none() => {}
                None => self.keys[pair.key].nodes.iter_mut().for_each(|nodes| nodes.insert(slot)),
            }
            self.labels[pair.label].nodes.insert(slot);
        }
        old.for_each(|gone| self.drop_key(slot, *gone));
    }

    fn drop_value(&mut self, slot: Slot, pair: Pair) {
        let nodes = &mut self.labels[pair.label].nodes;
        nodes.remove(slot);
        if nodes.is_empty()
            && let Some(label) = self.labels.remove(pair.label)
        {
            self.keys[pair.key].values.remove(&label.value);
        }
    }

    fn drop_key(&mut self, slot: Slot, pair: Pair) {
        self.drop_value(slot, pair);
        let key = &mut self.keys[pair.key];
        key.nodes.iter_mut().for_each(|nodes| nodes.remove(slot));
        if key.values.is_empty()
            && let Some(key) = self.keys.remove(pair.key)
        {
            self.key_ids.remove(&key.name);
        }
    }
}
