//! The latest changes, for watchers. They are bounded by number and by the memory that they hold.

use std::collections::VecDeque;
use std::collections::hash_map::Entry;
use std::ops::Range;
use std::sync::Arc;

use muster_model::{Derived, Label};
use rustc_hash::FxHashMap;

use crate::error::{Error, Result};
use crate::state::{Change, Kind, Node, Object};

/// The kinds whose changes are kept for watchers.
pub const WATCHED: &[Kind] = &[Kind::Node, Kind::Binding];

/// Of a change with its old object, less what grows.
const BYTES_OF_A_CHANGE: usize = 800;

#[derive(Clone, Copy, Default)]
pub struct HistoryLimits {
    pub changes: usize,
    pub bytes: usize,
}

#[derive(Default)]
pub struct History {
    limits: HistoryLimits,
    changes: VecDeque<Arc<Change>>,
    /// Every watched change after this revision is in `changes`.
    start: u64,
    /// And none after this one.
    end: u64,
    /// Revisions that were skipped. Whoever has seen one saw it in a history that is lost.
    gaps: Vec<Range<u64>>,
    /// By address, what changes have replaced: how many did, and its size. Each counts once.
    held: FxHashMap<usize, (usize, usize)>,
    bytes: usize,
}

impl History {
    pub fn empty(limits: HistoryLimits, revision: u64) -> Self {
        Self { limits, start: revision, end: revision, ..Self::default() }
    }

    pub fn is_full(&self) -> bool {
        self.changes.len() >= self.limits.changes || self.bytes >= self.limits.bytes
    }

    /// Adds the watched change before the first.
    pub fn prepend(&mut self, change: Change) {
        self.start = change.revision - 1;
        self.count(&change);
        self.changes.push_front(Arc::new(change));
    }

    /// Notes that there was no other watched change after `revision`.
    pub fn reach_back_to(&mut self, revision: u64) {
        self.start = revision;
    }

    pub fn set_gaps(&mut self, gaps: Vec<Range<u64>>) {
        self.gaps = gaps;
    }

    /// Adds the changes of one commit, and forgets the oldest for them.
    pub fn append(&mut self, changes: Vec<Change>) {
        if let Some(first) = changes.first().filter(|first| first.revision > self.end + 1) {
            self.gaps.retain(|gap| gap.end > self.start);
            self.gaps.push(self.end + 1..first.revision);
        }
        self.end = changes.last().map_or(self.end, |last| last.revision);
        for change in changes.into_iter().filter(|change| WATCHED.contains(&change.key.kind)) {
            self.count(&change);
            self.changes.push_back(Arc::new(change));
        }
        while (self.changes.len() > self.limits.changes || self.bytes > self.limits.bytes)
            && let Some(oldest) = self.changes.pop_front()
        {
            self.start = oldest.revision;
            self.discount(&oldest);
        }
    }

    /// Up to `limit` changes after `revision`, and the revision that they are complete to.
    pub fn after(&self, revision: u64, limit: usize) -> Result<(Vec<Arc<Change>>, u64)> {
        if revision < self.start || self.gaps.iter().any(|gap| gap.contains(&revision)) {
            return Err(Error::Relist(revision));
        }
        let first = self.changes.partition_point(|change| change.revision <= revision);
        let changes: Vec<_> = self.changes.range(first..).take(limit).cloned().collect();
        let end = match changes.last() {
            Some(last) if changes.len() == limit => last.revision,
            _ => self.end.max(revision),
        };
        Ok((changes, end))
    }

    fn count(&mut self, change: &Change) {
        self.bytes += own_bytes(change);
        for_each_replaced(change, |address, size| {
            let new = || {
                let size = size();
                self.bytes += size;
                (0, size)
            };
            self.held.entry(address).or_insert_with(new).0 += 1;
        });
    }

    fn discount(&mut self, change: &Change) {
        self.bytes -= own_bytes(change);
        for_each_replaced(change, |address, _| match self.held.entry(address) {
            Entry::Occupied(last) if last.get().0 == 1 => self.bytes -= last.remove().1,
            entry => drop(entry.and_modify(|(holders, _)| *holders -= 1)),
        });
    }
}

fn own_bytes(change: &Change) -> usize {
    let growing = match &change.old {
        Some(Object::Node(node)) => {
            let settings = node.operator.labels.len() + node.operator.taints.len();
            let records = node.baseline.len() + node.findings.len() + node.failures.len();
            128 * settings + 512 * records + 1024 * node.operator.named_holds.len()
        }
        Some(Object::Binding(binding)) => {
            let grants = (0..binding.nodes.len()).flat_map(|position| binding.grants(position));
            32 * binding.nodes.len() + 96 * grants.map(|it| 1 + it.devices.len()).sum::<usize>()
        }
        _ => 0,
    };
    BYTES_OF_A_CHANGE + change.origin.reason.len() + growing
}

/// Visits the shared things that the old side has and the new one lacks. The rest is in use still,
/// or is counted by the change that replaced it.
fn for_each_replaced(change: &Change, mut visit: impl FnMut(usize, &dyn Fn() -> usize)) {
    if let Some(Object::Binding(old)) = &change.old {
        for part in old.parts() {
            visit(Arc::as_ptr(part.pod).addr(), &|| stored_bytes(part.pod));
        }
    }
    let (Some(old), new) = (change.old_node(), change.new_node()) else { return };
    for section in Node::sections_not_in(Some(old), new) {
        visit(Arc::as_ptr(section).addr(), &|| section.bytes());
    }
    let Derived { labels, details } = &old.derived;
    if new.is_none_or(|new| !Arc::ptr_eq(new.derived.labels.shared(), labels.shared())) {
        let bytes = |(key, label): &Label| size_of::<Label>() + key.len() + label.value.len();
        visit(Arc::as_ptr(labels.shared()).addr(), &|| labels.shared().iter().map(bytes).sum());
    }
    if new.is_none_or(|new| !Arc::ptr_eq(&new.derived.details, details)) {
        visit(Arc::as_ptr(details).addr(), &|| stored_bytes(&***details));
    }
}

/// A measure of size for what has no simpler one.
fn stored_bytes(value: &impl serde::Serialize) -> usize {
    2 * serde_json::to_vec(value).map_or(0, |json| json.len())
}
