//! The tracker, with a clock, kept in step with what is committed.

use std::time::Instant;

use muster_fleet::state::{Attachment, Change, Kind, Node, Settings, State};
use muster_liveness::{Attached, Millis, Timing, Tracker};
use muster_model::{ArcStr, Name};
use parking_lot::Mutex;

use crate::view::Follower;

pub struct Tracking {
    origin: Instant,
    tracker: Mutex<Tracker<Name, ArcStr>>,
}

impl Tracking {
    pub fn new(id: ArcStr, settings: &Settings) -> Self {
        Self { origin: Instant::now(), tracker: Tracker::new(id, timing(settings), 0).into() }
    }

    /// The clock is read under the lock, so the tracker never sees time go back.
    pub fn with<T>(&self, step: impl FnOnce(&mut Tracker<Name, ArcStr>, Millis) -> T) -> T {
        let mut tracker = self.tracker.lock();
        step(&mut tracker, self.origin.elapsed().as_millis() as Millis)
    }
}

impl Follower for Tracking {
    fn loaded(&self, state: &State) {
        let nodes = state.attachments.iter().filter_map(|(name, attachment)| {
            Some((name.clone(), attached(state, name, attachment)?))
        });
        self.with(|tracker, now| {
            tracker.set_timing(timing(&state.settings), now);
            tracker.load(nodes, now);
            tracker.reached(state.revision);
        });
    }

    fn changed(&self, state: &State, changes: &[Change]) {
        let standing = |node: Option<&Node>| node.filter(|it| it.unreachable).map(Node::is_spared);
        for change in changes {
            let (was, is) = (standing(change.old_node()), standing(change.new_node()));
            if change.key.kind != Kind::Attachment && was == is {
                continue;
            }
            // The state's own copy of the name, so that the tracker's costs no memory.
            let stored = state.attachments.get_key_value(change.key.name.as_str());
            let name =
                stored.map(|(name, _)| name.clone()).or_else(|| change.key.name.parse().ok());
            let Some(name) = name else { continue };
            let attached = stored.and_then(|(name, attachment)| attached(state, name, attachment));
            self.with(|tracker, now| {
                if was.is_some() && is.is_none() {
                    // Its verdict may be among these same changes.
                    tracker.observe(&name, None, now);
                }
                tracker.observe(&name, attached, now);
            });
        }
        self.with(|tracker, now| {
            tracker.set_timing(timing(&state.settings), now);
            tracker.reached(state.revision);
        });
    }
}

fn attached<'a>(state: &State, name: &Name, of: &'a Attachment) -> Option<Attached<&'a ArcStr>> {
    let is_spared = state.spared.contains(name);
    let attached = Attached { aggregator: &of.aggregator, epoch: of.epoch, is_spared };
    (is_spared || !state.unreachable.contains(name)).then_some(attached)
}

fn timing(settings: &Settings) -> Timing {
    let [heartbeat, grace] =
        [settings.heartbeat, settings.grace].map(|it| it.as_millis() as Millis);
    Timing { heartbeat, grace }
}
