//! The fewer untolerated `PreferNoSchedule` taints, the better.

use muster_model::Effect;

use super::{Feasible, Scorer, TOP_SCORE, Tally, percentages};
use crate::index::NodeSet;
use crate::place::Query;

struct Untolerated(Tally);

pub(super) fn prepare<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    let mut counts = Tally::new(query.index);
    for (taint, nodes) in query.index.taints.iter() {
        if taint.effect != Effect::PreferNoSchedule || query.pod.tolerates(taint) {
            continue;
        }
        // Each node may have a value of its own, and a bitmap for each would be too much.
        match nodes.as_list() {
            Some(slots) => slots.iter().for_each(|slot| counts.add_at(*slot as usize, 1)),
            None => counts.add(&query.index.nodes_in(nodes), 1),
        }
    }
    Some(Box::new(Untolerated(counts)))
}

impl Scorer for Untolerated {
    fn distinctions<'s>(&'s self, sets: &mut Vec<&'s NodeSet>) {
        sets.extend(self.0.digits());
    }

    fn score(&self, nodes: &Feasible, scores: &mut Vec<u8>) {
        scores.extend(percentages(&self.0, nodes.samples).map(|share| TOP_SCORE - share));
    }
}
