//! Rows of the `pieces` table: the label sets and details that like nodes share.
//!
//! Nothing counts their uses. A writer vouches for each piece that it mentions, once in an era of
//! revisions, and a piece is deleted only when its era is past and no row can need it.

use std::sync::Arc;

use muster_fleet::state::Digest;
use muster_model::{Derived, Details, Interned, NodeLabels, SharedLabels, StoredId};
use rustc_hash::FxHashMap;
use sqlx::Row;
use sqlx::postgres::PgRow;

use super::labels::{self, Halves};
use super::{BULK_DEADLINE, Result, Store, StoreError, json, within};

const ERA_BITS: u32 = 16;

/// A writer that takes a piece back into use writes the whole row again, so this needs no lock.
const COLLECT: &str = "
    DELETE FROM muster_store.pieces AS p
    WHERE ctid = ANY (ARRAY(
        SELECT ctid FROM muster_store.pieces AS p
        WHERE era < CASE WHEN is_in_log THEN (SELECT min(revision) FROM muster_store.log)
                ELSE (SELECT revision FROM muster_store.head) END >> $1
            AND NOT EXISTS (SELECT FROM muster_store.node_states WHERE label_set = p.id)
            AND NOT EXISTS (SELECT FROM muster_store.node_states WHERE details = p.id)
        LIMIT $2 FOR UPDATE SKIP LOCKED
    ))";
const COLLECTED_AT_ONCE: u64 = 5000;

/// The pieces that this writer has vouched for in the present era, and whether for the log too.
#[derive(Default)]
pub struct Vouched {
    era: u64,
    pieces: FxHashMap<StoredId, bool>,
}

/// The pieces that one batch must write.
pub struct PieceRows<'a> {
    vouched: &'a mut Vouched,
    bodies: FxHashMap<StoredId, String>,
}

impl<'a> PieceRows<'a> {
    pub fn new(vouched: &'a mut Vouched, revision: u64) -> Self {
        if vouched.era != revision >> ERA_BITS {
            *vouched = Vouched { era: revision >> ERA_BITS, ..Vouched::default() };
        }
        Self { vouched, bodies: FxHashMap::default() }
    }

    pub fn label_set(&mut self, derived: &Derived, is_for_log: bool) -> StoredId {
        self.mention(derived.labels.shared(), is_for_log, |set| {
            json::encode(&Halves { labels: labels::values(set), sources: labels::sources(set) })
        })
    }

    pub fn details(&mut self, derived: &Derived) -> StoredId {
        self.mention(&derived.details, true, json::encode)
    }

    fn mention<T>(
        &mut self,
        piece: &Interned<T>,
        is_for_log: bool,
        encode: fn(&T) -> String,
    ) -> StoredId {
        let mut body = None;
        let id = piece.stored_id(|value| id_of(body.insert(encode(value))));
        if self.vouched.pieces.get(&id).is_none_or(|for_log| is_for_log && !for_log) {
            self.vouched.pieces.insert(id, is_for_log);
            self.bodies.insert(id, body.unwrap_or_else(|| encode(piece)));
        }
        id
    }

    /// The era, and the columns `id`, `body` and `is_in_log`.
    pub fn into_columns(self) -> (i64, Vec<StoredId>, Vec<String>, Vec<bool>) {
        let (ids, bodies): (Vec<_>, _) = self.bodies.into_iter().unzip();
        let are_in_log = ids.iter().map(|id| self.vouched.pieces[id]).collect();
        (self.vouched.era as i64, ids, bodies, are_in_log)
    }
}

fn id_of(body: &str) -> StoredId {
    let Digest(digest) = Digest::of(body.as_bytes());
    std::array::from_fn(|place| digest[place])
}

/// Pieces in hand.
#[derive(Default)]
pub struct Pieces {
    label_sets: FxHashMap<StoredId, Arc<SharedLabels>>,
    details: FxHashMap<StoredId, Arc<Interned<Details>>>,
}

macro_rules! select_pieces {
    ($condition:literal) => {
        concat!(
            "SELECT id, body ? 'labels', body::text FROM muster_store.pieces WHERE ",
            $condition
        )
    };
}
pub(super) use select_pieces;

impl Pieces {
    /// Takes a row of [`select_pieces`].
    pub fn add(&mut self, row: &PgRow) -> Result<()> {
        let (id, body) = (row.try_get(0)?, row.try_get(2)?);
        if row.try_get(1)? {
            let labels = labels::join("label set", json::decode("label set", body)?)?;
            self.label_sets.insert(id, NodeLabels::from_iter(labels).shared().clone());
        } else {
            let details = json::decode("result", body)?;
            self.details.insert(id, Derived::new(NodeLabels::default(), details).details);
        }
        Ok(())
    }

    pub fn add_details_of(&mut self, Derived { details, .. }: &Derived) {
        self.details
            .insert(details.stored_id(|value| id_of(&json::encode(value))), details.clone());
    }

    pub fn label_set(&self, id: &StoredId) -> Result<Arc<SharedLabels>> {
        self.label_sets.get(id).cloned().ok_or_else(|| missing(id))
    }

    pub fn details(&self, id: &StoredId) -> Result<Arc<Interned<Details>>> {
        self.details.get(id).cloned().ok_or_else(|| missing(id))
    }

    pub(super) async fn fetch(
        &mut self,
        db: &mut sqlx::PgConnection,
        mut ids: Vec<StoredId>,
    ) -> Result<()> {
        let is_new = |id: &_| !self.label_sets.contains_key(id) && !self.details.contains_key(id);
        ids.retain(is_new);
        if !ids.is_empty() {
            let rows = sqlx::query(select_pieces!("id = ANY ($1)")).bind(ids).fetch_all(db);
            within(BULK_DEADLINE, rows).await?.iter().try_for_each(|row| self.add(row))?;
        }
        Ok(())
    }
}

fn missing(id: &StoredId) -> StoreError {
    StoreError::unreadable(format!("result {}", hex::encode(id)), "it is missing")
}

impl Store {
    /// Deletes some pieces that no row needs. Returns whether there may be more. It reads every node.
    pub async fn collect_pieces(&self) -> Result<bool> {
        let query = sqlx::query(COLLECT).bind(ERA_BITS as i32).bind(COLLECTED_AT_ONCE as i64);
        Ok(self.execute(BULK_DEADLINE, query).await? == COLLECTED_AT_ONCE)
    }
}
