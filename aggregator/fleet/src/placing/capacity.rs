//! What groups of nodes have, and what of it is free.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::{Derived, LabelKey, Quantity};
use muster_parts::gpu::RESOURCES;
use muster_proto::v1::Capacity;
use rustc_hash::FxHashMap;

use super::message::as_text;
use crate::state::{Node, State};

const MODEL_LABELS: [&str; 3] =
    ["nvidia.com/gpu.product", "amd.com/gpu.product", "gpu.intel.com/product"];
const SUMMED: [&str; 2] = ["cpu", "memory"];

/// A resource, and how much of it is allocatable.
type Stock = (&'static str, Quantity);

/// Like machines share one.
struct Offer {
    summed: [Stock; 2],
    cards: Vec<Stock>,
}

impl Offer {
    fn of(derived: &Derived) -> Self {
        let stock = |resource| (resource, derived.allocatable(resource));
        let cards = RESOURCES.into_iter().map(stock).filter(|it| it.1 > Quantity::ZERO);
        Self { summed: SUMMED.map(stock), cards: cards.collect() }
    }
}

#[derive(Default)]
struct Sums {
    group: Capacity,
    /// As in [`SUMMED`].
    all: [Quantity; 2],
    free: [Quantity; 2],
}

/// By the values of `keys` or, without any, by GPU model.
pub fn by_group<'a>(
    state: &State,
    nodes: impl Iterator<Item = &'a Node>,
    keys: &[LabelKey],
) -> Vec<Capacity> {
    let (mut groups, mut offers) = (BTreeMap::<Vec<&str>, Sums>::new(), FxHashMap::default());
    let mut values = Vec::new();
    for node in nodes {
        let offer = offers.entry(Arc::as_ptr(&node.derived.details));
        let offer = offer.or_insert_with(|| Offer::of(&node.derived));
        let label = |key: &str| node.derived.label(key).map(|value| value.as_str());
        values.clear();
        values.extend(keys.iter().map(|key| label(key).unwrap_or_default()));
        if keys.is_empty() {
            let model = MODEL_LABELS.into_iter().find_map(label);
            values.push(model.or(offer.cards.first().map(|it| it.0)).unwrap_or_default());
        }
        match groups.get_mut(&values) {
            Some(sums) => sums.add(state, node, offer),
            None => groups.entry(values.clone()).or_default().add(state, node, offer),
        }
    }
    let text = |amounts: [Quantity; 2]| {
        as_text(&SUMMED.map(LabelKey::literal).into_iter().zip(amounts).collect())
    };
    let finish = |(values, Sums { group, all, free }): (Vec<&str>, Sums)| Capacity {
        values: values.into_iter().map(Into::into).collect(),
        allocatable: text(all),
        free: text(free),
        ..group
    };
    groups.into_iter().map(finish).collect()
}

impl Sums {
    fn add(&mut self, state: &State, node: &Node, offer: &Offer) {
        let is_available =
            !node.operator.unschedulable && !node.unreachable && !node.derived.is_fenced;
        let requested = state.placement.index.requested_of_what_is_left(&node.name);
        let free = |(resource, all): &Stock| {
            let free = all.saturating_sub(*requested.get(*resource).unwrap_or(&Quantity::ZERO));
            if is_available { free.max(Quantity::ZERO) } else { Quantity::ZERO }
        };
        for (place, stock) in offer.summed.iter().enumerate() {
            self.all[place] = self.all[place].saturating_add(stock.1);
            self.free[place] = self.free[place].saturating_add(free(stock));
        }
        let count = |amount: &dyn Fn(&Stock) -> Quantity| {
            offer.cards.iter().map(|it| amount(it).units().min(1 << 12) as u32).sum::<u32>()
        };
        let (group, free_gpus) = (&mut self.group, count(&free));
        group.node_count += 1;
        group.available_node_count += u32::from(is_available);
        group.gpus = group.gpus.saturating_add(count(&|it| it.1));
        group.free_gpus = group.free_gpus.saturating_add(free_gpus);
        if free_gpus > group.largest_free_block {
            (group.largest_free_block, group.largest_free_block_count) = (free_gpus, 0);
        }
        group.largest_free_block_count +=
            u32::from(free_gpus > 0 && free_gpus == group.largest_free_block);
    }
}
