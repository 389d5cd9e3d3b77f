//! Preferred node affinity.

use super::{Feasible, Scorer, percentages};
use crate::filters::node_affinity::matching;
use crate::place::Query;

/// The sum of the matching terms' weights, by slot.
struct Weights(Vec<i32>);

pub(super) fn prepare<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    if query.pod.preferred_node_terms.is_empty() {
        return None;
    }
    let mut sums = vec![0; query.index.slot_count()];
    for (weight, term) in &query.pod.preferred_node_terms {
        matching(query.index, term).ones().for_each(|slot| sums[slot] += weight);
    }
    Some(Box::new(Weights(sums)))
}

impl Scorer for Weights {
    fn score(&mut self, nodes: &Feasible, scores: &mut Vec<u8>) {
        scores.extend(percentages(&self.0, nodes.slots));
    }
}
