//! When each node was last heard from, and on which stream.

use std::collections::VecDeque;
use std::time::{Instant, SystemTime};

use muster_model::Name;
use muster_proto::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

/// An agent's stream to this aggregator.
#[derive(Clone, Copy)]
pub struct Stream {
    pub epoch: u64,
    pub is_open: bool,
    pub last_heard: Instant,
}

#[derive(Default)]
struct Presence {
    stream: Option<Stream>,
    /// For people only: judging uses the monotonic clock.
    last_seen: Timestamp,
    /// Whether `last_seen` has yet to be written to the database.
    is_news: bool,
}

#[derive(Default)]
struct Table {
    nodes: FxHashMap<Name, Presence>,
    /// The nodes with `is_news` set, each once, longest waiting first.
    news: VecDeque<Name>,
}

#[derive(Default)]
pub struct Sessions(Mutex<Table>);

impl Sessions {
    /// Notes a sign of life, on the stream of `epoch` if there is one.
    pub fn heard(&self, name: &Name, epoch: Option<u64>) {
        let Table { nodes, news } = &mut *self.0.lock();
        let presence = nodes.entry(name.clone()).or_default();
        presence.last_seen = Timestamp { nanos: 0, ..SystemTime::now().into() };
        if !std::mem::replace(&mut presence.is_news, true) {
            news.push_back(name.clone());
        }
        if let Some(epoch) = epoch {
            presence.stream = Some(Stream { epoch, is_open: true, last_heard: Instant::now() });
        }
    }

    pub fn closed(&self, name: &Name, epoch: u64) {
        let mut table = self.0.lock();
        let stream = table.nodes.get_mut(name).and_then(|presence| presence.stream.as_mut());
        if let Some(stream) = stream.filter(|stream| stream.epoch == epoch) {
            stream.is_open = false;
        }
    }

    pub fn stream(&self, name: &Name) -> Option<Stream> {
        self.0.lock().nodes.get(name)?.stream
    }

    pub fn last_heard(&self, name: &Name, epoch: u64) -> Option<Instant> {
        self.stream(name).filter(|stream| stream.epoch == epoch).map(|stream| stream.last_heard)
    }

    pub fn last_seen(&self, name: &Name) -> Option<Timestamp> {
        self.0.lock().nodes.get(name).map(|presence| presence.last_seen)
    }

    /// Up to `limit` of the nodes that were heard from since they were last taken.
    pub fn take_news(&self, limit: usize) -> Vec<(Name, Timestamp)> {
        let Table { nodes, news } = &mut *self.0.lock();
        let take = |name: Name| {
            let presence = nodes.get_mut(&name)?;
            std::mem::take(&mut presence.is_news).then_some((name, presence.last_seen))
        };
        news.drain(..limit.min(news.len())).filter_map(take).collect()
    }

    /// Takes in what other aggregators have heard.
    pub fn learn(&self, seen: Vec<(Name, Timestamp)>) {
        let mut table = self.0.lock();
        for (name, time) in seen {
            let presence = table.nodes.entry(name).or_default();
            presence.last_seen = presence.last_seen.max(time);
        }
    }

    /// Forgets deleted nodes, but only once they outnumber the `living`, since it holds up
    /// every heartbeat.
    pub fn prune(&self, living: usize, is_living: impl Fn(&Name) -> bool) {
        let nodes = &mut self.0.lock().nodes;
        if nodes.len() > 2 * living {
            nodes.retain(|name, _| is_living(name));
        }
    }
}
