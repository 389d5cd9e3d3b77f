//! Places, lifts and ends the holds that cordon a node.

use muster_model::{Hold, LabelValue, OperatorSettings};
use muster_proto::{Timestamp, v1};

use crate::Draft;
use crate::state::{Node, State};

const MOST_HOLDS: usize = 16;
const ENDINGS_PER_COMMAND: usize = 500;

pub enum HoldEdit {
    /// For so many seconds, or else until it is lifted.
    Place(LabelValue, Option<u32>),
    Lift(LabelValue),
}

impl HoldEdit {
    pub(super) fn apply(
        &self,
        settings: &mut OperatorSettings,
        draft: &Draft<'_>,
    ) -> Result<(), String> {
        let (mut holds, origin, now) = (settings.holds(), draft.origin(), draft.now().seconds);
        match self {
            Self::Lift(name) => drop(holds.remove(name)),
            Self::Place(name, seconds) => {
                let new =
                    || Hold { actor: origin.actor.clone(), since: Some(now), ..Hold::default() };
                let hold = holds.entry(name.clone()).or_insert_with(new);
                // Rounded up, so that it lasts at least as long as was asked.
                hold.until = seconds.map(|seconds| now + 1 + i64::from(seconds));
                if !origin.reason.is_empty() {
                    (hold.actor, hold.reason) = (origin.actor.clone(), origin.reason.clone());
                }
            }
        }
        if holds.len() > MOST_HOLDS {
            return Err(format!("a node has at most {MOST_HOLDS} holds"));
        }
        settings.set_holds(holds);
        Ok(())
    }
}

pub fn describe(settings: &OperatorSettings) -> Vec<v1::Hold> {
    let time = |seconds| Timestamp { seconds, nanos: 0 };
    let describe = |(name, Hold { actor, reason, since, until }): (LabelValue, Hold)| v1::Hold {
        name: name.to_string(),
        actor,
        reason,
        since_time: since.map(time),
        end_time: until.map(time),
    };
    settings.holds().into_iter().map(describe).collect()
}

pub fn is_any_over(state: &State, now: Timestamp) -> bool {
    state.timed_holds.get_min().is_some_and(|(end, _)| *end <= now)
}

/// Lifts some of the holds whose time is over.
pub fn end_overdue(draft: &mut Draft<'_>) {
    let (state, now) = (draft.state(), draft.now());
    let due = state.timed_holds.iter().take_while(|(end, _)| *end <= now).take(ENDINGS_PER_COMMAND);
    let nodes: Vec<_> =
        due.filter_map(|(_, name)| Some(Node::clone(state.nodes.get(name)?))).collect();
    for mut node in nodes {
        let mut holds = node.operator.holds();
        holds.retain(|_, hold| hold.until.is_none_or(|until| until > now.seconds));
        node.operator.set_holds(holds);
        draft.put_node(node);
    }
}
