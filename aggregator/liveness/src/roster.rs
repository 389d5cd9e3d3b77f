//! The attached nodes that are not tainted, by aggregator and longest silent first. The silent ones
//! are so found without a look at the rest.

use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use crate::lease::PeerLease;
use crate::{Id, Millis};

/// The place of this aggregator among the holders.
pub(crate) const OWN: u16 = 0;

/// What the log says of a node that has an attachment and no taint.
#[derive(Clone, Copy, Debug)]
pub struct Attached<A> {
    pub aggregator: A,
    pub epoch: u64,
    /// Whether it was found unreachable in a mass silence.
    pub is_spared: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum StreamState {
    /// It has none here, or none yet.
    Absent,
    Open,
    Closed,
    /// A verdict is on its way to the log, so no heartbeat may be answered.
    Dismissed,
}

#[derive(Clone, Copy)]
pub(crate) struct Entry {
    pub epoch: u64,
    /// Its silence counts from here, which may lie ahead.
    pub silent_since: Millis,
    /// The low bits of when its open stream was last heard, which is never weeks ago.
    pub heard_at: u32,
    pub holder: u16,
    pub stream: StreamState,
    pub is_spared: bool,
}

type Queue<N> = BTreeSet<(Millis, N)>;

/// An aggregator, with the nodes that are attached to it.
pub(crate) struct Holder<N, A> {
    pub id: A,
    pub lease: PeerLease,
    pub ready: Queue<N>,
    pub spared: Queue<N>,
}

impl<N, A> Holder<N, A> {
    fn new(id: A, now: Millis) -> Self {
        Self { id, lease: PeerLease::new(now), ready: Queue::new(), spared: Queue::new() }
    }

    fn queue(&mut self, is_spared: bool) -> &mut Queue<N> {
        if is_spared { &mut self.spared } else { &mut self.ready }
    }

    fn is_gone(&self) -> bool {
        !self.lease.is_listed && self.ready.is_empty() && self.spared.is_empty()
    }
}

pub(crate) struct Roster<N, A> {
    entries: FxHashMap<N, Entry>,
    pub holders: Vec<Holder<N, A>>,
}

impl<N: Id, A: Id> Roster<N, A> {
    pub fn new(own_id: A) -> Self {
        Self { entries: FxHashMap::default(), holders: vec![Holder::new(own_id, 0)] }
    }

    pub fn len(&self) -> usize {
        self.entries.len()
    }

    pub fn get(&self, node: &N) -> Option<Entry> {
        self.entries.get(node).copied()
    }

    /// The place of an aggregator. One that is new takes that of one which has gone.
    pub fn holder(&mut self, id: &A, now: Millis) -> u16 {
        let known = self.holders.iter().position(|holder| holder.id == *id);
        let place = known.unwrap_or_else(|| {
            let new = Holder::new(id.clone(), now);
            match (1..self.holders.len()).find(|place| self.holders[*place].is_gone()) {
                Some(place) => {
                    self.holders[place] = new;
                    place
                }
                None => {
                    self.holders.push(new);
                    self.holders.len() - 1
                }
            }
        });
        place as u16
    }

    /// Starts again with these nodes, all silent since `now`.
    pub fn load<'a>(&mut self, nodes: impl Iterator<Item = (N, Attached<&'a A>)>, now: Millis)
    where
        A: 'a,
    {
        self.holders.truncate(1);
        self.entries.clear();
        self.entries.reserve(nodes.size_hint().1.unwrap_or(0));
        // Sets are built whole, which is several times quicker and leaves them full.
        let mut lists = vec![[Vec::new(), Vec::new()]];
        for (node, Attached { aggregator, epoch, is_spared }) in nodes {
            let known = self.holders.iter().position(|holder| holder.id == *aggregator);
            let place = known.unwrap_or_else(|| {
                self.holders.push(Holder::new(aggregator.clone(), now));
                lists.push([Vec::new(), Vec::new()]);
                lists.len() - 1
            });
            lists[place][usize::from(is_spared)].push((now, node.clone()));
            let (holder, stream) = (place as u16, StreamState::Absent);
            let entry = Entry { epoch, silent_since: now, heard_at: 0, holder, stream, is_spared };
            self.entries.insert(node, entry);
        }
        for (holder, lists) in self.holders.iter_mut().zip(lists) {
            [holder.ready, holder.spared] = lists.map(Queue::from_iter);
        }
    }

    pub fn remove(&mut self, node: &N) {
        if let Some((node, old)) = self.entries.remove_entry(node) {
            let queue = self.holders[usize::from(old.holder)].queue(old.is_spared);
            queue.remove(&(old.silent_since, node));
        }
    }

    pub fn put(&mut self, node: &N, new: Entry) {
        let old = match self.entries.get_mut(node) {
            Some(entry) => Some(std::mem::replace(entry, new)),
            None => self.entries.insert(node.clone(), new),
        };
        // The queue keeps its copy of the name, which shares its memory with the map's.
        let queued = old.and_then(|old| {
            let queue = self.holders[usize::from(old.holder)].queue(old.is_spared);
            queue.take(&(old.silent_since, node.clone()))
        });
        let node = queued.map_or_else(|| node.clone(), |(_, node)| node);
        self.holders[usize::from(new.holder)].queue(new.is_spared).insert((new.silent_since, node));
    }
}
