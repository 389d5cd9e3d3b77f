//! The nodes and the pods bound to them, laid out for queries.
//!
//! Each node name has a slot: its place in every bitmap and column. A slot is held for as long as
//! the node exists or a pod is bound to its name, so nodes and pods may come and go in any order.
//!
//! A clone shares everything, and a change copies only the few kilobytes around it.

mod definitions;
mod dictionary;
mod holdings;
mod labels;
mod memo;
mod names;
mod peers;
mod posting;
mod shares;
mod stock;
mod topology;
mod usage;

use std::borrow::Borrow;
use std::cmp::Ordering;
use std::sync::Arc;

use fixedbitset::FixedBitSet;
use muster_devices::Supply;
use muster_model::{
    ArcStr, Derived, LabelKey, LabelValue, Labels, Name, Quantity, Requirement, Resources,
    Selector, Taint, Test,
};

pub use definitions::built_in_classes;
use holdings::Holdings;
pub(crate) use holdings::locate;
use labels::LabelIndex;
pub(crate) use memo::Loan;
use names::Names;
pub(crate) use names::{Leader, NameOrder, Standing};
pub(crate) use peers::{Counts, Peers};
pub(crate) use posting::Posting;
pub(crate) use shares::{Load, SHARE_BITS, Share, Shares, WHOLE_SHARE};
pub(crate) use topology::{Domain, Topology};
pub(crate) use usage::{PodAmounts, Usage};

use crate::definition::{Definition, Shelf};
use crate::export::Export;
use crate::persistent::{Column, Shared, Table};
use crate::pod::PODS;
use crate::storage::Mounts;
use crate::{Bound, Pod};

pub(crate) type Slot = usize;
pub(crate) type NodeSet = FixedBitSet;
/// Some nodes of one block: a word of a [`NodeSet`].
pub(crate) type Word = fixedbitset::Block;
/// Slots are stored and searched in blocks of this many.
pub(crate) const BLOCK: usize = Word::BITS as usize;
/// Every [`NodeSet`] has a whole number of strips, each of this many blocks.
pub(crate) const STRIP: usize = 8;
/// The slots in one SIMD vector.
pub(crate) const LANES: usize = 8;
/// A block's worth of vectors.
pub(crate) type Lanes<Vector> = [Vector; BLOCK / LANES];

/// The places of a word's nodes within their block.
pub(crate) fn places(mut word: Word) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        let place = word.trailing_zeros() as usize;
        word &= word.checked_sub(1)?;
        Some(place)
    })
}

/// Some of an index's nodes. It is valid until the index changes.
#[derive(Clone, Debug)]
pub struct NodeMask(pub(crate) NodeSet);

/// A label's value, how many nodes have it, and the first of them by name.
pub type Tally<'a> = (&'a LabelValue, usize, Vec<&'a Name>);

/// Cloning one takes microseconds at any size, and the clones change apart.
#[derive(Clone, Debug, Default)]
pub struct Index {
    pub(crate) names: Names,
    node_count: usize,
    node_taints: Column<Option<Shared<Vec<Taint>>>>,
    /// The slots whose node exists.
    pub(crate) live: Shared<NodeSet>,
    pub(crate) cordoned: Posting,
    pub(crate) silent: Posting,
    pub(crate) taints: Table<Taint, Posting>,
    pub(crate) labels: LabelIndex,
    pub(crate) usage: Usage,
    pub(crate) peers: Peers,
    pub(crate) holdings: Holdings,
    pub(crate) mounts: Mounts,
    /// By the text of their keys.
    definitions: Table<ArcStr, Arc<Definition>>,
    shelves: Table<Shelf, Table<ArcStr, Arc<Definition>>>,
    pub(crate) default_priorities: Table<ArcStr, i32>,
    /// How many bound replicas have each priority.
    pub(crate) priorities: Table<i32, i32>,
    /// The rest of the cluster, if the nodes are those of a cluster's export.
    pub(crate) export: Option<Arc<Export>>,
}

impl Index {
    pub fn node_count(&self) -> usize {
        self.node_count
    }

    /// Adds a node, or replaces its labels, taints and allocatable resources.
    pub fn set_node(&mut self, name: &Name, node: &Derived, is_cordoned: bool) {
        self.set_machine(name, node, is_cordoned, None);
    }

    /// The same for a node with the devices of an inventory.
    pub fn set_machine(
        &mut self,
        name: &Name,
        node: &Derived,
        is_cordoned: bool,
        devices: Option<Arc<dyn Supply>>,
    ) {
        let slot = self.claim(name);
        self.replace_inventory(slot, devices);
        self.describe(slot, node, is_cordoned);
        if !self.live.contains(slot) {
            Shared::make_mut(&mut self.live).insert(slot);
            self.node_count += 1;
        }
        self.settle(slot, true);
    }

    /// Keeps new pods off a node that is not heard from, whatever they tolerate, until it is set again.
    pub fn mark_silent(&mut self, name: &str) {
        self.slot_of(name).into_iter().for_each(|slot| self.silent.insert(slot));
    }

    /// Removes a node. Pods bound to it count for nothing until a node of that name is set again.
    pub fn remove_node(&mut self, name: &str) {
        if let Some(slot) = self.slot_of(name) {
            self.replace_inventory(slot, None);
            self.describe(slot, &Derived::default(), false);
            Shared::make_mut(&mut self.live).remove(slot);
            self.node_count -= 1;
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
        let slot_of = |name: &Name| self.names.slot(name);
        let slots: Vec<_> = nodes.into_iter().filter_map(|name| slot_of(name.borrow())).collect();
        self.count_pods(pod, &slots, -1);
        slots.into_iter().for_each(|slot| self.release_if_unused(slot));
    }

    /// Binds the replicas of `bound` at `positions`, with their devices.
    pub fn add_replicas(&mut self, bound: &Bound, positions: impl Iterator<Item = usize> + Clone) {
        self.count_replicas(bound, positions, true);
    }

    /// Undoes [`Self::add_replicas`].
    pub fn remove_replicas(
        &mut self,
        bound: &Bound,
        positions: impl Iterator<Item = usize> + Clone,
    ) {
        self.count_replicas(bound, positions, false);
    }

    fn count_replicas(
        &mut self,
        bound: &Bound,
        positions: impl Iterator<Item = usize> + Clone,
        is_added: bool,
    ) {
        for part in bound.parts() {
            let nodes = positions
                .clone()
                .filter(|it| part.positions.contains(it))
                .map(|it| &bound.nodes[it]);
            if is_added {
                self.add_pods(part.pod, nodes)
            } else {
                self.remove_pods(part.pod, nodes)
            }
        }
        self.count_grants(positions.clone().flat_map(|position| bound.grants(position)), is_added);
        self.priorities.update(&bound.priority, |count| {
            *count += positions.count() as i32 * if is_added { 1 } else { -1 };
            *count > 0
        });
    }

    /// Sets or forgets the labels that namespace selectors see. Every namespace has its own name
    /// as `kubernetes.io/metadata.name`, whether it was set or not.
    pub fn set_namespace(&mut self, name: &Name, labels: Option<&Labels>) {
        self.peers.set_namespace(name, labels);
    }

    /// What the pods bound to a node request, with their number as `pods`.
    pub fn requested(&self, node: &str) -> Resources {
        self.names.slot(node).map(|slot| self.usage.requested(slot)).unwrap_or_default()
    }

    /// The same, less the cards that are held and that the node no longer offers.
    pub fn requested_of_what_is_left(&self, node: &str) -> Resources {
        let mut requested = self.requested(node);
        for (resource, lost) in
            self.slot_of(node).into_iter().flat_map(|slot| self.holdings.lost_cards(slot))
        {
            requested
                .entry(resource.clone())
                .and_modify(|it| *it = it.saturating_sub(Quantity::from_units(lost)));
        }
        requested
    }

    pub fn has_label(&self, node: &str, key: &str) -> bool {
        self.labels.values(key).is_some()
            && self.slot_of(node).is_some_and(|slot| self.labels.value(slot, key).is_some())
    }

    /// The nodes that `includes` accepts.
    pub fn mask(&self, mut includes: impl FnMut(&Name) -> bool) -> NodeMask {
        let mut nodes = self.no_nodes();
        nodes.extend(self.live.ones().filter(|slot| includes(self.name(*slot))));
        NodeMask(nodes)
    }

    /// Whether it holds nothing, as it must once all that was added has been removed.
    pub fn is_empty(&self) -> bool {
        self.names.is_empty()
            && self.taints.is_empty()
            && self.labels.is_empty()
            && self.usage.is_empty()
            && self.peers.is_empty()
            && self.holdings.is_empty()
            && self.mounts.is_empty()
            && self.definitions.is_empty()
            && self.priorities.is_empty()
    }

    /// The slot of a node that exists.
    pub(crate) fn slot_of(&self, name: &str) -> Option<Slot> {
        self.names.slot(name).filter(|slot| self.live.contains(*slot))
    }

    /// The nodes that `selector` matches, in no order, unless there are more than `most`.
    pub fn few_matching(&self, selector: &Selector, most: usize) -> Option<Vec<&Name>> {
        let nodes = self.selected(selector);
        (nodes.count_ones(..) <= most).then(|| nodes.ones().map(|slot| self.name(slot)).collect())
    }

    /// The selected nodes by their value for `key`, with `named` names each, and the number that have none.
    pub fn tally(
        &self,
        selector: &Selector,
        key: &LabelKey,
        named: usize,
    ) -> (Vec<Tally<'_>>, usize) {
        let (mut rest, mut groups) = (self.selected(selector), Vec::new());
        for value in self.labels.values(key).into_iter().flat_map(|known| known.keys()) {
            let mut nodes = rest.clone();
            self.labels.retain(
                &mut nodes,
                &Requirement { key: key.clone(), test: Test::In(vec![value.clone()]) },
            );
            rest.difference_with(&nodes);
            let mut first = Vec::with_capacity(named + 1);
            for slot in nodes.ones() {
                if first.len() < named
                    || first.last().is_some_and(|last| self.by_name(slot, *last).is_lt())
                {
                    first.insert(first.partition_point(|it| self.by_name(*it, slot).is_lt()), slot);
                    first.truncate(named);
                }
            }
            if !nodes.is_clear() {
                groups.push((
                    value,
                    nodes.count_ones(..),
                    first.into_iter().map(|it| self.name(it)).collect(),
                ));
            }
        }
        (groups, rest.count_ones(..))
    }

    pub(crate) fn selected(&self, selector: &Selector) -> NodeSet {
        let mut nodes = self.all_nodes();
        selector.0.iter().for_each(|required| self.labels.retain(&mut nodes, required));
        nodes
    }

    pub(crate) fn slot_count(&self) -> usize {
        self.live.len()
    }

    pub(crate) fn name(&self, slot: Slot) -> &Name {
        self.names.name(slot)
    }

    #[inline]
    pub(crate) fn by_name(&self, a: Slot, b: Slot) -> Ordering {
        self.names.order(a).cmp(&self.names.order(b))
    }

    pub(crate) fn taints_of(&self, slot: Slot) -> &[Taint] {
        self.node_taints.get(slot).and_then(Option::as_ref).map_or(&[], |taints| taints)
    }

    pub(crate) fn no_nodes(&self) -> NodeSet {
        NodeSet::with_capacity(self.slot_count())
    }

    pub(crate) fn all_nodes(&self) -> NodeSet {
        NodeSet::clone(&self.live)
    }

    pub(crate) fn nodes_in(&self, posting: &Posting) -> NodeSet {
        let mut nodes = self.no_nodes();
        posting.add_to(&mut nodes);
        nodes
    }

    pub(crate) fn all_but(&self, nodes: &NodeSet) -> NodeSet {
        let mut others = self.all_nodes();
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
        if let Some(slot) = self.names.slot(name) {
            return slot;
        }
        let slot = self.names.add(name);
        if slot == self.slot_count() {
            Shared::make_mut(&mut self.live).grow(slot + STRIP * BLOCK);
            (0..STRIP).for_each(|_| self.usage.add_block());
        }
        self.usage.touch(slot);
        slot
    }

    fn release_if_unused(&mut self, slot: Slot) {
        if !self.live.contains(slot) && self.usage.amounts(slot, PODS).requested() <= 0 {
            self.names.release(slot);
        }
    }

    fn describe(&mut self, slot: Slot, node: &Derived, is_cordoned: bool) {
        if is_cordoned {
            self.cordoned.insert(slot);
        } else {
            self.cordoned.remove(slot);
        }
        self.silent.remove(slot);
        self.labels.set(slot, &node.labels);
        self.usage.set_allocatable(slot, &node.allocatable);
        let taints = node.taints.iter().map(|taint| &taint.value);
        if !taints.clone().eq(self.taints_of(slot)) {
            self.set_taints(slot, taints.cloned().collect());
        }
    }

    fn set_taints(&mut self, slot: Slot, taints: Vec<Taint>) {
        for taint in self.node_taints[slot].take().iter().flat_map(|old| old.iter()) {
            self.taints.update(taint, |nodes| {
                nodes.remove(slot);
                !nodes.is_empty()
            });
        }
        for taint in &taints {
            self.taints.update(taint, |nodes| {
                nodes.insert(slot);
                true
            });
        }
        self.node_taints[slot] = (!taints.is_empty()).then(|| Shared::new(taints));
    }

    fn count_pods(&mut self, pod: &Pod, slots: &[Slot], change: i32) {
        slots.iter().for_each(|slot| self.usage.count(*slot, &pod.requests, change.into()));
        self.peers.count(pod, slots, change);
    }
}
