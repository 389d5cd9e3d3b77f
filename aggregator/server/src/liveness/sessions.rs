//! When each node was last heard from, and on which stream.

use std::collections::HashMap;
use std::time::{Instant, SystemTime};

use muster_model::Name;
use muster_proto::Timestamp;
use parking_lot::Mutex;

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
    is_news: bool,
}

#[derive(Default)]
pub struct Sessions(Mutex<HashMap<Name, Presence>>);

impl Sessions {
    /// Notes a sign of life, on the stream of `epoch` if there is one.
    pub fn heard(&self, name: &Name, epoch: Option<u64>) {
        let mut sessions = self.0.lock();
        let presence = sessions.entry(name.clone()).or_default();
        presence.last_seen = Timestamp { nanos: 0, ..SystemTime::now().into() };
        presence.is_news = true;
        if let Some(epoch) = epoch {
            presence.stream = Some(Stream { epoch, is_open: true, last_heard: Instant::now() });
        }
    }

    pub fn closed(&self, name: &Name, epoch: u64) {
        let mut sessions = self.0.lock();
        let stream = sessions.get_mut(name).and_then(|presence| presence.stream.as_mut());
        if let Some(stream) = stream.filter(|stream| stream.epoch == epoch) {
            stream.is_open = false;
        }
    }

    pub fn stream(&self, name: &Name) -> Option<Stream> {
        self.0.lock().get(name)?.stream
    }

    pub fn last_heard(&self, name: &Name, epoch: u64) -> Option<Instant> {
        self.stream(name).filter(|stream| stream.epoch == epoch).map(|stream| stream.last_heard)
    }

    pub fn last_seen(&self, name: &Name) -> Option<Timestamp> {
        self.0.lock().get(name).map(|presence| presence.last_seen)
    }

    /// The nodes heard from since the last call.
    pub fn take_news(&self) -> Vec<(Name, Timestamp)> {
        let take = |(name, presence): (&Name, &mut Presence)| {
            std::mem::take(&mut presence.is_news).then(|| (name.clone(), presence.last_seen))
        };
        self.0.lock().iter_mut().filter_map(take).collect()
    }

    /// Takes in what other aggregators have heard.
    pub fn learn(&self, seen: Vec<(Name, Timestamp)>) {
        let mut sessions = self.0.lock();
        for (name, time) in seen {
            let presence = sessions.entry(name).or_default();
            presence.last_seen = presence.last_seen.max(time);
        }
    }

    pub fn retain(&self, keep: impl Fn(&Name) -> bool) {
        self.0.lock().retain(|name, _| keep(name));
    }
}
