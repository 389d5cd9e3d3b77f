//! Why a workload does not fit, for a terminal.

use muster_model::text::printable;
use muster_proto::v1::{PlaceResponse, Preemption, Rejection};
use muster_units::count;

use super::words;

pub const NAMES_SHOWN: usize = 8;

/// `deployment/web`.
pub fn title(answer: &PlaceResponse) -> String {
    printable(&format!("{}/{}", answer.kind.to_lowercase(), answer.workload)).into_owned()
}

/// `a, b and 3 more`.
pub fn some_of(names: impl Iterator<Item = String>, total: usize) -> String {
    let names: Vec<_> = names.collect();
    let text = printable(&names.join(", ")).into_owned();
    match total.saturating_sub(names.len()) {
        0 => text,
        more => format!("{text} and {more} more"),
    }
}

/// Why a replica fits nowhere, and why nodes were rejected if that was asked. `evictor` is who would preempt.
pub fn refusal(answer: &PlaceResponse, evictor: &str) -> String {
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
        let nodes = count(relief.node_count as usize, "node");
        text +=
            &format!("It would fit {nodes} {}\n", printable(&words::relief(&relief.constraint)));
    }
    if let Some(Preemption { victims, .. }) = &answer.preemption {
        let named = victims.iter().map(|it| {
            format!("{}/{} (priority {}, on {})", it.namespace, it.name, it.priority, it.node)
        });
        text +=
            &format!("{evictor} would evict {}\n", some_of(named.take(NAMES_SHOWN), victims.len()));
    }
    text
}

fn group(rejection: &Rejection) -> String {
    let nodes = rejection.node_count as usize;
    if rejection.nodes.is_empty() {
        return format!("  and {} in smaller groups\n", count(nodes, "node"));
    }
    let names = some_of(rejection.nodes.iter().take(NAMES_SHOWN).cloned(), nodes);
    let failures = rejection.failures.iter().map(words::failure);
    let failures = failures.map(|[wanted, actual]| {
        format!("    wanted {}; found {}\n", printable(&wanted), printable(&actual))
    });
    format!("  {names}\n{}", failures.collect::<String>())
}
