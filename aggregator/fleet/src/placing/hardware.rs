//! Turns a workload's `matchFeatures` into the set of nodes that meet it.

use muster_model::Name;
use muster_model::yaml::{self, Field};
use muster_placement::{NodeMask, Pod, Workload};
use muster_rules::HardwareMatcher;
use rustc_hash::FxHashSet;

use crate::error::{Error, Result};
use crate::state::{Node, State};

pub fn check(terms: &Field) -> yaml::Result<()> {
    HardwareMatcher::read(terms).map(drop)
}

pub struct Hardware {
    matcher: HardwareMatcher,
    /// The nodes that matched in the last search, and the revision that it saw.
    found: FxHashSet<Name>,
    searched_revision: u64,
}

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
        Ok(matcher.map(|matcher| Self {
            matcher,
            found: FxHashSet::default(),
            searched_revision: 0,
        }))
    }

    pub fn is_in(&self, node: &Node) -> bool {
        match node.revision <= self.searched_revision {
            true => self.found.contains(&node.name),
            false => self.matcher.matches(&node.name, &node.facts()),
        }
    }

    /// Tries every node, which may be slow. After it, only nodes that change are tried again.
    fn search(&mut self, state: &State, is_late: impl Fn() -> bool) -> Result<()> {
        let mut found = FxHashSet::default();
        for node in state.nodes.values() {
            if is_late() {
                let message = "matchFeatures is too slow to try on this fleet; have a rule make a label of it";
                return Err(Error::invalid("match_features", message));
            }
            found.extend(self.is_in(node).then(|| node.name.clone()));
        }
        (self.found, self.searched_revision) = (found, state.revision);
        Ok(())
    }

    fn mask(&self, state: &State) -> NodeMask {
        state.placement.index.mask(|name| state.nodes.get(name).is_some_and(|it| self.is_in(it)))
    }
}

/// What each role of a workload asks of hardware.
#[derive(Default)]
pub struct Needs(Vec<Option<Hardware>>);

impl Needs {
    /// Tries every node, if any role asks for something.
    pub fn search(workload: &Workload, state: &State, is_late: impl Fn() -> bool) -> Result<Self> {
        let mut all = workload
            .roles
            .iter()
            .map(|role| Hardware::of(&role.pod))
            .collect::<Result<Vec<_>>>()?;
        all.iter_mut().flatten().try_for_each(|hardware| hardware.search(state, &is_late))?;
        Ok(Self(all))
    }

    pub fn are_any_in(workload: &Workload) -> bool {
        workload.roles.iter().any(|role| role.pod.hardware().is_some())
    }

    pub fn masks(&self, state: &State) -> Vec<Option<NodeMask>> {
        self.0.iter().map(|hardware| hardware.as_ref().map(|it| it.mask(state))).collect()
    }
}
