//! One checker for each promise in `docs/reliability.md`.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_proto::v1::Node;
use tonic::Code;

use super::history::*;

/// A frozen writer is ended after 3 s. The rest allows for a busy machine.
const LONGEST_BLOCK: Duration = Duration::from_secs(15);

type Checker = fn(&History) -> Result<()>;

const CHECKERS: [(&str, Checker); 8] = [
    ("durable", acknowledged_is_durable),
    ("silent", restarts_are_silent),
    ("interchangeable", aggregators_are_interchangeable),
    ("watches", watches_miss_and_repeat_nothing),
    ("liveness", liveness_never_panics),
    ("clones", two_machines_never_share_a_node),
    ("overload", overload_is_shed),
    ("devices", no_device_is_given_twice),
];

/// Each broken promise, with the first evidence.
pub fn check(history: &History) -> Vec<(&'static str, String)> {
    let violation =
        |(promise, checker): &(_, Checker)| Some((*promise, checker(history).err()?.to_string()));
    CHECKERS.iter().filter_map(violation).collect()
}

fn fleet(history: &History) -> &[Node] {
    history.nodes.first().map_or(&[], Vec::as_slice)
}

fn acknowledged_is_durable(history: &History) -> Result<()> {
    let label = |node: &str, key: &str| history.stored_labels.get(node)?.get(key);
    for (node, acknowledged) in &history.counters {
        let stored = label(node, COUNTER_LABEL).and_then(|counter| counter.parse().ok());
        ensure!(stored >= Some(*acknowledged), "{node} has report {stored:?}, not {acknowledged}");
    }
    for Edit { node, label: key, changed, .. } in &history.edits {
        ensure!(label(node, key).is_some(), "{node} has lost {key}");
        ensure!(changed, "the retry of {key} did not get the first answer");
    }
    for (key, node) in
        history.rules.iter().flat_map(|key| fleet(history).iter().map(move |n| (key, n)))
    {
        ensure!(label(&node.name, key).is_some(), "{} lacks {key}", node.name);
    }
    let stored = history.stored_bindings.iter().map(|b| (b.workload.clone(), b.node.clone()));
    let stored: BTreeMap<_, _> = stored.collect();
    ensure!(stored == history.bindings, "bound {:?}, but stored {stored:?}", history.bindings);
    Ok(())
}

fn restarts_are_silent(history: &History) -> Result<()> {
    let mut added = BTreeSet::new();
    for diff in &history.label_changes {
        let number = |value: &Option<String>| value.as_ref().and_then(|v| v.parse::<u64>().ok());
        let is_asked_for = if diff.key == COUNTER_LABEL {
            number(&diff.new_value) > number(&diff.old_value)
        } else {
            [EDIT_PREFIX, RULE_PREFIX].iter().any(|prefix| diff.key.starts_with(prefix))
                && diff.old_value.is_none()
                && added.insert((&diff.node, &diff.key))
        };
        ensure!(is_asked_for, "nobody asked for {diff:?}");
    }
    let sizes = &history.listed_fleet_sizes;
    ensure!(sizes.iter().all(|size| *size == FLEET_SIZE), "lists had {sizes:?} nodes");
    Ok(())
}

fn aggregators_are_interchangeable(history: &History) -> Result<()> {
    for edit in &history.edits {
        ensure!(edit.seen_elsewhere, "{} was missing at its own revision", edit.label);
    }
    // A report that was still on its way may have moved a counter between the reads.
    let settled = |labels: &BTreeMap<String, String>| {
        labels.clone().into_iter().filter(|(key, _)| key != COUNTER_LABEL).collect::<Vec<_>>()
    };
    for nodes in &history.nodes {
        ensure!(
            nodes.len() == history.stored_labels.len(),
            "an aggregator has {} nodes",
            nodes.len()
        );
        for node in nodes {
            let stored = history.stored_labels.get(&node.name).map(settled);
            ensure!(
                stored == Some(settled(&node.labels)),
                "{} differs from the database",
                node.name
            );
        }
    }
    for node in fleet(history) {
        let cpus = |amount: Option<&String>| amount.map_or(Ok(0), |amount| amount.parse::<u64>());
        let bound = history.stored_bindings.iter().filter(|binding| binding.node == node.name);
        let requested: u64 = bound.map(|b| cpus(b.requests.get("cpu"))).sum::<Result<_, _>>()?;
        ensure!(requested <= cpus(node.allocatable.get("cpu"))?, "{} is overcommitted", node.name);
    }
    for (fault, blocked_for) in &history.faults {
        ensure!(*blocked_for < LONGEST_BLOCK, "{fault:?} blocked the other for {blocked_for:?}");
    }
    Ok(())
}

fn watches_miss_and_repeat_nothing(history: &History) -> Result<()> {
    let logged = &history.node_revisions;
    for seen in &history.watched {
        let agreed = seen.iter().zip(logged).take_while(|(seen, logged)| seen == logged).count();
        let (next_seen, next_logged) = (seen.get(agreed), logged.get(agreed));
        ensure!(seen == logged, "a watcher saw {next_seen:?} where the log has {next_logged:?}");
    }
    Ok(())
}

fn liveness_never_panics(history: &History) -> Result<()> {
    for diff in &history.taint_changes {
        ensure!(diff.node == DEAD_NODE && diff.old_value.is_none(), "a wrong verdict: {diff:?}");
    }
    let dead = fleet(history).iter().find(|node| node.name == DEAD_NODE).context("no dead node")?;
    let is_tainted = dead.taints.iter().any(|taint| taint.key == "node.kubernetes.io/unreachable");
    ensure!(is_tainted, "the dead node was never tainted");
    ensure!(dead.labels.contains_key("kubernetes.io/arch"), "the dead node lost its labels");
    Ok(())
}

fn two_machines_never_share_a_node(history: &History) -> Result<()> {
    ensure!(
        history.clone_attachments == 0,
        "the clone attached {} times",
        history.clone_attachments
    );
    let mut conditions = fleet(history).iter().flat_map(|node| &node.conditions);
    ensure!(
        conditions.any(|condition| condition.r#type == "NameConflict"),
        "no conflict is listed"
    );
    Ok(())
}

fn overload_is_shed(history: &History) -> Result<()> {
    ensure!(history.noisy_refusals > 0, "the noisy node was never slowed");
    let oversize = history.oversize_answer;
    ensure!(oversize == Some(Code::InvalidArgument), "an oversize report got {oversize:?}");
    ensure!(history.surprises.is_empty(), "calls failed: {:?}", history.surprises);
    Ok(())
}

/// Nothing is released in a run, so all that was ever given is held at its end.
fn no_device_is_given_twice(history: &History) -> Result<()> {
    let mut holders = BTreeMap::new();
    for (workload, node, device) in &history.devices {
        let other = holders.insert((node, device), workload);
        ensure!(other.is_none(), "{device} of {node} went to {workload} and to {other:?}");
    }
    let stored = history.stored_bindings.iter().flat_map(|binding| {
        binding
            .devices
            .iter()
            .map(|it| (binding.workload.clone(), binding.node.clone(), it.device.clone()))
    });
    let (mut stored, mut given) = (Vec::from_iter(stored), history.devices.clone());
    stored.sort();
    given.sort();
    ensure!(stored == given, "gave {given:?}, but stored {stored:?}");
    Ok(())
}
