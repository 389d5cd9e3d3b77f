//! Answers `FindParts`: the present from an index in memory, and the past from the store.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_fleet::error::{Error, Result};
use muster_fleet::finder::{Finder, SHORTEST_PART};
use muster_fleet::state::State;
use muster_hardware::identifiers::search_key;
use muster_proto::v1::{FindPartsResponse, PartStay};
use parking_lot::Mutex;

use super::Backend;
use super::request::at_most;
use crate::background::Turns;
use crate::store::PartMove;
use crate::view::{Changed, Cursor, View};

const MOST_FOUND: usize = 200;
const MOST_MOVES: usize = 2000;
const LONGEST_TEXT: usize = 256;

/// Built at the first search, and brought up to date at each, so that reports do not pay for it.
#[derive(Default)]
pub struct PartIndex(Mutex<Indexed>);

#[derive(Default)]
struct Indexed {
    finder: Finder,
    cursor: Cursor,
}

impl Indexed {
    fn catch_up(&mut self, view: &View) -> Arc<State> {
        let (state, changed) = self.cursor.advance(view);
        match changed {
            Changed::Any | Changed::All => self.finder.catch_up(&state),
            Changed::These(names) => {
                for name in &names {
                    self.finder.set(name, state.nodes.get(name).map(|it| &**it));
                }
            }
        }
        state
    }
}

impl PartIndex {
    /// Spares the next search the wait.
    pub fn prepare(&self, view: &View) {
        self.0.lock().catch_up(view);
    }
}

pub async fn find(backend: &Arc<Backend>, text: &str) -> Result<FindPartsResponse> {
    let key = search_key(at_most(LONGEST_TEXT, "text", text)?);
    if key.is_empty() {
        return Err(Error::invalid("text", "give a serial, a UUID, or a MAC or IP address"));
    }
    let whole = search(backend, key.clone(), true).await?;
    // 10.0.0.1 is not a part of 10.0.0.12.
    let may_be_part = key.len() >= SHORTEST_PART && key.parse::<std::net::IpAddr>().is_err();
    if whole.stays.is_empty() && may_be_part {
        search(backend, key, false).await
    } else {
        Ok(whole)
    }
}

async fn search(backend: &Arc<Backend>, key: String, is_whole: bool) -> Result<FindPartsResponse> {
    static TURNS: Turns = Turns::new(1);
    let (own, wanted) = (backend.clone(), key.clone());
    let in_memory = move || {
        let mut indexed = own.part_index.0.lock();
        let state = indexed.catch_up(&own.view);
        let found = indexed.finder.find(&state, &wanted, is_whole).take(MOST_FOUND + 1).map(
            |(node, it)| {
                let (node, unreachable) = (node.name.to_string(), node.unreachable);
                (
                    it.key,
                    PartStay {
                        id: it.id,
                        part: it.part.into(),
                        device: it.device,
                        node,
                        unreachable,
                        ..Default::default()
                    },
                )
            },
        );
        Ok(found.collect::<Vec<_>>())
    };
    let mut present = TURNS.run(in_memory).await?;
    let stale = backend.view.status().stale;
    let moves = if stale {
        Vec::new()
    } else {
        backend.store.part_moves(&key, is_whole, MOST_MOVES).await?
    };
    let truncated = present.len() > MOST_FOUND || moves.len() == MOST_MOVES;
    present.truncate(MOST_FOUND);
    Ok(FindPartsResponse { stays: stays(present, moves), truncated, stale })
}

/// `moves` are newest first. Each departure ends a stay, and each arrival dates the one that follows it.
fn stays(present: Vec<(String, PartStay)>, moves: Vec<PartMove>) -> Vec<PartStay> {
    let mut by_place = BTreeMap::<_, Vec<PartStay>>::new();
    for (key, stay) in present {
        by_place.entry((key, stay.part.clone(), stay.node.clone())).or_default().push(stay);
    }
    for PartMove { key, is_arrival, time, stay } in moves {
        let known = by_place.entry((key, stay.part.clone(), stay.node.clone())).or_default();
        match known.last_mut() {
            Some(later) if is_arrival => _ = later.since_time.get_or_insert(time),
            None if is_arrival => {}
            _ => known.push(PartStay { end_time: Some(time), ..stay }),
        }
    }
    let mut all: Vec<_> = by_place
        .into_iter()
        .flat_map(|((key, ..), stays)| stays.into_iter().map(move |it| (key.clone(), it)))
        .collect();
    all.sort_by_cached_key(|(key, it)| {
        (key.clone(), it.part.clone(), it.since_time, it.end_time.is_none(), it.end_time)
    });
    all.into_iter().map(|(_, stay)| stay).collect()
}
