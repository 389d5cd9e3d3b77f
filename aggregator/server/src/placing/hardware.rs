//! Turns a workload's `matchFeatures` into the set of nodes that meet it.

use std::time::{Duration, Instant};

use muster_model::yaml::{self, Field};
use muster_placement::{NodeMask, Pod};
use muster_rules::HardwareMatcher;

use crate::error::{Error, Result};
use crate::state::{Node, State};

/// Commits wait while the fleet is searched.
const SEARCH_DEADLINE: Duration = Duration::from_secs(2);

pub fn check(terms: &Field) -> yaml::Result<()> {
    HardwareMatcher::read(terms).map(drop)
}

pub struct Hardware(HardwareMatcher);

impl Hardware {
    /// None if the pod asks for none.
    pub fn of(pod: &Pod) -> Result<Option<Self>> {
        let read = |json| {
            yaml::parse(json)?.first().map(|terms| HardwareMatcher::read(&terms.root())).transpose()
        };
        let matcher = pod.hardware().map_or(Ok(None), read).map_err(|error: yaml::Error| {
            Error::invalid(
                "match_features",
                format!("matchFeatures{}: {}", error.field, error.message),
            )
        })?;
        Ok(matcher.map(Self))
    }

    pub fn is_in(&self, node: &Node) -> bool {
        self.0.matches(&node.name, &node.facts())
    }

    pub fn mask(&self, state: &State) -> Result<NodeMask> {
        let start = Instant::now();
        let mask = state.placement.index.mask(|name| {
            start.elapsed() < SEARCH_DEADLINE
                && state.nodes.get(name).is_some_and(|node| self.is_in(node))
        });
        if start.elapsed() >= SEARCH_DEADLINE {
            let message =
                "matchFeatures is too slow to try on this fleet; have a rule make a label of it";
            return Err(Error::invalid("match_features", message));
        }
        Ok(mask)
    }
}
