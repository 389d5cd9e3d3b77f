//! Says why nodes were rejected.

use std::cmp::Reverse;
use std::collections::BTreeMap;

use rustc_hash::FxHashMap;

use crate::filters::{Constraint, Effort, Reason};
use crate::index::{NodeSet, Slot};
use crate::{Failure, Index, Rejection, Relief};

/// With more rejected nodes than this, those that fail the same constraints form one group,
/// whatever each has instead.
const MOST_NODES_TOLD_APART: usize = 100;
const MOST_GROUPS: usize = 100;
const MOST_NAMES_IN_GROUP: usize = 100;
const MOST_NEAREST: usize = 3;
const LONGEST_TEXT: usize = 400;
/// Groups are listed until they hold this many failures.
const MOST_FAILURES: usize = 1_000;

type Constraints<'a> = [&'a dyn Constraint];

/// kube-scheduler's summary, in which only a node's first failing filter speaks.
pub(crate) fn message(constraints: &Constraints, nodes: &NodeSet) -> String {
    let total = nodes.count_ones(..);
    if total == 0 {
        return "no nodes available to schedule pods".into();
    }
    if constraints.iter().any(|constraint| constraint.reason() == Reason::NamesConflict) {
        return format!("0/{total} nodes are available: {}.", Reason::NamesConflict);
    }
    let mut counts = BTreeMap::<_, usize>::new();
    let mut remaining = nodes.clone();
    for filter in constraints.chunk_by(|a, b| a.reason().stage() == b.reason().stage()) {
        let mut by_reason = BTreeMap::<_, NodeSet>::new();
        filter
            .iter()
            .for_each(|it| by_reason.entry(it.reason()).or_default().union_with(it.failing()));
        for (reason, failing) in &by_reason {
            *counts.entry(reason.to_string()).or_default() += remaining.intersection_count(failing);
        }
        by_reason.values().for_each(|failing| remaining.difference_with(failing));
    }
    let counts = counts.into_iter().filter(|(_, count)| *count > 0);
    let mut entries: Vec<_> = counts.map(|(reason, count)| format!("{count} {reason}")).collect();
    entries.sort();
    format!("0/{total} nodes are available: {}.", entries.join(", "))
}

/// The rejected ones of `nodes` in groups, the largest first.
pub(crate) fn rejections(
    index: &Index,
    constraints: &Constraints,
    nodes: &NodeSet,
) -> Vec<Rejection> {
    // Each constraint splits every class into the nodes that fail it and the rest.
    let mut classes = vec![0usize; index.slot_count()];
    let mut class_count = 0;
    for constraint in constraints {
        let mut split = FxHashMap::default();
        for slot in nodes.intersection(constraint.failing()) {
            classes[slot] = *split.entry(classes[slot]).or_insert_with(|| {
                class_count += 1;
                class_count
            });
        }
    }
    let rejected: Vec<_> = nodes.ones().filter(|slot| classes[*slot] != 0).collect();
    let tells_apart = rejected.len() <= MOST_NODES_TOLD_APART;
    let mut groups = FxHashMap::<_, Vec<Slot>>::default();
    for slot in rejected {
        let details = tells_apart.then(|| failures(constraints, slot));
        groups.entry((classes[slot], details)).or_default().push(slot);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups.iter_mut().for_each(|slots| slots.sort_unstable_by(|a, b| index.by_name(*a, *b)));
    groups.sort_unstable_by_key(|slots| (Reverse(slots.len()), index.name(slots[0])));

    let (mut listed, mut failure_count, mut left_out) = (Vec::new(), 0, 0);
    for slots in groups {
        if listed.len() < MOST_GROUPS && failure_count < MOST_FAILURES {
            let group = rejection(index, constraints, &slots);
            failure_count += group.failures.len();
            listed.push(group);
        } else {
            left_out += slots.len();
        }
    }
    if left_out > 0 {
        listed.push(Rejection { nodes: Vec::new(), node_count: left_out, failures: Vec::new() });
    }
    listed
}

/// Those of `nodes` for which the least would have to change, and that fail by the least.
pub(crate) fn nearest(index: &Index, constraints: &Constraints, nodes: &NodeSet) -> Vec<Rejection> {
    let mut misses = vec![(0u32, 0.0); index.slot_count()];
    for constraint in constraints {
        for slot in nodes.intersection(constraint.failing()) {
            misses[slot] = (
                misses[slot].0 + constraint.effort(slot) as u32,
                misses[slot].1 + constraint.distance(slot),
            );
        }
    }
    let order = |a: &Slot, b: &Slot| {
        let (of_a, of_b) = (misses[*a], misses[*b]);
        of_a.0.cmp(&of_b.0).then(of_a.1.total_cmp(&of_b.1)).then_with(|| index.by_name(*a, *b))
    };
    let mut slots: Vec<_> = nodes.ones().collect();
    if slots.len() > MOST_NEAREST {
        slots.select_nth_unstable_by(MOST_NEAREST, order);
        slots.truncate(MOST_NEAREST);
    }
    slots.sort_unstable_by(order);
    slots.into_iter().map(|slot| rejection(index, constraints, &[slot])).collect()
}

/// Of the constraints that alone keep the pod off some of `nodes`, the easiest to lift. A node that
/// lacks a resource which others have does not count, since the pod is there to use it.
pub(crate) fn relief(constraints: &Constraints, nodes: &NodeSet) -> Option<Relief> {
    let (mut failing_any, mut failing_one) = (NodeSet::new(), nodes.clone());
    for constraint in constraints {
        failing_one.difference_with(&(&failing_any & constraint.failing()));
        failing_any.union_with(constraint.failing());
    }
    let freed = constraints.iter().filter_map(|constraint| {
        let is_had = |slot| {
            !constraint.failing().contains(slot) || constraint.effort(slot) != Effort::OtherHardware
        };
        let is_essential = matches!(constraint.reason(), Reason::Resource(_) | Reason::Claims)
            && nodes.ones().any(is_had);
        let efforts =
            failing_one.intersection(constraint.failing()).map(|slot| constraint.effort(slot));
        let efforts: Vec<_> =
            efforts.filter(|it| !is_essential || *it != Effort::OtherHardware).collect();
        Some((constraint, *efforts.iter().min()?, efforts.len()))
    });
    let (constraint, _, node_count) =
        freed.max_by_key(|(_, effort, count)| (Reverse(*effort), *count))?;
    Some(Relief { constraint: shortened(constraint.wanted()), node_count })
}

fn rejection(index: &Index, constraints: &Constraints, slots: &[Slot]) -> Rejection {
    let names = slots.iter().take(MOST_NAMES_IN_GROUP).map(|slot| index.name(*slot).clone());
    let failures = failures(constraints, slots[0]);
    Rejection { nodes: names.collect(), node_count: slots.len(), failures }
}

fn failures(constraints: &Constraints, slot: Slot) -> Vec<Failure> {
    let failed = constraints.iter().filter(|constraint| constraint.failing().contains(slot));
    let describe = |constraint: &dyn Constraint| Failure {
        reason: constraint.reason().to_string(),
        wanted: shortened(constraint.wanted()),
        actual: shortened(constraint.actual(slot)),
    };
    failed.map(|constraint| describe(&**constraint)).collect()
}

pub(crate) fn shortened(mut text: String) -> String {
    if text.len() > LONGEST_TEXT {
        text.truncate(text.floor_char_boundary(LONGEST_TEXT));
        text.push_str("...");
    }
    text
}
