//! Where the next pod can go, as either side says it.

use std::collections::BTreeMap;

use serde_json::Value;

/// By plugin, without those that give nothing.
pub type Scores = BTreeMap<String, u64>;

#[derive(Clone, Debug)]
pub enum Verdict {
    /// The scores are absent where the scheduler did not come to them.
    Fits(BTreeMap<String, Option<Scores>>),
    Nowhere(String),
}

impl Verdict {
    /// From a `PlaceResponse`, or the error that stands in its place.
    pub fn of_muster(answer: &Value) -> Self {
        let scores = |all: &Value| {
            let all =
                all.as_object()?.iter().map(|(plugin, it)| (plugin.clone(), it.as_u64().unwrap()));
            Some(all.filter(|it| it.1 > 0).collect())
        };
        let list =
            &answer[if answer["kind"] == "DaemonSet" { "assignments" } else { "candidates" }];
        let nodes = list.as_array().into_iter().flatten();
        let why = answer["message"].as_str().or(answer["error"].as_str());
        Self::of(
            nodes.map(|it| (it["node"].as_str().unwrap().into(), scores(&it["scores"]))),
            why.unwrap_or_default(),
        )
    }

    pub fn of(nodes: impl Iterator<Item = (String, Option<Scores>)>, why_none: &str) -> Self {
        let nodes = BTreeMap::from_iter(nodes);
        if nodes.is_empty() { Self::Nowhere(why_none.into()) } else { Self::Fits(nodes) }
    }

    /// Where only a nominated pod meets the pod's affinity, the scheduler may name a later filter than Muster does.
    pub fn beside(self, nominees: &[Value]) -> Self {
        match self {
            Self::Nowhere(why) if !nominees.is_empty() && why.contains("pod affinity rules") => {
                Self::Nowhere(String::new())
            }
            other => other,
        }
    }

    /// Scores and the scheduler's counts of reasons must be equal too, where both sides have them.
    pub fn agrees_with(&self, other: &Self) -> bool {
        match (self, other) {
            (Self::Fits(one), Self::Fits(other)) => {
                let mut scores = one
                    .values()
                    .zip(other.values())
                    .filter_map(|(a, b)| a.as_ref().zip(b.as_ref()));
                one.keys().eq(other.keys()) && scores.all(|(a, b)| a == b)
            }
            (Self::Nowhere(one), Self::Nowhere(other)) => {
                one == other || !is_tally(one) || !is_tally(other)
            }
            _ => false,
        }
    }

    /// The scheduler says these of a pod whose claims a controller is about to make or bind.
    pub fn may_pass(&self) -> bool {
        matches!(self, Self::Nowhere(why) if why.to_lowercase().contains("claim") && !is_tally(why))
    }
}

/// As in `0/2 nodes are available: 2 Insufficient cpu.`
fn is_tally(message: &str) -> bool {
    message
        .split_once("nodes are available: ")
        .is_some_and(|it| it.1.starts_with(|c: char| c.is_ascii_digit()))
}
