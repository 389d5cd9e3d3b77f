//! A placement answer, for people.

use std::collections::{BTreeMap, BTreeSet};

pub use muster_fleet::placing::report::title;
use muster_fleet::placing::report::{self, NAMES_SHOWN, some_of};
use muster_proto::v1::PlaceResponse;

use super::devices;
use crate::console;
use crate::output::{Table, units};

pub fn warn(answer: &PlaceResponse) {
    for warning in &answer.warnings {
        console::warn(format_args!("{}: {warning}", title(answer)));
    }
    console::warn_if_stale(answer.stale);
}

pub fn describe(answer: &PlaceResponse, with_scores: bool) -> String {
    let (title, nodes) = (title(answer), units::count(answer.feasible_count as usize, "node"));
    let mut text = match (answer.requested_replicas, answer.placed_replicas) {
        _ if !answer.missing_kinds.is_empty() => {
            format!("{title}: cannot tell without {}\n", answer.missing_kinds.join(", "))
        }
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

pub fn refusal(answer: &PlaceResponse) -> String {
    report::refusal(answer, "`muster bind --preempt`")
}
