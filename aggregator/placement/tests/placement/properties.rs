//! The index against the plain reference, which scores every node, while nodes and pods come, change and go.

use fastrand::Rng;
use muster_model::Name;
use muster_placement::{Index, Options, Pod, Workload};
use serde_json::Value;

use crate::generate::Generator;
use crate::reference::Cluster;
use crate::{place, times, workload};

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
        self.index.remove_pods(&workload(&pod.to_string()).roles[0].pod, [name(&node)]);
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
                let stored =
                    serde_json::to_string(&workload(&pod.to_string()).roles[0].pod).unwrap();
                self.index.add_pods(&serde_json::from_str::<Pod>(&stored).unwrap(), [name(&node)]);
                self.cluster.pods.push((pod, node));
            }
        }
    }

    /// Returns how many replicas fit.
    fn compare(&mut self, replicas: u32, seed: u64) -> usize {
        let pod: Value = self.random.pod();
        let workload = times(replicas, workload(&pod.to_string()));
        let answer = place(&self.index, &workload);
        let ranked: Vec<_> =
            answer.candidates.iter().map(|it| (it.node.to_string(), it.score)).collect();
        assert_eq!(ranked, self.cluster.rank(&pod), "seed {seed}: {pod}");

        let best =
            self.index.place(&workload, Options { candidates: 3, ..Options::default() }).unwrap();
        assert_eq!(best.candidates, answer.candidates[..ranked.len().min(3)], "seed {seed}");
        let unlisted = self.index.place(&workload, Options::default()).unwrap();
        assert_eq!(unlisted.nodes(), answer.nodes(), "seed {seed}");
        let still_fits =
            self.index.still_fits(&workload, None, &answer.nodes(), Options::default());
        assert_eq!(
            still_fits.is_some(),
            answer.all_fit(),
            "seed {seed}: {pod} on {:?}",
            answer.nodes()
        );

        let (mut cluster, mut expected) = (self.cluster.clone(), Vec::new());
        while expected.len() < replicas as usize {
            let Some((node, _)) = cluster.rank(&pod).into_iter().next() else { break };
            expected.push(name(&node));
            cluster.pods.push((pod.clone(), node));
        }
        if expected.len() < replicas as usize && answer.all_fit() {
            // Tied by affinity, they have found room in another domain than the first replica's best.
            assert!(pod["spec"]["affinity"]["podAffinity"].is_object(), "seed {seed}: {pod}");
            (cluster, expected) = (self.cluster.clone(), answer.nodes());
            let mut left = expected.clone();
            while let Some(next) =
                left.iter().position(|it| cluster.rank(&pod).iter().any(|fit| fit.0 == **it))
            {
                cluster.pods.push((pod.clone(), left.remove(next).to_string()));
            }
            assert_eq!(left, [], "seed {seed}: {pod}");
        }
        assert_eq!(answer.nodes(), expected, "seed {seed}: {pod}");
        let rejected: usize = answer.rejections.iter().map(|group| group.node_count).sum();
        let fitting = if answer.all_fit() { ranked.len() } else { 0 };
        assert_eq!(rejected + fitting, self.cluster.nodes.len(), "seed {seed}: {pod}");
        expected.len()
    }

    /// Returns whether two replicas fit on nodes chosen at random.
    fn compare_chosen_nodes(&mut self, seed: u64) -> bool {
        let (pod, mut cluster) = (self.random.pod(), self.cluster.clone());
        let nodes = [self.node_name(), self.node_name()];
        let expected = nodes.iter().all(|node| {
            let fits = cluster.rank(&pod).iter().any(|(other, _)| other == node);
            cluster.pods.push((pod.clone(), node.clone()));
            fits
        });
        let workload = times(2, workload(&pod.to_string()));
        let nodes = nodes.map(|node| name(&node));
        let fits = self.index.still_fits(&workload, None, &nodes, Options::default()).is_some();
        assert_eq!(fits, expected, "seed {seed}: {pod} on {nodes:?}");
        fits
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

#[test]
fn passing_over_blocks_of_nodes_changes_no_answer() {
    let mut placed = 0;
    for seed in 0..2 {
        let mut twins = Twins::new(seed, 300);
        for _ in 0..8 {
            (0..8).for_each(|_| twins.change());
            placed += twins.compare(6, seed);
        }
    }
    assert!(placed > 25, "only {placed} replicas fit, which tests too little");
}

#[test]
fn a_clone_and_its_original_change_apart() {
    let (mut twins, mut clones) = (Twins::new(1, 150), Vec::new());
    for seed in 0..4 {
        let (index, cluster) = (twins.index.clone(), twins.cluster.clone());
        clones.push(Twins { random: Generator(Rng::with_seed(seed)), index, cluster, ..twins });
        (0..10).for_each(|_| twins.change());
    }
    twins.empty(1);
    for (seed, mut clone) in (0..).zip(clones) {
        clone.compare(2, seed);
        (0..5).for_each(|_| clone.change());
        clone.compare(2, seed);
        clone.empty(seed);
    }
}

#[test]
fn chosen_nodes_still_fit_just_when_the_reference_finds_each_feasible_in_turn() {
    let mut fitting = 0;
    for seed in 0..40 {
        let mut twins = Twins::new(seed, 4);
        (0..8).for_each(|_| twins.set_node());
        for _ in 0..15 {
            fitting += usize::from(twins.compare_chosen_nodes(seed));
            twins.change();
        }
    }
    assert!(fitting > 20, "only {fitting} fit, which tests too little");
}

#[test]
fn what_earlier_queries_found_out_in_any_clone_changes_no_answer() {
    let mut twins = Twins::new(2, 400);
    let pods: Vec<_> = (0..16).map(|_| workload(&twins.random.pod().to_string())).collect();
    let (mut clones, mut placed) = ([twins.index.clone(), twins.index.clone()], 0);
    for step in 0..800 {
        let chosen: &Workload = twins.random.pick(&Vec::from_iter(&pods));
        let (node, index) = (twins.node_name(), &mut clones[step % 2]);
        match twins.random.0.u8(..8) {
            0 => index.remove_node(&node),
            1 | 2 => index.set_node(&name(&node), &twins.random.node(&node).0, false),
            _ => {}
        }
        let workload = times(twins.random.0.u32(1..3), chosen.clone());
        let candidates = twins.random.pick(&[0, 0, 5]);
        let answer = index.place(&workload, Options { candidates, ..Options::default() }).unwrap();
        if step % 5 == 0 {
            // To list every node is to pass over none.
            let all = place(index, &workload).candidates;
            assert_eq!(answer.candidates, all[..candidates.min(all.len())], "step {step}");
            assert_eq!(answer.nodes().first(), all.first().map(|it| &it.node), "step {step}");
            placed += answer.nodes().len();
        }
        if twins.random.0.bool() {
            index.add_pods(&chosen.roles[0].pod, answer.nodes());
        }
    }
    assert!(placed > 50, "only {placed} replicas fit, which tests too little");
}
