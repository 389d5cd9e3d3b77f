//! What groups of nodes have, and what of it is free.

use std::collections::BTreeMap;

use muster_model::{LabelKey, Quantity, Resources};
use muster_parts::gpu::RESOURCES;
use muster_proto::v1::Capacity;

use super::message::as_text;
use crate::state::{Node, State};

const MODEL_LABELS: [&str; 3] =
    ["nvidia.com/gpu.product", "amd.com/gpu.product", "gpu.intel.com/product"];

/// By the values of `keys` or, without any, by GPU model.
pub fn by_group<'a>(
    state: &State,
    nodes: impl Iterator<Item = &'a Node>,
    keys: &[LabelKey],
) -> Vec<Capacity> {
    let mut groups = BTreeMap::<Vec<&str>, (Capacity, [Resources; 2])>::new();
    for node in nodes {
        let label = |key: &str| node.derived.label(key).map(|value| value.as_str());
        let cards =
            RESOURCES.into_iter().filter(|it| node.derived.allocatable(it) > Quantity::ZERO);
        let values = match keys {
            [] => vec![
                MODEL_LABELS
                    .into_iter()
                    .find_map(label)
                    .or(cards.clone().next())
                    .unwrap_or_default(),
            ],
            _ => keys.iter().map(|key| label(key).unwrap_or_default()).collect(),
        };
        let (group, [all, all_free]) = groups.entry(values).or_default();
        let is_available =
            !node.operator.unschedulable && !node.unreachable && !node.derived.is_fenced;
        let requested = state.placement.index.requested_of_what_is_left(&node.name);
        let free = |resource: &str| {
            let free = node
                .derived
                .allocatable(resource)
                .saturating_sub(*requested.get(resource).unwrap_or(&Quantity::ZERO));
            if is_available { free.max(Quantity::ZERO) } else { Quantity::ZERO }
        };
        for resource in ["cpu", "memory"].map(LabelKey::literal) {
            for (sums, amount) in [
                (&mut *all, node.derived.allocatable(&resource)),
                (&mut *all_free, free(&resource)),
            ] {
                let sum = sums.entry(resource.clone()).or_default();
                *sum = sum.saturating_add(amount);
            }
        }
        let count = |amount: &dyn Fn(&str) -> Quantity| {
            cards.clone().map(|it| amount(it).units().min(1 << 12) as u32).sum::<u32>()
        };
        let free_gpus = count(&free);
        group.node_count += 1;
        group.available_node_count += u32::from(is_available);
        group.gpus =
            group.gpus.saturating_add(count(&|resource| node.derived.allocatable(resource)));
        group.free_gpus = group.free_gpus.saturating_add(free_gpus);
        if free_gpus > group.largest_free_block {
            (group.largest_free_block, group.largest_free_block_count) = (free_gpus, 0);
        }
        group.largest_free_block_count +=
            u32::from(free_gpus > 0 && free_gpus == group.largest_free_block);
    }
    let finish =
        |(values, (group, [all, free])): (Vec<&str>, (Capacity, [Resources; 2]))| Capacity {
            values: values.into_iter().map(Into::into).collect(),
            allocatable: as_text(&all),
            free: as_text(&free),
            ..group
        };
    groups.into_iter().map(finish).collect()
}
