//! The nodes and the pods bound to them, laid out for queries.
//!
//! Each node name has a slot: its place in every bitmap and column. A slot is held for as long as
//! the node exists or a pod is bound to its name, so nodes and pods may come and go in any order.

mod labels;
mod peers;
mod posting;
mod usage;

use std::borrow::Borrow;
use std::cmp::Ordering;

use fixedbitset::FixedBitSet;
use muster_model::{Derived, Labels, Name, Resources, Taint};
use rustc_hash::FxHashMap;

pub(crate) use labels::{LabelId, LabelIndex, Topology};
pub(crate) use peers::{Counts, Peers};
use posting::Posting;
pub(crate) use usage::{Load, Usage};

use crate::Pod;

pub(crate) type Slot = usize;
pub(crate) type NodeSet = FixedBitSet;

/// Some of an index's nodes. It is valid until the index changes.
#[derive(Clone, Debug)]
pub struct NodeMask(pub(crate) NodeSet);

#[derive(Clone, Debug, Default)]
pub struct Index {
    slots: FxHashMap<Name, Slot>,
    /// Stale for a vacant slot.
    names: Vec<Name>,
    /// The start of each name as a number, which settles most ties without following a pointer.
    name_starts: Vec<u128>,
    vacant: Vec<Slot>,
    node_taints: Vec<Box<[Taint]>>,
    /// The slots whose node exists.
    pub(crate) live: NodeSet,
    pub(crate) cordoned: NodeSet,
    pub(crate) taints: FxHashMap<Taint, Posting>,
    pub(crate) labels: LabelIndex,
    pub(crate) usage: Usage,
    pub(crate) peers: Peers,
}

impl Index {
    pub fn node_count(&self) -> usize {
        self.live.count_ones(..)
    }

    /// Adds a node, or replaces its labels, taints and allocatable resources.
    pub fn set_node(&mut self, name: &Name, node: &Derived, is_cordoned: bool) {
        let slot = self.claim(name);
        self.describe(slot, node, is_cordoned);
        self.live.insert(slot);
    }

    /// Removes a node. Pods bound to it count for nothing until a node of that name is set again.
    pub fn remove_node(&mut self, name: &str) {
        if let Some(slot) = self.slot_of(name) {
            self.describe(slot, &Derived::default(), false);
            self.live.remove(slot);
            self.release_if_unused(slot);
        }
    }

    /// Binds one replica of `pod` to each of `nodes`, which need not exist.
    pub fn add_pods(&mut self, pod: &Pod, nodes: impl IntoIterator<Item: Borrow<Name>>) {
        let slots: Vec<_> = nodes.into_iter().map(|name| self.claim(name.borrow())).collect();
        self.count_pods(pod, &slots, 1);
    }

    /// Undoes [`Self::add_pods`].
    pub fn remove_pods(&mut self, pod: &Pod, nodes: impl IntoIterator<Item: Borrow<Name>>) {
        let slot_of = |name: &Name| self.slots.get(name).copied();
        let slots: Vec<_> = nodes.into_iter().filter_map(|name| slot_of(name.borrow())).collect();
        self.count_pods(pod, &slots, -1);
        slots.into_iter().for_each(|slot| self.release_if_unused(slot));
    }

    /// Sets or forgets the labels that namespace selectors see. Every namespace has its own name
    /// as `kubernetes.io/metadata.name`, whether it was set or not.
    pub fn set_namespace(&mut self, name: &Name, labels: Option<&Labels>) {
        self.peers.set_namespace(name, labels);
    }

    /// What the pods bound to a node request, with their number as `pods`.
    pub fn requested(&self, node: &str) -> Resources {
        self.slots.get(node).map(|slot| self.usage.requested(*slot)).unwrap_or_default()
    }

    /// The nodes that `includes` accepts.
    pub fn mask(&self, mut includes: impl FnMut(&Name) -> bool) -> NodeMask {
        let mut nodes = self.no_nodes();
        nodes.extend(self.live.ones().filter(|slot| includes(&self.names[*slot])));
        NodeMask(nodes)
    }

    /// Whether it holds nothing, as it must once all that was added has been removed.
    pub fn is_empty(&self) -> bool {
        self.slots.is_empty()
            && self.taints.is_empty()
            && self.labels.is_empty()
            && self.usage.is_empty()
            && self.peers.is_empty()
    }

    /// The slot of a node that exists.
    pub(crate) fn slot_of(&self, name: &str) -> Option<Slot> {
        self.slots.get(name).copied().filter(|slot| self.live.contains(*slot))
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.names.len()
    }

    pub(crate) fn name(&self, slot: Slot) -> &Name {
        &self.names[slot]
    }

    #[inline]
    pub(crate) fn by_name(&self, a: Slot, b: Slot) -> Ordering {
        let starts = self.name_starts[a].cmp(&self.name_starts[b]);
        starts.then_with(|| self.names[a].cmp(&self.names[b]))
    }

    pub(crate) fn taints_of(&self, slot: Slot) -> &[Taint] {
        &self.node_taints[slot]
    }

    pub(crate) fn no_nodes(&self) -> NodeSet {
        NodeSet::with_capacity(self.slot_count())
    }

    pub(crate) fn all_but(&self, nodes: &NodeSet) -> NodeSet {
        let mut others = self.live.clone();
        others.difference_with(nodes);
        others
    }

    /// The nodes that have one of the names.
    pub(crate) fn named<'a>(&self, names: impl IntoIterator<Item = &'a Name>) -> NodeSet {
        let mut nodes = self.no_nodes();
        nodes.extend(names.into_iter().filter_map(|name| self.slot_of(name)));
        nodes
    }

    fn claim(&mut self, name: &Name) -> Slot {
        if let Some(slot) = self.slots.get(name) {
            return *slot;
        }
        let slot = self.vacant.pop().unwrap_or(self.names.len());
        if slot == self.names.len() {
            self.names.push(name.clone());
            self.name_starts.push(0);
            self.node_taints.push(Box::default());
            self.live.grow(slot + 1);
            self.cordoned.grow(slot + 1);
            self.labels.add_slot();
            self.usage.add_slot();
        }
        let mut start = [0; 16];
        start.iter_mut().zip(name.bytes()).for_each(|(place, byte)| *place = byte);
        self.name_starts[slot] = u128::from_be_bytes(start);
        self.names[slot] = name.clone();
        self.slots.insert(name.clone(), slot);
        slot
    }

    fn release_if_unused(&mut self, slot: Slot) {
        let is_used = self.live.contains(slot) || self.usage.pods.requested(slot) > 0;
        if !is_used && self.slots.remove(&self.names[slot]).is_some() {
            self.vacant.push(slot);
        }
    }

    fn describe(&mut self, slot: Slot, node: &Derived, is_cordoned: bool) {
        self.cordoned.set(slot, is_cordoned);
        self.labels.set(slot, node.labels.iter().map(|(key, label)| (key, &label.value)));
        self.usage.set_allocatable(slot, &node.allocatable);

        let taints = node.taints.iter().map(|taint| taint.value.clone()).collect();
        for taint in std::mem::replace(&mut self.node_taints[slot], taints) {
            if let Some(nodes) = self.taints.get_mut(&taint) {
                nodes.remove(slot);
                if nodes.is_empty() {
                    self.taints.remove(&taint);
                }
            }
        }
        for taint in &self.node_taints[slot] {
            self.taints.entry(taint.clone()).or_default().insert(slot);
        }
    }

    fn count_pods(&mut self, pod: &Pod, slots: &[Slot], change: i32) {
        slots.iter().for_each(|slot| self.usage.count(*slot, &pod.requests, change.into()));
        self.peers.count(pod, slots, change);
    }
}
