//! What a command works on: the newest state, and a record of its changes to it.

use std::sync::Arc;

use muster_proto::Timestamp;

use crate::state::{Change, Key, Kind, Node, Object, Origin, Progress, Restraint, Rollout, State};

pub struct Draft<'a> {
    state: &'a mut State,
    origin: Arc<Origin>,
    now: Timestamp,
    must_hurry: bool,
    changes: Vec<Change>,
}

impl<'a> Draft<'a> {
    pub fn new(
        state: &'a mut State,
        origin: Arc<Origin>,
        now: Timestamp,
        must_hurry: bool,
    ) -> Self {
        let mut now = origin.staged_time.unwrap_or(now);
        // Postgres keeps microseconds, and every aggregator must show the same time.
        now.nanos -= now.nanos % 1000;
        Self { state, origin, now, must_hurry, changes: Vec::new() }
    }

    pub fn into_changes(self) -> Vec<Change> {
        self.changes
    }

    /// The state with every earlier change, this command's included.
    pub fn state(&self) -> &State {
        self.state
    }

    pub fn origin(&self) -> &Origin {
        &self.origin
    }

    /// For a command whose later changes have another cause.
    pub fn set_origin(&mut self, origin: Origin) {
        self.origin = origin.into();
    }

    pub fn now(&self) -> Timestamp {
        self.now
    }

    /// Whether this command was slow, and now runs again while every other aggregator waits. It
    /// should check what it worked out before, or else fail with `NeedsTime`.
    pub fn must_hurry(&self) -> bool {
        self.must_hurry
    }

    /// The revision that the next change will get.
    pub fn next_revision(&self) -> u64 {
        self.state.revision + 1
    }

    pub fn put(&mut self, name: &str, object: impl Into<Object>) {
        let object = object.into();
        self.record(Key::new(object.kind(), name), Some(object));
    }

    /// Does nothing if there is no such object.
    pub fn remove(&mut self, kind: Kind, name: &str) {
        self.record(Key::new(kind, name), None);
    }

    /// Stores a node whose inputs have changed, with what is derived from them.
    pub fn put_node(&mut self, mut node: Node) {
        let old = self.state.nodes.get(&node.name);
        if node.is_unwell() {
            let nothing = Default::default();
            let (baseline, findings) = &nothing;
            let before = old.map_or((baseline, findings), |old| (&old.baseline, &old.findings));
            node.failures.note(before, (&node.baseline, &node.findings), self.now);
        }
        let by_rules = node.derive_unrestrained(self.state.rule_set());
        node.restraint =
            old.and_then(|old| Restraint::reviewed(old, &node, &by_rules, self.state, self.now));
        node.derived = node.restrained(by_rules, self.state.rule_set());
        self.put_derived_node(node);
    }

    /// Stores a node whose `derived` is already up to date.
    pub fn put_derived_node(&mut self, mut node: Node) {
        node.revision = self.next_revision();
        // A change of rules may have left nothing to hold.
        if let Some(restraint) =
            node.restraint.as_mut().filter(|_| node.derived.held_taints.is_empty())
        {
            (restraint.held, restraint.held_since) = Default::default();
        }
        node.date_taints(self.now);
        self.record(Key { kind: Kind::Node, name: node.name.clone().into() }, Some(node.into()));
    }

    /// Has every node derived again, in the background, on behalf of this command. Returns the
    /// rollout's generation.
    pub fn start_rollout(&mut self, rollout: Rollout) -> u64 {
        let generation = self.next_revision();
        let (origin, progress) = (self.origin().clone(), Some(Progress::default()));
        self.put(Rollout::KEY, Rollout { generation, origin, progress, ..rollout });
        generation
    }

    /// Takes back all that this command has changed, as for `validate_only`.
    pub fn discard(&mut self) {
        undo(self.state, std::mem::take(&mut self.changes));
    }

    fn record(&mut self, key: Key, new: Option<Object>) {
        let old = self.state.set(&key, new.clone());
        if old.is_some() || new.is_some() {
            self.state.revision += 1;
            let (revision, origin) = (self.state.revision, self.origin.clone());
            self.changes.push(Change { revision, time: self.now, origin, key, old, new });
        }
    }
}

/// Takes back the last changes made to `state`.
pub fn undo(state: &mut State, changes: Vec<Change>) {
    for change in changes.into_iter().rev() {
        state.set(&change.key, change.old);
        state.revision = change.revision - 1;
    }
}
