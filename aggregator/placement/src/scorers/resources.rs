//! The two scores of CPU and memory: the emptier the better, and the more evenly used the better.

use super::{Feasible, Scorer};
use crate::index::{Counts, Load, Slot, Usage};
use crate::place::Query;
use crate::pod::{CPU, MEMORY};

/// A score that depends on nothing but the node and the CPU and memory that are added to it.
trait Formula {
    fn ordinary(load: &Load, added: [f64; 2]) -> u8;
    /// For a node that lacks one of the two, or has a vast amount.
    fn unusual(usage: &Usage, slot: Slot, added: [i64; 2]) -> u8;
}

struct PerNode<'a, F> {
    usage: &'a Usage,
    request: [i64; 2],
    replicas: Counts,
    /// By slot. It is filled once there is a second replica, as each changes only one node's.
    known: Vec<u8>,
    formula: std::marker::PhantomData<F>,
}

fn per_node<'a, F: Formula + 'a>(query: &Query<'a>, request: [i64; 2]) -> Box<dyn Scorer + 'a> {
    let (usage, formula) = (&query.index.usage, std::marker::PhantomData);
    Box::new(PerNode::<F> {
        usage,
        request,
        replicas: Counts::default(),
        known: Vec::new(),
        formula,
    })
}

#[inline(always)]
fn score<F: Formula>(usage: &Usage, slot: Slot, added: [i64; 2]) -> u8 {
    match &usage.loads[slot] {
        load if load.is_ordinary => F::ordinary(load, [added[0] as f64, added[1] as f64]),
        _ => F::unusual(usage, slot, added),
    }
}

impl<F: Formula> Scorer for PerNode<'_, F> {
    fn score(&mut self, nodes: &Feasible, scores: &mut Vec<u8>) {
        let (usage, request) = (self.usage, self.request);
        if self.known.is_empty() {
            scores.extend(nodes.slots.iter().map(move |slot| score::<F>(usage, *slot, request)));
        } else {
            scores.extend(nodes.slots.iter().map(|slot| self.known[*slot]));
        }
    }

    fn assume(&mut self, slot: Slot) {
        let (usage, request) = (self.usage, self.request);
        if self.known.is_empty() {
            self.known =
                (0..usage.loads.len()).map(|slot| score::<F>(usage, slot, request)).collect();
        }
        let replicas = self.replicas.entry(slot).or_default();
        *replicas += 1;
        let added = request.map(|amount| amount.saturating_mul(i64::from(*replicas) + 1));
        self.known[slot] = score::<F>(usage, slot, added);
    }
}

pub(super) fn least_allocated<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    Some(per_node::<LeastAllocated>(query, query.pod.requests.scored))
}

struct LeastAllocated;

impl Formula for LeastAllocated {
    #[inline(always)]
    fn ordinary(Load { allocatable, scored, .. }: &Load, added: [f64; 2]) -> u8 {
        let percent = |i: usize| (allocatable[i] - scored[i] - added[i]) * 100.0 / allocatable[i];
        // The casts take an overcommitted node to 0.
        ((u16::from(percent(0) as u8) + u16::from(percent(1) as u8)) / 2) as u8
    }

    #[cold]
    fn unusual(usage: &Usage, slot: Slot, added: [i64; 2]) -> u8 {
        let percent = |i: usize, allocatable: i64| {
            let requested = usage.scored[slot][i].saturating_add(added[i]).clamp(0, allocatable);
            ((allocatable - requested) * 100).checked_div(allocatable)
        };
        match (percent(0, usage.cpu.allocatable[slot]), percent(1, usage.memory.allocatable[slot]))
        {
            (Some(cpu), Some(memory)) => ((cpu + memory) / 2) as u8,
            (cpu, memory) => cpu.or(memory).unwrap_or(0) as u8,
        }
    }
}

pub(super) fn balanced<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    let request = [CPU, MEMORY].map(|resource| query.pod.requests.of(resource));
    (request != [0, 0]).then(|| per_node::<Balanced>(query, request))
}

struct Balanced;

impl Formula for Balanced {
    #[inline(always)]
    fn ordinary(Load { allocatable, requested, .. }: &Load, added: [f64; 2]) -> u8 {
        let share = |i: usize| {
            let share = (requested[i] + added[i]) / allocatable[i];
            if share < 1.0 { share } else { 1.0 }
        };
        // The order of these operations is kube-scheduler's, since the result is truncated.
        ((1.0 - ((share(0) - share(1)) / 2.0).abs()) * 100.0) as u8
    }

    #[cold]
    fn unusual(usage: &Usage, slot: Slot, added: [i64; 2]) -> u8 {
        match &usage.loads[slot] {
            load if load.allocatable.contains(&0.0) => super::TOP_SCORE,
            load => Self::ordinary(load, added.map(|amount| amount as f64)),
        }
    }
}
