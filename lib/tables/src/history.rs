//! Changes of nodes, as events and rows.

use muster_proto::v1::{NodeChange, NodeEvent};

use crate::units;
use crate::words::{difference, taint_difference};

/// What a list of changes can be narrowed to.
pub const ABOUT: [&str; 8] =
    ["hardware", "drift", "finding", "spec", "label", "taint", "annotation", "node"];
pub const HEADINGS: [&str; 12] = [
    "TIME",
    "NODE",
    "SUBJECT",
    "ACTION",
    "PART",
    "DEVICE",
    "SERIAL",
    "OLD-SERIAL",
    "DESCRIPTION",
    "CAUSE",
    "BY",
    "REASON",
];

/// By its words, which are all that release 0.1.0 recorded.
pub fn tells(change: &NodeChange, description: &str) -> bool {
    change.events.iter().any(|event| event.subject == "node" && event.description == description)
}

/// Its events, with one for each label and taint.
pub fn events(change: &NodeChange) -> Vec<NodeEvent> {
    let mut events = change.events.clone();
    // These two change every label.
    let is_whole = tells(change, "registered") || tells(change, "deleted");
    if let Some(first) = events.first_mut().filter(|_| is_whole) {
        first.description += &format!(", with {}", units::count(change.labels.len(), "label"));
    }
    let labels = change.labels.iter().filter(|_| !is_whole).map(|it| ("label", it));
    events.extend(labels.chain(change.taints.iter().map(|it| ("taint", it))).map(
        |(subject, it)| {
            let action = match (&it.old_value, &it.new_value) {
                (None, _) => "added",
                (_, None) => "removed",
                _ => "changed",
            };
            NodeEvent {
                device: it.key.clone(),
                ..muster_hardware::event(
                    subject,
                    action,
                    match subject {
                        "taint" => format!("taint {}", taint_difference("", it)),
                        _ => format!("label {}", difference("", it)),
                    },
                )
            }
        },
    ));
    events
}

pub fn rows(change: &NodeChange) -> Vec<[String; 12]> {
    let row = |NodeEvent { subject, description, action, part, device, serial, old_serial }| {
        let [node, cause, actor, reason] =
            [&change.node, &change.cause, &change.actor, &change.reason].map(String::clone);
        [
            units::time(change.time),
            node,
            subject,
            action,
            part,
            device,
            serial,
            old_serial,
            description,
            cause,
            actor,
            reason,
        ]
    };
    events(change).into_iter().map(row).collect()
}

/// Whether it has an event that is `about` one of [`ABOUT`], and has `text` there or in its reason. Either may be empty.
pub fn mentions(change: &NodeChange, about: &str, text: &str) -> bool {
    let text = text.to_lowercase();
    let has_text = |words: &str| words.to_lowercase().contains(&text);
    let is_about = |event: &NodeEvent| match about {
        "" => true,
        "hardware" => !ABOUT.contains(&event.subject.as_str()),
        subject => event.subject == subject,
    };
    about.is_empty() && text.is_empty()
        || events(change)
            .iter()
            .any(|it| is_about(it) && (has_text(&it.description) || has_text(&change.reason)))
}
