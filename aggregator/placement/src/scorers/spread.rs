//! Topology spread constraints with `ScheduleAnyway`, and the scheduler's default ones.

use muster_model::HOSTNAME_LABEL;

use super::{Feasible, Scorer, TOP_SCORE, Tally};
use crate::filters::spread::{counted_nodes, counted_pods, is_counted, with_all_keys};
use crate::index::{NodeSet, Slot, Topology};
use crate::place::Query;
use crate::pod::Spread;

struct Crowding<'a> {
    spread: &'a Spread,
    /// Absent for host names, which count by node whatever their value.
    topology: Option<Topology<'a>>,
    counted: NodeSet,
    /// A default constraint adds nothing for a node without its key.
    with_key: NodeSet,
    counts_itself: bool,
    /// The pods in each slot's domain.
    pods: Tally,
}

struct Spreading<'a> {
    /// Any other node scores 0.
    with_keys: NodeSet,
    constraints: Vec<Crowding<'a>>,
}

pub(super) fn prepare<'a>(query: &Query<'a>) -> Option<Box<dyn Scorer + 'a>> {
    let spreads = query.pod.spreads.iter().chain(query.default_spreads);
    let mut spreads = spreads.filter(|spread| !spread.is_required).peekable();
    spreads.peek()?;
    let with_keys = with_all_keys(query, false);
    let constraints = spreads.map(|spread| {
        let key = &spread.topology_key;
        let mut crowding = Crowding {
            spread,
            topology: (key != HOSTNAME_LABEL).then(|| query.index.topology(key)),
            counted: counted_nodes(query, spread, with_keys.clone()),
            with_key: query.index.topology(key).nodes(),
            counts_itself: is_counted(query, spread, &query.pod.identity),
            pods: Tally::new(query.index),
        };
        crowding.add(counted_pods(query, spread));
        crowding
    });
    let constraints = constraints.collect();
    Some(Box::new(Spreading { with_keys, constraints }))
}

impl Crowding<'_> {
    fn add(&mut self, mut pods: Vec<(Slot, u64)>) {
        let Some(topology) = self.topology else {
            return pods.into_iter().for_each(|(slot, count)| self.pods.add_at(slot, count));
        };
        pods.retain(|(slot, _)| self.counted.contains(*slot));
        self.pods.add_to_domains(topology, &pods);
    }
}

impl Scorer for Spreading<'_> {
    fn distinctions<'s>(&'s self, sets: &mut Vec<&'s NodeSet>) {
        sets.push(&self.with_keys);
        let is_partial = |it: &&NodeSet| !self.with_keys.is_subset(it) && !it.is_clear();
        sets.extend(self.constraints.iter().map(|crowding| &crowding.with_key).filter(is_partial));
        sets.extend(self.constraints.iter().flat_map(|crowding| crowding.pods.digits()));
    }

    fn score(&self, nodes: &Feasible, scores: &mut Vec<u8>) {
        let scored = nodes.set & &self.with_keys;
        let mut sums = vec![0.0; nodes.samples.len()];
        for Crowding { spread, topology, pods, with_key, .. } in &self.constraints {
            // The nodes without the key make one more domain.
            let domains = match topology {
                None => scored.count_ones(..),
                Some(topology) if scored.is_subset(with_key) => topology.count_domains(&scored),
                Some(topology) => topology.count_domains(&(&scored & with_key)) + 1,
            };
            let (weight, slack) = (((domains + 2) as f64).ln(), f64::from(spread.max_skew - 1));
            for (sum, slot) in
                sums.iter_mut().zip(nodes.samples).filter(|it| with_key.contains(*it.1))
            {
                *sum += pods.get(*slot) as f64 * weight + slack;
            }
        }
        // `round` is a library call on plain x86-64. Sums are 0 or above a half, so this is exact.
        let rounded = |(sum, slot): (f64, &Slot)| match scored.contains(*slot) {
            true => (sum + 0.5) as i64,
            false => -1,
        };
        let raw: Vec<_> = sums.into_iter().zip(nodes.samples).map(rounded).collect();
        let lowest = raw.iter().map(|raw| *raw as u64).min().unwrap_or(0) as i64;
        let highest = raw.iter().copied().max().unwrap_or(0);
        scores.extend(raw.iter().map(|raw| match (*raw, highest) {
            (-1, _) => 0,
            (_, 0) => TOP_SCORE,
            _ => (100 * (highest + lowest - raw) / highest) as u8,
        }));
    }

    fn assume(&mut self, slot: Slot) {
        let counting = self.constraints.iter_mut().filter(|crowding| crowding.counts_itself);
        counting.for_each(|crowding| crowding.add(vec![(slot, 1)]));
    }
}
