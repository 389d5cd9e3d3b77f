//! The fewer untolerated `PreferNoSchedule` taints, the better.

use muster_model::Effect;

use super::{Feasible, Scorer, TOP_SCORE, percentages};
use crate::place::Query;

/// By slot; empty if no node has any.
struct Untolerated(Vec<i32>);

pub(super) fn prepare<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    let mut counts = Vec::new();
    for (taint, nodes) in &query.index.taints {
        if taint.effect == Effect::PreferNoSchedule && !query.pod.tolerates(taint) {
            counts.resize(query.index.slot_count(), 0);
            nodes.for_each(|slot| counts[slot] += 1);
        }
    }
    Some(Box::new(Untolerated(counts)))
}

impl Scorer for Untolerated {
    fn score(&mut self, nodes: &Feasible, scores: &mut Vec<u8>) {
        if self.0.is_empty() {
            scores.resize(nodes.slots.len(), TOP_SCORE);
        } else {
            scores.extend(percentages(&self.0, nodes.slots).map(|share| TOP_SCORE - share));
        }
    }
}
