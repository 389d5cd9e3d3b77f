//! Finds the bound replicas whose node no longer gives what they require.

use std::collections::BTreeMap;
use std::time::{Duration, SystemTime};

use muster_model::Derived;
use muster_placement::{Failure, Grace, Part, Violation};

use muster_fleet::placing::hardware::Hardware;
use muster_fleet::state::{Binding, Node, State};

/// Checks the replicas of one binding.
pub struct Checker<'a> {
    state: &'a State,
    binding: &'a Binding,
    /// By the first position of a role.
    hardware: BTreeMap<usize, Hardware>,
    of_peers: BTreeMap<usize, Vec<Violation>>,
}

impl<'a> Checker<'a> {
    pub fn new(state: &'a State, binding: &'a Binding) -> Self {
        let mut of_peers = BTreeMap::<_, Vec<_>>::new();
        for (position, violation) in state.placement.index.pack_violations(binding) {
            of_peers.entry(position).or_default().push(violation);
        }
        let mut hardware = BTreeMap::new();
        for Part { pod, positions, .. } in binding.parts().filter(|part| !part.positions.is_empty())
        {
            for (number, violation) in
                state.placement.index.peer_violations(pod, &binding.nodes[positions.clone()])
            {
                of_peers.entry(positions.start + number).or_default().push(violation);
            }
            hardware.extend(Hardware::of(pod).ok().flatten().map(|it| (positions.start, it)));
        }
        Self { state, binding, hardware, of_peers }
    }

    pub fn failures(&mut self, replica: usize, now: SystemTime) -> Vec<Failure> {
        let name = &self.binding.nodes[replica];
        let Some(node) = self.state.nodes.get(name) else {
            return vec![Violation::node_gone(name).failure];
        };
        let (index, part) = (&self.state.placement.index, self.binding.part_of(replica));
        let mut found = index.device_violations(name, self.binding.grants(replica));
        found.extend(part.pod.violations(
            name,
            &node.derived,
            &index.requested_of_what_is_left(name),
        ));
        if self.hardware.get(&part.positions.start).is_some_and(|hardware| !hardware.is_in(node)) {
            found.push(Violation::hardware());
        }
        found.extend(self.of_peers.remove(&replica).unwrap_or_default());
        let has_run_out = |Grace { taint, seconds }: &Grace| {
            let since =
                SystemTime::from(*node.evicting_since.get(&taint.key).unwrap_or(&node.created));
            now.duration_since(since).unwrap_or_default() >= Duration::from_secs(*seconds)
        };
        found.retain(|violation| violation.grace.as_ref().is_none_or(has_run_out));
        found.into_iter().map(|violation| violation.failure).collect()
    }
}

/// The workloads on `node` that would lose something they require if it were derived as `after`,
/// by `NAMESPACE/KIND/NAME`, each with the first such thing.
pub fn broken_by(state: &State, node: &Node, after: &Derived) -> Vec<(String, Failure)> {
    let placement = &state.placement;
    let requested = placement.index.requested_of_what_is_left(&node.name);
    let first_loss = |Part { pod, .. }: Part| {
        let before = pod.violations(&node.name, &node.derived, &requested);
        let is_new =
            |new: &Violation| before.iter().all(|old| old.failure.wanted != new.failure.wanted);
        pod.violations(&node.name, after, &requested).into_iter().find(is_new)
    };
    let broken = placement.keys_on(&node.name).iter().filter_map(|key| {
        let binding = placement.bindings.get(key)?;
        let mut here = binding
            .parts()
            .filter(|part| binding.nodes[part.positions.clone()].contains(&node.name));
        Some((key.to_string(), here.find_map(first_loss)?.failure))
    });
    broken.collect()
}

/// Each replica that is in violation, with the first thing that it lacks.
pub fn all(state: &State, now: SystemTime) -> impl Iterator<Item = (&Binding, usize, Failure)> {
    state.placement.bindings.values().flat_map(move |binding| {
        let mut checker = Checker::new(state, binding);
        (0..binding.nodes.len()).filter_map(move |replica| {
            Some((&**binding, replica, checker.failures(replica, now).into_iter().next()?))
        })
    })
}
