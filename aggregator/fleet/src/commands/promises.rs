//! Holds scripts to the reports that they promise.

use std::time::Duration;

use muster_model::Name;
use muster_proto::Timestamp;

use crate::Draft;
use crate::state::{Kind, Node, Promise, State};

const VERDICTS_PER_COMMAND: usize = 200;
/// As for agents: when most go silent together, the fault is likelier the network's.
const MASS_SILENCE_PERCENT: usize = 55;
const SMALLEST_GUARDED_FLEET: usize = 10;

/// With 0 seconds, nothing is promised from now on.
pub fn renew(name: &Name, seconds: u32, draft: &mut Draft<'_>) {
    let due = Timestamp { seconds: draft.now().seconds + 1 + i64::from(seconds), nanos: 0 };
    match seconds {
        0 => draft.remove(Kind::Promise, name),
        _ => draft.put(name, Promise { seconds, due }),
    }
}

/// Nodes whose standing must change, each with whether it is spared the taint.
///
/// A report that found no aggregator is not sent again before the next. So a promise counts as broken
/// only once this one has been taking reports, for `listened`, as long as the promise runs.
pub fn verdicts(state: &State, now: Timestamp, listened: Duration) -> Vec<(&Node, bool)> {
    let overdue = state.due_reports.iter().take_while(|(due, _)| *due <= now);
    let broken = overdue.filter(|(_, name)| {
        state.promises.get(name.as_str()).is_some_and(|it| listened.as_secs() >= it.seconds.into())
    });
    let nodes = broken.filter_map(|(_, name)| state.nodes.get(name.as_str()));
    let mut untainted = nodes.filter(|node| !node.unreachable || node.is_spared()).peekable();
    let is_mass = untainted.peek().is_some() && is_mass_silence(state, now);
    let changed = untainted.filter(|node| !node.unreachable || !is_mass);
    changed.map(|node| (&**node, is_mass)).take(VERDICTS_PER_COMMAND).collect()
}

/// Promises fall due one by one, so those that have run two thirds of their time count too.
fn is_mass_silence(state: &State, now: Timestamp) -> bool {
    let is_late =
        |promise: &Promise| 3 * (promise.due.seconds - 1 - now.seconds) <= promise.seconds.into();
    let (all, late) =
        (state.promises.len(), state.promises.values().filter(|it| is_late(it)).count());
    all >= SMALLEST_GUARDED_FLEET && 100 * late > MASS_SILENCE_PERCENT * all
}

pub fn mark_broken(listened: Duration, draft: &mut Draft<'_>) {
    let marked = |(node, in_mass_silence): (&Node, bool)| Node {
        unreachable: true,
        in_mass_silence,
        ..node.clone()
    };
    let nodes: Vec<_> =
        verdicts(draft.state(), draft.now(), listened).into_iter().map(marked).collect();
    nodes.into_iter().for_each(|node| draft.put_node(node));
}
