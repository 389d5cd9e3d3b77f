//! A node's capacity, and how much of it workloads may take.

use muster_model::{Details, LabelKey, Quantity, Resources};

use crate::facts::NodeView;
use crate::outputs::amount;

const PODS_PER_NODE: i64 = 110;

pub(super) fn add(details: &mut Details, node: &NodeView) {
    let capacity = &mut details.capacity;
    capacity.extend(node.built_ins().flat_map(|section| &section.capacity).cloned());
    capacity.insert(LabelKey::literal("pods"), Quantity::from_units(PODS_PER_NODE));
    for (key, written) in &details.extended_resources {
        capacity.insert(key.clone(), amount(&written.value).unwrap_or_default());
    }
    details.allocatable = capacity.clone();
    let pools =
        capacity.iter().filter(|(key, _)| key.starts_with("hugepages-") && key.prefix().is_none());
    pools.for_each(|(_, amount)| reserve(&mut details.allocatable, "memory", *amount));
}

pub(super) fn reserve(allocatable: &mut Resources, resource: &str, amount: Quantity) {
    if let Some(left) = allocatable.get_mut(resource) {
        *left = left.saturating_sub(amount).max(Quantity::ZERO);
    }
}
