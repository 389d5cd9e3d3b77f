//! A node's capacity, and how much of it workloads may take.

use muster_model::{Derived, LabelKey, OperatorSettings, Quantity};

use crate::facts::NodeView;
use crate::outputs::amount;

const PODS_PER_NODE: i64 = 110;

pub(super) fn add(derived: &mut Derived, node: &NodeView, operator: &OperatorSettings) {
    let capacity = &mut derived.capacity;
    capacity.extend(node.built_ins().flat_map(|section| &section.capacity).cloned());
    capacity.insert(LabelKey::literal("pods"), Quantity::from_units(PODS_PER_NODE));
    for (key, written) in &derived.extended_resources {
        capacity.insert(key.clone(), amount(&written.value).unwrap_or_default());
    }
    derived.allocatable = capacity.clone();
    let pools =
        capacity.iter().filter(|(key, _)| key.starts_with("hugepages-") && key.prefix().is_none());
    let reserved = operator.reserved.iter().map(|(key, amount)| (key.as_str(), amount));
    for (key, taken) in pools.map(|(_, amount)| ("memory", amount)).chain(reserved) {
        if let Some(left) = derived.allocatable.get_mut(key) {
            *left = left.saturating_sub(*taken).max(Quantity::ZERO);
        }
    }
}
