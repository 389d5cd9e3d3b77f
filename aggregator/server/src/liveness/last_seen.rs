//! When each node was last heard from, by any aggregator. It is for people: no verdict reads it.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::SystemTime;

use muster_fleet::error::Result;
use muster_fleet::state::Node;
use muster_model::Name;
use muster_proto::Timestamp;
use parking_lot::Mutex;
use rustc_hash::FxHashMap;

use crate::store::Store;
use crate::view::View;

/// The most rows written, and read, in a tenth of a heartbeat. A larger fleet gets older times,
/// not more load.
const ROWS_PER_STEP: usize = 1000;
const ROWS_PER_CATCH_UP: usize = 10_000;

#[derive(Default)]
struct Seen {
    seconds: u32,
    /// Whether it has yet to be written to the database.
    is_news: bool,
}

#[derive(Default)]
struct Table {
    nodes: FxHashMap<Name, Seen>,
    /// The nodes with `is_news` set, each once, longest waiting first.
    news: VecDeque<Name>,
    /// Whether every stored time has been read since the start.
    is_whole: bool,
}

pub struct LastSeen {
    table: Mutex<Table>,
    store: Store,
    view: Arc<View>,
}

impl LastSeen {
    pub(super) fn new(store: Store, view: Arc<View>) -> Self {
        Self { table: Mutex::default(), store, view }
    }

    /// Unknown only in the first moments after a start on a large fleet.
    pub fn of(&self, node: &Node) -> Option<Timestamp> {
        let table = self.table.lock();
        let seen = table.nodes.get(&node.name).map(Seen::time);
        seen.or(table.is_whole.then_some(node.created))
    }

    pub fn heard(&self, name: &Name) {
        let seconds = Timestamp::from(SystemTime::now()).seconds as u32;
        let Table { nodes, news, .. } = &mut *self.table.lock();
        let old = nodes.insert(name.clone(), Seen { seconds, is_news: true });
        if old.is_none_or(|old| !old.is_news) {
            news.push_back(name.clone());
        }
    }

    /// Reads as much as a start can afford to wait for, and returns where it stopped.
    pub(super) async fn read_first(&self) -> Result<String> {
        let mut cursor = String::new();
        self.read_some(&mut cursor, ROWS_PER_STEP).await?;
        Ok(cursor)
    }

    /// Reads the rest, and from then on trades times with the database, for dashboards and peers.
    pub(super) async fn exchange(&self, mut cursor: String) {
        while !cursor.is_empty() && self.read_some(&mut cursor, ROWS_PER_CATCH_UP).await.is_ok() {}
        for step in (0..10).cycle() {
            self.view.sleep(|it| it.heartbeat.mul_f64(0.08 + fastrand::f64() / 50.0)).await;
            let exchange = async {
                self.write_some(ROWS_PER_STEP).await?;
                // A pass over all nodes starts at most once a heartbeat.
                if step == 0 || !cursor.is_empty() {
                    self.read_some(&mut cursor, ROWS_PER_STEP).await?;
                }
                Result::<()>::Ok(())
            };
            if let Err(error) = exchange.await {
                tracing::debug!("last-seen times are not exchanged: {error}");
            }
            self.forget_deleted_nodes();
        }
    }

    pub(super) async fn write_all(&self) -> Result<()> {
        while self.write_some(ROWS_PER_CATCH_UP).await? {}
        Ok(())
    }

    /// Returns whether there was any news.
    async fn write_some(&self, rows: usize) -> Result<bool> {
        let news = self.table.lock().take_news(rows);
        if !news.is_empty() {
            self.store.flush_last_seen(&news).await?;
        }
        Ok(!news.is_empty())
    }

    /// Moves `cursor` on through the nodes' names, and empties it at their end.
    async fn read_some(&self, cursor: &mut String, rows: usize) -> Result<()> {
        let stored = self.store.last_seen_after(cursor, rows).await?;
        *cursor = stored.get(rows - 1).map(|(name, _)| name.clone()).unwrap_or_default();
        let state = self.view.read();
        // The state's own copies of the names, so that the table's cost no memory.
        let of_node = |(name, seconds): &(String, i64)| {
            Some((state.nodes.get_key_value(name.as_str())?.0.clone(), *seconds as u32))
        };
        let known: Vec<_> = stored.iter().filter_map(of_node).collect();
        let mut table = self.table.lock();
        for (name, seconds) in known {
            let seen = table.nodes.entry(name).or_default();
            seen.seconds = seen.seconds.max(seconds);
        }
        table.is_whole |= cursor.is_empty();
        Ok(())
    }

    /// Only once they outnumber the living, since it holds up every heartbeat.
    fn forget_deleted_nodes(&self) {
        let (state, nodes) = (self.view.read(), &mut self.table.lock().nodes);
        if nodes.len() > 2 * state.nodes.len().max(state.attachments.len()) {
            nodes.retain(|name, _| {
                state.nodes.contains_key(name) || state.attachments.contains_key(name)
            });
        }
    }
}

impl Seen {
    fn time(&self) -> Timestamp {
        Timestamp { seconds: self.seconds.into(), nanos: 0 }
    }
}

impl Table {
    fn take_news(&mut self, limit: usize) -> Vec<(Name, Timestamp)> {
        let take = |name: Name| {
            let seen = self.nodes.get_mut(&name)?;
            std::mem::take(&mut seen.is_news).then(|| (name, seen.time()))
        };
        self.news.drain(..limit.min(self.news.len())).filter_map(take).collect()
    }
}
