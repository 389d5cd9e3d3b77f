//! The two scores of CPU and memory: the emptier the better, and the more evenly used the better.

use super::{Feasible, Scorer, quotient};
use crate::index::{Column, Counts, Slot};
use crate::place::Query;
use crate::pod::{CPU, MEMORY};

/// A score that depends on nothing but the node and the number of replicas that it would hold.
struct PerNode<Score> {
    score: Score,
    slot_count: usize,
    replicas: Counts,
    /// By slot. It is filled once there is a second replica, as each changes only one node's.
    known: Vec<u8>,
}

fn per_node<'a>(query: &Query, score: impl Fn(Slot, i64) -> u8 + 'a) -> Box<dyn Scorer + 'a> {
    let slot_count = query.index.slot_count();
    Box::new(PerNode { score, slot_count, replicas: Counts::default(), known: Vec::new() })
}

impl<Score: Fn(Slot, i64) -> u8> Scorer for PerNode<Score> {
    fn score(&mut self, nodes: &Feasible, scores: &mut Vec<u8>) {
        if self.known.is_empty() {
            scores.extend(nodes.slots.iter().map(|slot| (self.score)(*slot, 1)));
        } else {
            scores.extend(nodes.slots.iter().map(|slot| self.known[*slot]));
        }
    }

    fn assume(&mut self, slot: Slot) {
        if self.known.is_empty() {
            self.known = (0..self.slot_count).map(|slot| (self.score)(slot, 1)).collect();
        }
        let replicas = self.replicas.entry(slot).or_default();
        *replicas += 1;
        self.known[slot] = (self.score)(slot, i64::from(*replicas) + 1);
    }
}

pub(super) fn least_allocated<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    let (usage, request) = (&query.index.usage, query.pod.requests.scored);
    Some(per_node(query, move |slot, replicas| {
        let free = |column: &Column, which: usize| {
            let wanted = request[which].wrapping_mul(replicas);
            percent_free(column.allocatable[slot], usage.scored[slot][which].wrapping_add(wanted))
        };
        match (free(&usage.cpu, 0), free(&usage.memory, 1)) {
            (Some(cpu), Some(memory)) => (cpu + memory) / 2,
            (cpu, memory) => cpu.or(memory).unwrap_or(0),
        }
    }))
}

#[inline]
fn percent_free(allocatable: i64, requested: i64) -> Option<u8> {
    let hundredfold = (allocatable - requested.clamp(0, allocatable)) * 100;
    match allocatable {
        0 => None,
        ..0x4000_0000_0000 => Some(quotient(hundredfold, allocatable)),
        _ => Some((hundredfold / allocatable) as u8),
    }
}

pub(super) fn balanced<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    let usage = &query.index.usage;
    let (cpu, memory) = (query.pod.requests.of(CPU), query.pod.requests.of(MEMORY));
    if cpu == 0 && memory == 0 {
        return None;
    }
    Some(per_node(query, move |slot, replicas| {
        let share = |column: &Column, request: i64| {
            let allocatable = column.allocatable[slot];
            let requested = column.requested(slot).wrapping_add(request.wrapping_mul(replicas));
            (allocatable > 0).then(|| requested.clamp(0, allocatable) as f64 / allocatable as f64)
        };
        // The order of these operations is kube-scheduler's, since the result is truncated.
        let deviation = match (share(&usage.cpu, cpu), share(&usage.memory, memory)) {
            (Some(cpu), Some(memory)) => ((cpu - memory) / 2.0).abs(),
            _ => 0.0,
        };
        ((1.0 - deviation) * 100.0) as i32 as u8
    }))
}
