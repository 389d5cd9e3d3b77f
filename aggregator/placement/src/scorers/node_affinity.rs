//! Preferred node affinity.

use super::{Feasible, Scorer, Tally, percentages};
use crate::filters::node_affinity::matching;
use crate::index::NodeSet;
use crate::place::Query;

/// The sum of the matching terms' weights.
struct Weights(Tally);

pub(super) fn prepare<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    if query.pod.preferred_node_terms.is_empty() {
        return None;
    }
    let mut sums = Tally::new(query.index);
    for (weight, term) in &query.pod.preferred_node_terms {
        sums.add(&matching(query.index, term), weight.unsigned_abs().into());
    }
    Some(Box::new(Weights(sums)))
}

impl Scorer for Weights {
    fn distinctions<'s>(&'s self, sets: &mut Vec<&'s NodeSet>) {
        sets.extend(self.0.digits());
    }

    fn score(&self, nodes: &Feasible, scores: &mut Vec<u8>) {
        scores.extend(percentages(&self.0, nodes.samples));
    }
}
