//! Counts, for each hardware class, the nodes that faults have tainted lately.
//!
//! All of it follows from the nodes, so it needs no storing and every aggregator has the same.

use std::cmp::Ordering;
use std::time::{SystemTime, UNIX_EPOCH};

use imbl::{OrdMap, OrdSet, Vector};
use muster_model::{LabelValue, Name};
use muster_proto::Timestamp;

use super::{HashMap, Node, Settings};

const ALARM_PREFIX: &str = "breaker-";
const NO_CLASS: &str = "unclassified";

#[derive(Clone, Default)]
pub struct Breaker {
    sizes: HashMap<LabelValue, usize>,
    /// Oldest first.
    tainted: HashMap<LabelValue, Vector<(Timestamp, Name)>>,
    /// The nodes whose taints are held. It stays tripped for as long as a class has any.
    held: OrdMap<LabelValue, OrdSet<Name>>,
}

pub fn alarm_name(class: &str) -> String {
    [ALARM_PREFIX, if class.is_empty() { NO_CLASS } else { class }].concat()
}

impl Breaker {
    /// Whether a new taint on `node` must wait for a person.
    pub(super) fn would_hold(&self, node: &Node, settings: &Settings, now: Timestamp) -> bool {
        let (class, window) = (node.class(), settings.breaker_window);
        let start =
            Timestamp::from(SystemTime::from(now).checked_sub(window).unwrap_or(UNIX_EPOCH));
        let recent = self.tainted.get(&class).map_or(0, |all| {
            let is_old = |(time, _): &(Timestamp, Name)| time.cmp(&start).then(Ordering::Greater);
            all.len() - all.binary_search_by(is_old).unwrap_or_else(|place| place)
        });
        let count = recent + usize::from(tainted_at(node).is_none_or(|time| time < start));
        self.held.contains_key(&class)
            || count > settings.breaker_nodes as usize
                && 100 * count > settings.breaker_percent as usize * self.size(&class)
    }

    pub fn size(&self, class: &LabelValue) -> usize {
        self.sizes.get(class).copied().unwrap_or(0)
    }

    /// Each class that it has tripped for, with the nodes that wait.
    pub fn tripped(&self) -> impl Iterator<Item = (&LabelValue, &OrdSet<Name>)> {
        self.held.iter()
    }

    /// The nodes that count towards tripping it for a class, or did so once.
    pub fn counted(&self, class: &LabelValue) -> impl Iterator<Item = &Name> {
        self.tainted.get(class).into_iter().flatten().map(|(_, name)| name)
    }

    pub(super) fn set_node(&mut self, new: Option<&Node>, old: Option<&Node>) {
        let [is, was] = [new, old].map(|node| {
            node.map(|node| (node.class(), tainted_at(node), !node.derived.held_taints.is_empty()))
        });
        let Some(name) = new.or(old).map(|node| &node.name).filter(|_| is != was) else { return };
        if let Some((class, tainted_at, is_held)) = was {
            match self.sizes.get_mut(&class) {
                Some(size) if *size > 1 => *size -= 1,
                _ => drop(self.sizes.remove(&class)),
            }
            if let Some((time, all)) = tainted_at.zip(self.tainted.get_mut(&class)) {
                all.binary_search(&(time, name.clone()))
                    .into_iter()
                    .for_each(|place| drop(all.remove(place)));
                if all.is_empty() {
                    self.tainted.remove(&class);
                }
            }
            if is_held
                && self
                    .held
                    .get_mut(&class)
                    .is_some_and(|all| all.remove(name).is_some() && all.is_empty())
            {
                self.held.remove(&class);
            }
        }
        if let Some((class, tainted_at, is_held)) = is {
            *self.sizes.entry(class.clone()).or_default() += 1;
            if let Some(time) = tainted_at {
                self.tainted.entry(class.clone()).or_default().insert_ord((time, name.clone()));
            }
            if is_held {
                self.held.entry(class).or_default().insert(name.clone());
            }
        }
    }
}

fn tainted_at(node: &Node) -> Option<Timestamp> {
    node.restraint.as_ref()?.tainted_at
}
