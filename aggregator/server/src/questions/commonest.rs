//! The value of one label that most nodes have, in each group by another.

use std::cmp::Reverse;

use muster_fleet::state::State;
use muster_model::Selector;
use rustc_hash::FxHashMap;

use crate::background::give_way;

/// A group or a value is empty for the nodes that lack its label.
pub struct Commonest {
    pub group: String,
    pub value: String,
    pub nodes: usize,
    pub group_nodes: usize,
}

/// In no order.
pub fn values(state: &State, selector: &Selector, by: &str, key: &str) -> Vec<Commonest> {
    let mut groups = FxHashMap::<&str, FxHashMap<&str, usize>>::default();
    for (done, node) in state.select(selector, "").enumerate() {
        give_way(done);
        let [group, value] =
            [by, key].map(|key| node.derived.label(key).map_or("", |value| value.as_str()));
        *groups.entry(group).or_default().entry(value).or_default() += 1;
    }
    let commonest = |(group, counts): (&&str, &FxHashMap<&str, usize>)| {
        let (value, nodes) =
            counts.iter().max_by_key(|(value, nodes)| (**nodes, Reverse(**value)))?;
        let (group, value) = (group.to_string(), value.to_string());
        Some(Commonest { group, value, nodes: *nodes, group_nodes: counts.values().sum() })
    };
    groups.iter().filter_map(commonest).collect()
}
