//! The index against the plain reference, while nodes and pods come, change and go.

use fastrand::Rng;
use muster_model::Name;
use muster_placement::{Index, Options, Pod, Replicas, Workload};
use serde_json::Value;

use crate::generate::Generator;
use crate::reference::Cluster;
use crate::{place, workload};

/// Both descriptions of one fleet.
struct Twins {
    random: Generator,
    node_names: usize,
    index: Index,
    cluster: Cluster,
}

fn name(text: &str) -> Name {
    text.parse().unwrap()
}

impl Twins {
    fn new(seed: u64, node_names: usize) -> Self {
        let random = Generator(Rng::with_seed(seed));
        let mut twins =
            Self { random, node_names, index: Index::default(), cluster: Cluster::default() };
        (0..node_names).for_each(|_| twins.set_node());
        twins
    }

    /// Long enough that ties are settled past the prefix that the index keeps.
    fn node_name(&mut self) -> String {
        format!("rack-1.machine-{}", self.random.0.usize(..self.node_names))
    }

    fn set_node(&mut self) {
        let text = self.node_name();
        let (node, is_cordoned) = self.random.node(&text);
        self.index.set_node(&name(&text), &node, is_cordoned);
        self.cluster.nodes.insert(text, (node, is_cordoned));
    }

    fn remove_node(&mut self, name: &str) {
        self.index.remove_node(name);
        self.cluster.nodes.remove(name);
    }

    fn remove_pod(&mut self, place: usize) {
        let (pod, node) = self.cluster.pods.swap_remove(place);
        self.index.remove_pods(&workload(&pod.to_string()).pod, [name(&node)]);
    }

    fn change(&mut self) {
        let node = self.node_name();
        match self.random.0.u8(..8) {
            0 | 1 => self.set_node(),
            2 => self.remove_node(&node),
            3 if !self.cluster.pods.is_empty() => {
                let place = self.random.0.usize(..self.cluster.pods.len());
                self.remove_pod(place);
            }
            _ => {
                let pod = self.random.pod();
                // As a binding is stored and read back.
                let stored = serde_json::to_string(&workload(&pod.to_string()).pod).unwrap();
                self.index.add_pods(&serde_json::from_str::<Pod>(&stored).unwrap(), [name(&node)]);
                self.cluster.pods.push((pod, node));
            }
        }
    }

    /// Returns how many replicas fit.
    fn compare(&mut self, replicas: u32, seed: u64) -> usize {
        let pod: Value = self.random.pod();
        let workload =
            Workload { replicas: Replicas::Count(replicas), ..workload(&pod.to_string()) };
        let answer = place(&self.index, &workload);
        let ranked: Vec<_> =
            answer.candidates.iter().map(|it| (it.node.to_string(), it.score)).collect();
        assert_eq!(ranked, self.cluster.rank(&pod), "seed {seed}: {pod}");

        let best =
            self.index.place(&workload, Options { candidates: 3, ..Options::default() }).unwrap();
        assert_eq!(best.candidates, answer.candidates[..ranked.len().min(3)], "seed {seed}");

        let (mut cluster, mut expected) = (self.cluster.clone(), Vec::new());
        while expected.len() < replicas as usize {
            let Some((node, _)) = cluster.rank(&pod).into_iter().next() else { break };
            expected.push(name(&node));
            cluster.pods.push((pod.clone(), node));
        }
        assert_eq!(answer.assignments, expected, "seed {seed}: {pod}");
        let rejected: usize = answer.rejections.iter().map(|group| group.node_count).sum();
        let fitting = if answer.all_fit() { ranked.len() } else { 0 };
        assert_eq!(rejected + fitting, self.cluster.nodes.len(), "seed {seed}: {pod}");
        expected.len()
    }

    fn empty(&mut self, seed: u64) {
        while !self.cluster.nodes.is_empty() || !self.cluster.pods.is_empty() {
            match self.cluster.nodes.keys().next().cloned() {
                Some(node) if self.random.0.bool() => self.remove_node(&node),
                _ if !self.cluster.pods.is_empty() => self.remove_pod(0),
                _ => {}
            }
        }
        assert!(self.index.is_empty(), "seed {seed}: {:?}", self.index);
    }
}

#[test]
fn the_index_agrees_with_the_reference_after_every_change() {
    let mut placed = 0;
    for seed in 0..25 {
        let mut twins = Twins::new(seed, 12);
        for _ in 0..25 {
            twins.change();
            placed += twins.compare(5, seed);
        }
        twins.empty(seed);
    }
    assert!(placed > 1000, "only {placed} replicas fit, which tests too little");
}

#[test]
fn lists_become_bitmaps_and_lists_again_without_changing_an_answer() {
    let mut twins = Twins::new(0, 900);
    for _ in 0..4 {
        (0..10).for_each(|_| twins.change());
        twins.compare(1, 0);
        twins.compare(1, 0);
        let half: Vec<_> = twins.cluster.nodes.keys().step_by(2).cloned().collect();
        half.iter().for_each(|node| twins.remove_node(node));
    }
    twins.empty(0);
}
