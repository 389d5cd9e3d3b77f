//! Soft preferences: kube-scheduler's score plugins, with the default profile's weights.

mod node_affinity;
mod pod_affinity;
pub(crate) mod resources;
mod spread;
mod taints;
mod tally;

use crate::index::{NodeSet, Slot};
use crate::place::Query;
use tally::Tally;

const TOP_SCORE: u8 = 100;

type Prepare = for<'a> fn(&Query<'a>) -> Option<Box<dyn Scorer + 'a>>;

/// All but the two of [`resources`], which tell nearly every node apart.
pub(crate) const PLUGINS: [(&str, u16, Prepare); 4] = [
    ("TaintToleration", 3, taints::prepare),
    ("NodeAffinity", 2, node_affinity::prepare),
    ("PodTopologySpread", 2, spread::prepare),
    ("InterPodAffinity", 2, pod_affinity::prepare),
];

/// The nodes to score.
pub(crate) struct Feasible<'a> {
    pub set: &'a NodeSet,
    /// One of each class that the plugins' distinctions divide them into.
    pub samples: &'a [Slot],
}

pub(crate) trait Scorer {
    /// Adds sets such that two nodes which are in the same ones have the same score.
    fn distinctions<'s>(&'s self, sets: &mut Vec<&'s NodeSet>);

    /// Appends each sample's score, from 0 to 100, or nothing if the plugin skips the pod.
    fn score(&self, nodes: &Feasible, scores: &mut Vec<u8>);

    /// Takes in that a replica of the pod has been placed.
    fn assume(&mut self, _slot: Slot) {}
}

/// Each sample's `raw` score as a percentage of the highest.
fn percentages<'a>(raw: &'a Tally, samples: &'a [Slot]) -> impl Iterator<Item = u8> + 'a {
    let raw = samples.iter().map(|slot| raw.get(*slot));
    let highest = raw.clone().max().unwrap_or(0).max(1);
    raw.map(move |raw| (100 * raw / highest) as u8)
}
