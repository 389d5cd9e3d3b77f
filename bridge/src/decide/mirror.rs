//! The last that was heard from each side.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_model::ArcStr;

use super::entries::Desired;
use super::features::{Features, Import, Sighting};
use super::map::Pool;
use super::names;
use super::node::Node;
use super::plan::{Consent, Task};

/// An agent that still runs registers its deleted node again within this time.
const DELETION_GRACE: Duration = Duration::from_secs(10);
/// How long the guard, or an outage, may delay a withdrawal. After that the Node keeps what it has.
const DELETION_MEMORY: Duration = Duration::from_secs(3600);

/// What a watch reports.
#[derive(Debug)]
pub enum Event<T> {
    /// Everything is about to be put again.
    Listing,
    Put(T),
    Deleted(T),
    /// It still exists, but no longer matches the watch's selector.
    Deselected(T),
    /// The list is whole, or the watch has resumed.
    Live,
    /// The connection is lost, for this reason.
    Down(String),
}

pub struct Side<T> {
    items: BTreeMap<ArcStr, Arc<T>>,
    /// What the list in progress has yet to name.
    unlisted: BTreeSet<ArcStr>,
    pub is_live: bool,
}

impl<T> Default for Side<T> {
    fn default() -> Self {
        Self { items: BTreeMap::new(), unlisted: BTreeSet::new(), is_live: false }
    }
}

impl<T> Side<T> {
    /// Takes an event about the watch itself. Returns the names that a finished list has left out.
    fn follow(&mut self, event: &Event<T>) -> BTreeSet<ArcStr> {
        self.is_live = matches!(event, Event::Live);
        match event {
            Event::Listing => self.unlisted = self.items.keys().cloned().collect(),
            Event::Live => {
                self.items.retain(|name, _| !self.unlisted.contains(name));
                return std::mem::take(&mut self.unlisted);
            }
            _ => {}
        }
        BTreeSet::new()
    }
}

pub struct NodeNames {
    /// The Node of each of Muster's nodes that has one.
    pub nodes: BTreeMap<ArcStr, ArcStr>,
    /// The other Nodes.
    pub unknown: BTreeSet<ArcStr>,
}

struct Deletion {
    name: ArcStr,
    time: Instant,
}

#[derive(Default)]
pub struct Mirror {
    pub muster: Side<Desired>,
    pub cluster: Side<Node>,
    pub features: Features,
    /// By the node's uid. A node that is merely absent was not deleted.
    deletions: BTreeMap<ArcStr, Deletion>,
    /// The Nodes whose task may have changed.
    pub(super) changed: BTreeSet<ArcStr>,
    pool: Pool,
}

impl Mirror {
    pub fn is_live(&self) -> bool {
        self.muster.is_live && self.cluster.is_live && !self.features.is_awaited
    }

    pub fn hear_muster(&mut self, event: Event<Desired>, now: Instant) {
        match event {
            Event::Put(mut desired) => {
                let name = desired.name.clone();
                self.muster.unlisted.remove(&name);
                self.deletions.remove(&desired.uid);
                if self.muster.items.get(&name).is_none_or(|known| **known != desired) {
                    desired.entries.share(&mut self.pool);
                    self.muster.items.insert(name.clone(), Arc::new(desired));
                    self.touch(&name);
                }
            }
            Event::Deleted(Desired { name, uid, .. }) => {
                self.muster.items.remove(&name);
                self.touch(&name);
                self.deletions.insert(uid, Deletion { name, time: now });
            }
            Event::Deselected(Desired { name, .. }) => {
                self.muster.items.remove(&name);
                self.touch(&name);
            }
            event => self.muster.follow(&event).iter().for_each(|name| self.touch(name)),
        }
    }

    pub fn hear_features(&mut self, mut sighting: Sighting) {
        if let Sighting::Put(object) = &mut sighting
            && self.muster.items.get(&object.node).is_some_and(|desired| desired.has(object))
        {
            object.content = None;
        }
        let was_live = self.features.is_live;
        self.changed.extend(self.features.hear(sighting));
        if self.features.is_live != was_live {
            self.changed.extend(self.cluster.items.keys().cloned());
        }
    }

    /// All that Muster lacks of the `NodeFeature` objects, with no grace for the deleted.
    pub fn imports(&self, drops_inherited: bool) -> Vec<Import> {
        self.pairs()
            .filter_map(|(node, desired)| self.features.lack(node, desired, drops_inherited))
            .collect()
    }

    pub fn node_names(&self) -> NodeNames {
        let mut names = NodeNames {
            nodes: BTreeMap::new(),
            unknown: self.cluster.items.keys().cloned().collect(),
        };
        for (node, desired) in self.pairs() {
            names.unknown.remove(node);
            names.nodes.insert(desired.name.clone(), node.clone());
        }
        names
    }

    fn pairs(&self) -> impl Iterator<Item = (&ArcStr, &Desired)> {
        let (nodes, muster) = (&self.cluster.items, &self.muster.items);
        nodes
            .keys()
            .filter_map(move |name| Some((name, &**names::counterpart(name, nodes, muster)?)))
    }

    pub fn hear_cluster(&mut self, event: Event<Node>) {
        match event {
            Event::Put(mut node) => {
                // A list is the truth even if it is older, as after a restore of etcd.
                let is_listed = self.cluster.unlisted.remove(node.name());
                match self.cluster.items.get(node.name()) {
                    Some(known) if known.version() == node.version() => return,
                    Some(known) if !is_listed && node.is_older_than(known) => return,
                    Some(known) => node.remember(known),
                    None => {}
                }
                self.store(node);
            }
            Event::Deleted(node) | Event::Deselected(node) => {
                self.cluster.items.remove(node.name());
                self.touch(&node.name().into());
            }
            event => self.cluster.follow(&event).iter().for_each(|name| self.touch(name)),
        }
    }

    /// Takes a Node whose record has just been found right, or made so, and forgets the lost one.
    /// The watch may have brought a later version meanwhile.
    pub(super) fn settle(&mut self, node: &Node) {
        let Some(known) = self.cluster.items.get(node.name()) else { return };
        let mut settled = node.clone();
        settled.lost_record = Default::default();
        if node.is_older_than(known) {
            let mut known = Node::clone(known);
            known.remember(&settled);
            settled = known;
        }
        self.store(settled);
    }

    /// The task for a Node, as if the guard allowed all; and when it will change by itself.
    pub(super) fn task(&self, name: &str, now: Instant) -> Option<(Task, Option<Instant>)> {
        let node = self.cluster.items.get(name)?.clone();
        let desired = names::counterpart(name, &self.cluster.items, &self.muster.items).cloned();
        let mut task = Task { node, desired, consent: Consent::FULL };
        let deletion = task.recorded_uid().and_then(|uid| self.deletions.get(uid));
        task.consent.to_new_uid = deletion.is_some();
        // A Muster that has been emptied is more likely a mistake than the end of the fleet.
        let is_withdrawn = task.desired.is_none() && !self.muster.items.is_empty();
        let due = deletion.filter(|_| is_withdrawn).map(|it| it.time + DELETION_GRACE);
        if due.is_some_and(|due| due <= now) {
            task.desired = Some(Arc::default());
        }
        Some((task, due.filter(|due| *due > now)))
    }

    pub fn tasks(&self, now: Instant) -> impl Iterator<Item = Task> {
        self.cluster.items.keys().filter_map(move |name| Some(self.task(name, now)?.0))
    }

    pub fn tidy(&mut self, now: Instant) {
        let forgotten = self.deletions.extract_if(.., |_, it| now >= it.time + DELETION_MEMORY);
        for (_, deletion) in Vec::from_iter(forgotten) {
            self.touch(&deletion.name);
        }
        self.pool.drop_unused();
    }

    fn store(&mut self, mut node: Node) {
        node.entries.share(&mut self.pool);
        let name = ArcStr::from(node.name());
        match self.cluster.items.insert(name.clone(), Arc::new(node)) {
            Some(_) => drop(self.changed.insert(name)),
            None => self.touch(&name),
        }
    }

    /// Marks every Node that may have gained or lost its match because `name` came or went.
    fn touch(&mut self, name: &ArcStr) {
        let affected = names::affected(name, &self.cluster.items, &self.muster.items);
        self.changed.extend(affected.into_iter().chain([name]).cloned());
    }
}
