//! What applying a source does to each node that it lists.

use std::collections::BTreeSet;
use std::ops::Bound;

use muster_fleet::commands::declare::{Step, Target};
use muster_fleet::state::State;
use muster_hardware::identifiers::{of_machine_itself, search_key};
use muster_model::hints::KnownLabels;
use muster_model::text::quoted;
use muster_model::{Name, OperatorSettings, Slot};
use muster_proto::v1::{ChangedNode, RuleChange, ValueChange};

const MOST_LISTED: usize = 1000;
const MOST_LISTED_BYTES: usize = 2 << 20;
const MOST_WARNINGS: usize = 20;
const LONGEST_VALUE: usize = 200;
const UNCHANGED: &str = "unchanged";

/// The part of an answer that is about nodes.
pub fn outcome(state: &State, source: &Name, steps: &[Step]) -> RuleChange {
    let mut change = RuleChange::default();
    let mut actions: Vec<_> = steps.iter().map(|step| (action(step, source), step)).collect();
    actions
        .iter()
        .for_each(|(action, _)| *change.node_counts.entry((*action).into()).or_default() += 1);
    actions.sort_by_key(|(action, _)| *action == UNCHANGED);
    let mut bytes = 0;
    let listed = actions.iter().take(MOST_LISTED).map(|(action, step)| describe(step, action));
    change.nodes.extend(listed.take_while(|node| {
        bytes += prost::Message::encoded_len(node);
        bytes < MOST_LISTED_BYTES
    }));
    let of_each = steps.iter().flat_map(|step| warnings(state, source, step));
    let mut warnings =
        of_withdrawals(source, steps).into_iter().chain(of_keys(state, steps)).chain(of_each);
    change.warnings.extend(warnings.by_ref().take(MOST_WARNINGS));
    if let more @ 1.. = warnings.count() {
        change.warnings.push(format!("and {more} more about nodes"));
    }
    change
}

fn action(step: &Step, source: &Name) -> &'static str {
    let Some((_, listed)) = &step.declaration else { return "pruned" };
    match step.target {
        Target::New => "awaited",
        Target::Awaited(old) if !old.sources.contains(source) => "awaited",
        Target::Awaited(old) if listed.serial.is_some() && listed.serial != old.serial => {
            "configured"
        }
        target
            if target
                .settings()
                .is_some_and(|old| differences(old, &step.settings).next().is_some()) =>
        {
            "configured"
        }
        _ => UNCHANGED,
    }
}

fn differences<'a>(
    old: &'a OperatorSettings,
    new: &'a OperatorSettings,
) -> impl Iterator<Item = Slot> + 'a {
    let slots: BTreeSet<_> =
        if old == new { BTreeSet::new() } else { old.slots().chain(new.slots()).collect() };
    slots.into_iter().filter(|slot| old.value(slot) != new.value(slot))
}

fn describe(step: &Step, action: &str) -> ChangedNode {
    let awaited = !matches!(step.target, Target::Node(_));
    let mut node = ChangedNode {
        name: step.key.to_string(),
        action: action.into(),
        awaited,
        ..Default::default()
    };
    let nothing = OperatorSettings::default();
    let old = step.target.settings().unwrap_or(&nothing);
    for slot in differences(old, &step.settings) {
        let short = |value: &str| value[..value.floor_char_boundary(LONGEST_VALUE)].to_owned();
        let [old_value, new_value] = [old, &step.settings].map(|side| side.value(&slot).map(short));
        let (list, key) = match slot {
            Slot::Label(key) => (&mut node.labels, key.to_string()),
            Slot::Annotation(key) => (&mut node.annotations, key.to_string()),
            Slot::Taint(key, effect) => (&mut node.taints, format!("{key}:{effect}")),
        };
        list.push(ValueChange { key, old_value, new_value });
    }
    node
}

/// Two files may have come to share a source by their names.
fn of_withdrawals(source: &Name, steps: &[Step]) -> Option<String> {
    let is_replaced = |step: &&Step| {
        let (Some(old), Some((_, new))) = (step.target.settings(), &step.declaration) else {
            return false;
        };
        let mut own = old.claims.iter().filter(|it| it.source.as_ref() == Some(source)).peekable();
        own.peek().is_some()
            && new.settings.slots().next().is_some()
            && own.all(|it| new.settings.value(&it.slot).is_none())
    };
    steps.iter().find(is_replaced).map(|step| {
        format!("this withdraws all that the source {source} had set on {}; other files need a source of their own", step.key)
    })
}

/// Keys that hide what is measured, or differ from the fleet's only in case.
fn of_keys(state: &State, steps: &[Step]) -> Vec<String> {
    let (mut seen, index) = (BTreeSet::new(), &state.placement.index);
    let mut warnings = Vec::new();
    for step in steps {
        let Some((file, listed)) = &step.declaration else { continue };
        for key in listed.settings.labels.keys().filter(|key| seen.insert(*key)) {
            let (lower, at) = (key.to_lowercase(), format!("{file}:{}", listed.line));
            if lower != **key && !index.has(key, None) && index.has(&lower, None) {
                warnings.push(format!(
                    "{at}: the label {key} is another than {lower}, which nodes have"
                ));
            } else if let Target::Node(node) = step.target
                && node.derived.label(key).is_some()
                && !node.operator.labels.contains_key(key)
            {
                warnings.push(format!(
                    "{at}: {key} hides the label that {} has from its hardware or a rule",
                    node.name
                ));
            }
        }
    }
    warnings
}

fn warnings(state: &State, source: &Name, step: &Step) -> Vec<String> {
    let Some((file, listed)) = &step.declaration else { return Vec::new() };
    let displaced = step.displaced.iter().filter_map(|claim| {
        Some(format!(
            "{source} takes the {} of {} over from {}, with another value",
            claim.slot,
            step.key,
            claim.source.as_ref()?
        ))
    });
    let doubt = match (step.target, &listed.name, &listed.serial) {
        (Target::Node(node), Some(name), _) if *name != node.name => Some(format!(
            "no node is named {name}, so this is for {}, which has its serial",
            node.name
        )),
        (Target::Node(node), _, Some(serial)) => {
            let own = of_machine_itself(&node.machine());
            let is_other = !own.is_empty() && !own.contains(&search_key(serial));
            is_other.then(|| format!("{} does not have the serial {}", node.name, quoted(serial)))
        }
        (Target::New | Target::Awaited(_), Some(name), _) => namesake(state, name)
            .map(|other| format!("{name} is awaited; did you mean the node {other}?")),
        _ => None,
    };
    displaced.chain(doubt).map(|warning| format!("{file}:{}: {warning}", listed.line)).collect()
}

/// The node that has this name with a domain, or without its own.
fn namesake<'a>(state: &'a State, name: &Name) -> Option<&'a Name> {
    let (host, longer) = (name.split('.').next()?, format!("{name}."));
    let next = state.nodes.range::<_, str>((Bound::Included(&*longer), Bound::Unbounded)).next();
    next.filter(|(other, _)| other.starts_with(&longer))
        .or(state.nodes.get_key_value(host))
        .map(|(name, _)| name)
}
