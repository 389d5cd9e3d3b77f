//! Soft preferences: kube-scheduler's score plugins, with the default profile's weights.

mod node_affinity;
mod pod_affinity;
mod resources;
mod spread;
mod taints;

use crate::index::{NodeSet, Slot};
use crate::place::Query;
use crate::{Candidate, Index};

const TOP_SCORE: u8 = 100;

type Prepare = for<'a> fn(&Query<'a>) -> Option<Box<dyn Scorer + 'a>>;

const PLUGINS: [(&str, u16, Prepare); 6] = [
    ("TaintToleration", 3, taints::prepare),
    ("NodeAffinity", 2, node_affinity::prepare),
    ("PodTopologySpread", 2, spread::prepare),
    ("InterPodAffinity", 2, pod_affinity::prepare),
    ("NodeResourcesFit", 1, resources::least_allocated),
    ("NodeResourcesBalancedAllocation", 1, resources::balanced),
];

/// The nodes to score, both ways.
struct Feasible<'a> {
    set: &'a NodeSet,
    slots: &'a [Slot],
}

trait Scorer {
    /// Appends each node's score, from 0 to 100, or nothing if the plugin skips the pod.
    fn score(&mut self, nodes: &Feasible, scores: &mut Vec<u8>);

    /// Takes in that a replica of the pod has been placed.
    fn assume(&mut self, _slot: Slot) {}
}

/// `floor(dividend / divisor)` for a quotient of at most 100 and a divisor below 2^46. There the
/// float quotient never rounds up to a whole number, and it is several times faster to get.
#[inline]
fn quotient(dividend: i64, divisor: i64) -> u8 {
    (dividend as f64 / divisor as f64) as u8
}

/// Each node's `raw` score as a percentage of the highest.
fn percentages<'a>(raw: &'a [i32], slots: &'a [Slot]) -> impl Iterator<Item = u8> + 'a {
    let highest = slots.iter().map(|slot| raw[*slot]).max().unwrap_or(0).max(1);
    // Raw scores are small sums, so dividing each possible one beats dividing each node's.
    let table: Vec<_> =
        (0..=highest).map(|raw| quotient(100 * i64::from(raw), highest.into())).collect();
    slots.iter().map(move |slot| table[raw[*slot] as usize])
}

struct Plugin<'a> {
    name: &'static str,
    weight: u16,
    scorer: Box<dyn Scorer + 'a>,
    scores: Vec<u8>,
}

/// Ranks nodes for each replica of a query in turn.
pub(crate) struct Ranker<'a> {
    index: &'a Index,
    plugins: Vec<Plugin<'a>>,
    slots: Vec<Slot>,
    totals: Vec<u16>,
}

impl<'a> Ranker<'a> {
    pub fn new(query: &Query<'a>) -> Self {
        let plugins = PLUGINS.iter().filter_map(|&(name, weight, prepare)| {
            Some(Plugin { name, weight, scorer: prepare(query)?, scores: Vec::new() })
        });
        let plugins = plugins.collect();
        Self { index: query.index, plugins, slots: Vec::new(), totals: Vec::new() }
    }

    pub fn score(&mut self, set: &NodeSet) {
        self.slots.clear();
        self.slots.reserve(set.count_ones(..));
        for (number, mut block) in set.as_slice().iter().copied().enumerate() {
            while block != 0 {
                self.slots.push(number * usize::BITS as usize + block.trailing_zeros() as usize);
                block &= block - 1;
            }
        }
        self.totals.clear();
        self.totals.resize(self.slots.len(), 0);
        for Plugin { weight, scorer, scores, .. } in &mut self.plugins {
            scores.clear();
            scorer.score(&Feasible { set, slots: &self.slots }, scores);
            let weight = *weight;
            for (total, score) in self.totals.iter_mut().zip(&*scores) {
                *total += weight * u16::from(*score);
            }
        }
    }

    /// The best of the nodes last scored.
    pub fn best(&self) -> Option<Slot> {
        let highest = self.totals.iter().copied().max()?;
        let tied = self.slots.iter().zip(&self.totals).filter(|(_, total)| **total == highest);
        tied.map(|(slot, _)| *slot).min_by(|a, b| self.index.by_name(*a, *b))
    }

    /// The best `limit` of the nodes last scored, in order.
    pub fn candidates(&self, limit: usize) -> Vec<Candidate> {
        let order = |a: &usize, b: &usize| {
            let totals = self.totals[*b].cmp(&self.totals[*a]);
            totals.then_with(|| self.index.by_name(self.slots[*a], self.slots[*b]))
        };
        // Whenever the list has doubled it is cut back, which raises the bar for the rest.
        let (mut places, mut bar, mut first_cut) = (Vec::new(), 0, None);
        for (place, total) in self.totals.iter().enumerate() {
            if *total >= bar && first_cut.is_none_or(|cut| order(&place, &cut).is_lt()) {
                places.push(place);
                if places.len() / 2 > limit {
                    let cut = *places.select_nth_unstable_by(limit, order).1;
                    (bar, first_cut) = (self.totals[cut], Some(cut));
                    places.truncate(limit);
                }
            }
        }
        places.sort_unstable_by(order);
        places.into_iter().take(limit).map(|place| self.candidate(place)).collect()
    }

    fn candidate(&self, place: usize) -> Candidate {
        let weighted = |plugin: &Plugin| {
            Some((plugin.name, u32::from(plugin.weight) * u32::from(*plugin.scores.get(place)?)))
        };
        Candidate {
            node: self.index.name(self.slots[place]).clone(),
            score: self.totals[place].into(),
            scores: self.plugins.iter().filter_map(weighted).collect(),
        }
    }

    pub fn assume(&mut self, slot: Slot) {
        self.plugins.iter_mut().for_each(|plugin| plugin.scorer.assume(slot));
    }
}
