//! Which `NodeFeature` objects Muster must be told of.
//!
//! Muster keeps what it was told, and says which version of each object it has. So a restart, an
//! outage or half a list changes nothing: only a whole list withdraws an object.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_model::ArcStr;

use super::entries::Desired;
use crate::backoff::pause;

/// A publisher that restarts makes its object again within this time.
const DELETION_GRACE: Duration = Duration::from_secs(10);
/// For Muster's watch to show what was imported, before that is sent again.
const ECHO_TIME: Duration = Duration::from_secs(10);
const NODES_PER_BATCH: usize = 100;

/// One object of the cluster.
#[derive(Clone, Debug)]
pub struct Published {
    /// `NAMESPACE/NAME`.
    pub key: ArcStr,
    /// The Node that it is about.
    pub node: ArcStr,
    /// The definition's id, then a digest of the content.
    pub version: ArcStr,
    /// Encoded. It is kept only until Muster has it.
    pub content: Option<Arc<[u8]>>,
}

/// What the watch of the objects reports.
#[derive(Debug)]
pub enum Sighting {
    /// Everything is about to be put again. This is the id of the kind's definition.
    Listing(ArcStr),
    Put(Published),
    /// It is deleted, or no longer counts.
    Gone(ArcStr),
    Live,
    /// The cluster has no such kind.
    Undefined,
    Down(String),
}

/// What one node's objects lack in Muster.
#[derive(Clone, Debug)]
pub struct Import {
    pub node: ArcStr,
    pub name_in_muster: ArcStr,
    pub puts: Vec<Published>,
    /// By key.
    pub removals: Vec<ArcStr>,
}

#[derive(Default)]
struct Progress {
    /// The keys that the cluster lacks, and since when.
    missing: Option<(Vec<ArcStr>, Instant)>,
    /// The versions to put and the keys to remove, as they were last sent.
    sent: Vec<ArcStr>,
    is_being_sent: bool,
    tries: u32,
    has_failed: bool,
    rests_until: Option<Instant>,
}

#[derive(Default)]
pub struct Features {
    /// Each Node's objects.
    by_node: BTreeMap<ArcStr, Vec<Published>>,
    node_of: BTreeMap<ArcStr, ArcStr>,
    definition: ArcStr,
    pub(super) is_live: bool,
    /// Until the first list has ended, either way, a Node's labels may be short of a vendor's.
    pub is_awaited: bool,
    /// Only for the Nodes that Muster is behind on.
    progress: BTreeMap<ArcStr, Progress>,
    queue: BTreeMap<ArcStr, Import>,
}

impl Features {
    /// Returns the Nodes of an object that has come, changed or gone.
    pub(super) fn hear(&mut self, sighting: Sighting) -> Vec<ArcStr> {
        match sighting {
            Sighting::Put(object) => {
                let nodes = Vec::from_iter(
                    self.forget(&object.key).into_iter().chain([object.node.clone()]),
                );
                self.node_of.insert(object.key.clone(), object.node.clone());
                let objects = self.by_node.entry(object.node.clone()).or_default();
                objects.reserve_exact(1);
                objects.push(object);
                return nodes;
            }
            Sighting::Gone(key) => return Vec::from_iter(self.forget(&key)),
            Sighting::Listing(definition) => {
                (self.by_node, self.node_of) = Default::default();
                (self.definition, self.is_live) = (definition, false);
            }
            end => (self.is_live, self.is_awaited) = (matches!(end, Sighting::Live), false),
        }
        self.queue.clear();
        Vec::new()
    }

    fn forget(&mut self, key: &str) -> Option<ArcStr> {
        let node = self.node_of.remove(key)?;
        let objects = self.by_node.get_mut(&node)?;
        objects.retain(|object| object.key != key);
        if objects.is_empty() {
            self.by_node.remove(&node);
        }
        Some(node)
    }

    /// An object that went with an earlier definition was not deleted by anyone. It is inherited.
    pub fn lack(&self, node: &ArcStr, desired: &Desired, drops_inherited: bool) -> Option<Import> {
        let objects = self.by_node.get(node).map_or(&[][..], Vec::as_slice);
        let puts = objects.iter().filter(|object| !desired.has(object)).cloned().collect();
        let removals = desired.features.iter().filter(|(key, version)| {
            objects.iter().all(|object| object.key != *key)
                && (drops_inherited || version.starts_with(self.definition.as_str()))
        });
        let removals = removals.map(|(key, _)| key.clone()).collect();
        let import =
            Import { node: node.clone(), name_in_muster: desired.name.clone(), puts, removals };
        Some(import).filter(|it| self.is_live && it.puts.len() + it.removals.len() > 0)
    }

    /// Queues what Muster lacks of a Node. Returns whether the Node should wait for that, so that it
    /// is written once and whole, and when to look again. It never waits for an import that fails.
    pub(super) fn assess(
        &mut self,
        node: &ArcStr,
        desired: Option<&Desired>,
        drops_inherited: bool,
        now: Instant,
    ) -> (bool, Option<Instant>) {
        self.queue.remove(node);
        for object in self.by_node.get_mut(node).into_iter().flatten() {
            if desired.is_some_and(|desired| desired.has(object)) {
                object.content = None;
            }
        }
        let Some(mut import) = desired.and_then(|it| self.lack(node, it, drops_inherited)) else {
            self.progress.remove(node);
            return (false, None);
        };
        let progress = self.progress.entry(node.clone()).or_default();
        progress.missing.take_if(|(keys, _)| *keys != import.removals);
        let (_, since) = progress.missing.get_or_insert_with(|| (import.removals.clone(), now));
        let grace =
            Some(*since + DELETION_GRACE).filter(|end| *end > now && !import.removals.is_empty());
        import.removals.retain(|_| grace.is_none());
        if import.puts.is_empty() && import.removals.is_empty() {
            return (false, grace);
        }

        if !progress.is_being_sent && progress.sent != import.signature() {
            (progress.tries, progress.has_failed, progress.rests_until) = (0, false, None);
        }
        let rest = progress.rests_until.filter(|end| *end > now);
        let is_first_try = progress.tries + u32::from(rest.is_none()) <= 1;
        if !progress.is_being_sent && rest.is_none() {
            self.queue.insert(node.clone(), import);
        }
        (is_first_try && !progress.has_failed, rest.into_iter().chain(grace).min())
    }

    /// The next batch. Each import must be given back to [`Self::finish`].
    pub(super) fn start(&mut self) -> Vec<Import> {
        let batch = std::iter::from_fn(|| self.queue.pop_first()).take(NODES_PER_BATCH);
        let batch: Vec<_> = batch.map(|(_, import)| import).collect();
        for import in &batch {
            let progress = self.progress.entry(import.node.clone()).or_default();
            (progress.is_being_sent, progress.sent) = (true, import.signature());
        }
        batch
    }

    pub(super) fn finish(&mut self, node: &str, has_failed: bool, now: Instant) {
        if let Some(progress) = self.progress.get_mut(node) {
            let rest = if has_failed { pause(progress.tries) } else { ECHO_TIME };
            (progress.is_being_sent, progress.has_failed) = (false, has_failed);
            (progress.tries, progress.rests_until) =
                (progress.tries.saturating_add(1), Some(now + rest));
        }
    }

    /// How many Nodes have an object that could not be imported.
    pub fn failing(&self) -> usize {
        self.progress.values().filter(|progress| progress.has_failed).count()
    }
}

impl Import {
    fn signature(&self) -> Vec<ArcStr> {
        self.puts.iter().map(|object| &object.version).chain(&self.removals).cloned().collect()
    }
}

impl Desired {
    pub(super) fn has(&self, object: &Published) -> bool {
        self.features.iter().any(|(key, version)| *key == object.key && *version == object.version)
    }
}
