//! A placement answer, for people.

use std::collections::{BTreeMap, BTreeSet};

use muster_fleet::placing::words;
use muster_model::text::printable;
use muster_proto::v1::{PlaceResponse, Preemption, Rejection};

use super::devices;
use crate::console;
use crate::output::{Table, units};

const NAMES_SHOWN: usize = 8;

/// `deployment/web`.
pub fn title(answer: &PlaceResponse) -> String {
    printable(&format!("{}/{}", answer.kind.to_lowercase(), answer.workload)).into_owned()
}

pub fn warn(answer: &PlaceResponse) {
    for warning in &answer.warnings {
        console::warn(format_args!("{}: {warning}", title(answer)));
    }
    console::warn_if_stale(answer.stale);
}

pub fn describe(answer: &PlaceResponse, with_scores: bool) -> String {
    let (title, nodes) = (title(answer), units::count(answer.feasible_count as usize, "node"));
    let mut text = match (answer.requested_replicas, answer.placed_replicas) {
        (1, 0) => format!("{title} fits nowhere\n"),
        (1, _) => format!("{title} fits {nodes}\n"),
        (wanted, placed) => {
            format!("{title}: {placed} of {wanted} replicas fit; the first fits {nodes}\n")
        }
    };
    text += &candidates(answer, with_scores);
    if answer.requested_replicas > 1 && answer.placed_replicas > 0 {
        text += &format!("Replicas go to {}\n", destinations(answer, usize::MAX));
    }
    if answer.message.is_empty() {
        text += &assignments(answer);
    }
    text + &refusal(answer)
}

/// Where replicas differ by their roles or devices.
fn assignments(answer: &PlaceResponse) -> String {
    const MOST_ROWS: usize = 32;
    if answer.assignments.iter().all(|it| it.devices.is_empty() && it.role.is_empty()) {
        return String::new();
    }
    let mut table = Table::default();
    let has_devices = answer.assignments.iter().any(|it| !it.devices.is_empty());
    table.row(["REPLICA", "NODE", if has_devices { "DEVICES" } else { "" }]);
    for it in answer.assignments.iter().take(MOST_ROWS) {
        table.row([&it.name, &it.node, &devices::in_words(&it.devices)]);
    }
    let more = match answer.assignments.len().saturating_sub(MOST_ROWS) {
        0 => String::new(),
        more => format!("  and {more} more; -o json lists all\n"),
    };
    format!("Assigned:\n{}{more}", table.take_text("  "))
}

/// The answer to `--replicas max`.
pub fn most(answer: &PlaceResponse) -> String {
    let (title, placed) = (title(answer), answer.placed_replicas as usize);
    let mut text = format!("{title} has room for {}\n", units::count(placed, "replica"));
    if placed > 0 {
        text += &format!("Replicas go to {}\n", destinations(answer, NAMES_SHOWN));
    }
    text + &refusal(answer)
}

fn candidates(answer: &PlaceResponse, with_scores: bool) -> String {
    if answer.candidates.is_empty() {
        return String::new();
    }
    let scored = answer.candidates.iter().filter(|_| with_scores);
    let plugins: BTreeSet<_> = scored.flat_map(|candidate| candidate.scores.keys()).collect();
    let mut table = Table::default();
    table.row(["NODE", "SCORE"].into_iter().chain(plugins.iter().map(|name| name.as_str())));
    for candidate in &answer.candidates {
        let scores =
            plugins.iter().map(|name| candidate.scores.get(*name).unwrap_or(&0).to_string());
        table.row([candidate.node.clone(), candidate.score.to_string()].into_iter().chain(scores));
    }
    let more = match (answer.feasible_count as usize).saturating_sub(answer.candidates.len()) {
        0 => String::new(),
        more => format!("  and {more} more; --limit 0 lists all\n"),
    };
    table.take_text("  ") + &more
}

/// `a (2), b`: up to `most` nodes, with their numbers of replicas.
pub fn destinations(answer: &PlaceResponse, most: usize) -> String {
    let mut counts = BTreeMap::<_, usize>::new();
    answer.assignments.iter().for_each(|it| *counts.entry(&it.node).or_default() += 1);
    let nodes = counts.iter().map(|(node, count)| match count {
        1 => node.to_string(),
        _ => format!("{node} ({count})"),
    });
    some_of(nodes.take(most), counts.len())
}

fn some_of(names: impl Iterator<Item = String>, total: usize) -> String {
    let names: Vec<_> = names.collect();
    let text = printable(&names.join(", ")).into_owned();
    match total.saturating_sub(names.len()) {
        0 => text,
        more => format!("{text} and {more} more"),
    }
}

/// Why a replica fits nowhere, and why nodes were rejected if that was asked.
pub fn refusal(answer: &PlaceResponse) -> String {
    let mut text = String::new();
    if !answer.message.is_empty() {
        text += &format!("{}\n", printable(&answer.message));
    }
    if !answer.domains.is_empty() {
        text += "Closest:\n";
    }
    for it in answer.domains.iter().take(NAMES_SHOWN) {
        let line = format!(
            "{}={} has room for {} of {}: {}",
            it.key, it.value, it.placed_replicas, it.requested_replicas, it.message
        );
        text += &format!("  {}\n", printable(&line));
    }
    for (heading, groups) in [("Rejected", &answer.rejections), ("Nearest", &answer.nearest)] {
        if !groups.is_empty() {
            text += &format!("{heading}:\n{}", groups.iter().map(group).collect::<String>());
        }
    }
    if let Some(relief) = &answer.relief {
        let nodes = units::count(relief.node_count as usize, "node");
        text +=
            &format!("It would fit {nodes} {}\n", printable(&words::relief(&relief.constraint)));
    }
    if let Some(Preemption { victims, .. }) = &answer.preemption {
        let named = victims.iter().map(|it| {
            format!("{}/{} (priority {}, on {})", it.namespace, it.name, it.priority, it.node)
        });
        text += &format!(
            "`muster bind --preempt` would evict {}\n",
            some_of(named.take(NAMES_SHOWN), victims.len())
        );
    }
    text
}

fn group(rejection: &Rejection) -> String {
    let count = rejection.node_count as usize;
    if rejection.nodes.is_empty() {
        return format!("  and {} in smaller groups\n", units::count(count, "node"));
    }
    let names = some_of(rejection.nodes.iter().take(NAMES_SHOWN).cloned(), count);
    let failures = rejection.failures.iter().map(words::failure);
    let failures = failures.map(|[wanted, actual]| {
        format!("    wanted {}; found {}\n", printable(&wanted), printable(&actual))
    });
    format!("  {names}\n{}", failures.collect::<String>())
}
