//! Turns rows of the log back into changes: forward to catch up, and backward for watchers.

use std::collections::HashMap;
use std::mem::take;
use std::sync::Arc;

use muster_fleet::state::{Change, Key, Kind, Node, Object, SectionCache, SectionId, State};
use muster_fleet::{History, HistoryLimits, WATCHED, undo};
use muster_model::{Change as Difference, NodeLabels};
use sqlx::postgres::PgRow;

use super::history::{RecordedChange, read_change, select_changes};
use super::load::read_object;
use super::pieces::Pieces;
use super::sections::{Sections, find};
use super::{BULK_DEADLINE, Connection, Head, QUICK_DEADLINE, Result, json, within};

const LOG_PAGE: usize = 1000;
/// How many changes a starting aggregator recovers for watchers. Each costs start-up time.
const CHANGES_RECOVERED: usize = 10_000;

/// Which side of a change is being rebuilt from the other.
#[derive(Clone, Copy)]
enum Side {
    Old,
    New,
}

impl Side {
    fn of<K, V>(self, difference: &Difference<K, V>) -> Option<&V> {
        match self {
            Self::Old => difference.old.as_ref(),
            Self::New => difference.new.as_ref(),
        }
    }

    fn sections(self, entry: &RecordedChange) -> impl Iterator<Item = SectionId> {
        let sections = entry.diff.sections.iter();
        sections.filter_map(move |s| Some(SectionId { kind: s.key.clone(), digest: *self.of(s)? }))
    }
}

/// Rows of the log, with what they mention. Sections are fetched a few at a time, as they may be large.
struct Page {
    side: Side,
    entries: std::vec::IntoIter<RecordedChange>,
    pieces: Pieces,
    sections: Sections,
    /// How many of the next entries have their sections in hand.
    ready: usize,
}

impl Page {
    async fn new(
        rows: Vec<PgRow>,
        side: Side,
        state: &State,
        connection: &mut Connection,
    ) -> Result<Self> {
        let entries: Vec<_> = rows.iter().map(read_change).collect::<Result<_>>()?;
        let mut pieces = Pieces::default();
        // Most changes leave a node's details as they are.
        let nodes = entries.iter().filter_map(|entry| state.nodes.get(entry.key.name.as_str()));
        nodes.for_each(|node| pieces.add_details_of(&node.derived));
        let with_state = entries.iter().filter(|entry| entry.state.is_some());
        let ids =
            with_state.flat_map(|entry| [entry.details, entry.first_labels]).flatten().collect();
        pieces.fetch(&mut connection.0, ids).await?;
        Ok(Self {
            side,
            entries: entries.into_iter(),
            pieces,
            sections: Sections::default(),
            ready: 0,
        })
    }

    async fn next(
        &mut self,
        connection: &mut Connection,
        cache: &SectionCache,
    ) -> Result<Option<RecordedChange>> {
        if self.ready == 0 {
            let entries = self.entries.as_slice().iter();
            let wants: Vec<_> = entries.map(|entry| self.side.sections(entry).collect()).collect();
            (self.ready, self.sections) = connection.first_sections(&wants, cache).await?;
        }
        self.ready = self.ready.saturating_sub(1);
        Ok(self.entries.next())
    }

    /// One side of a change. For a node, what the change left alone comes from the `other_side`.
    fn rebuild(&self, entry: &RecordedChange, other_side: Option<&Node>) -> Result<Option<Object>> {
        let Some(json) = &entry.state else { return Ok(None) };
        if entry.key.kind != Kind::Node {
            return read_object(&entry.key, json).map(Some);
        }
        let mut node: Node = json::decode(&entry.key.name, json)?;
        if let Some(other) = other_side {
            node.derived.labels = other.derived.labels.clone();
            node.sections = other.sections.clone();
        }
        if let Some(id) = &entry.details {
            node.derived.details = self.pieces.details(id)?;
        }
        if let Some(id) = &entry.first_labels {
            node.derived.labels = NodeLabels::from_parts(self.pieces.label_set(id)?, Vec::new());
        }
        node.sections
            .retain(|own| entry.diff.sections.iter().all(|changed| changed.key != own.id.kind));
        for id in self.side.sections(entry) {
            node.set_section(find(&self.sections, id)?);
        }
        let edits = entry.diff.labels.iter().map(|it| (it.key.clone(), self.side.of(it).cloned()));
        node.derived.labels = node.derived.labels.edited(edits);
        Ok(Some(node.into()))
    }
}

impl Connection {
    /// Applies the log after `from` and up to `to` to `state`, and gives `publish` each commit.
    ///
    /// Returns false if the log does not continue from `from`, because the database was restored
    /// or that part has been compacted.
    pub async fn replay(
        &mut self,
        ends: (Head, Head),
        state: &mut State,
        cache: &SectionCache,
        mut publish: impl FnMut(Head, &State, Vec<Change>),
    ) -> Result<bool> {
        let mut unpublished = Vec::new();
        let outcome = self.apply(ends, state, cache, &mut unpublished, &mut publish).await;
        undo(state, unpublished);
        outcome
    }

    async fn apply(
        &mut self,
        (mut last, to): (Head, Head),
        state: &mut State,
        cache: &SectionCache,
        unpublished: &mut Vec<Change>,
        publish: &mut impl FnMut(Head, &State, Vec<Change>),
    ) -> Result<bool> {
        while last.revision < to.revision {
            let query =
                select_changes!("", "revision BETWEEN $1 AND $2 ORDER BY revision LIMIT $3");
            let query = sqlx::query(query).bind(last.revision as i64).bind(to.revision as i64);
            let rows =
                within(BULK_DEADLINE, query.bind(LOG_PAGE as i64).fetch_all(&mut self.0)).await?;
            let mut page = Page::new(rows, Side::New, state, self).await?;
            // The page starts with the entry last seen, as proof that this is the same history.
            let is_same =
                last.revision == 0 || page.entries.next().is_some_and(|it| it.head == last);
            if !is_same || page.entries.len() == 0 {
                return Ok(false);
            }
            while let Some(entry) = page.next(self, cache).await? {
                if entry.head.batch_id != last.batch_id && !unpublished.is_empty() {
                    publish(last, state, take(unpublished));
                }
                let gap = last.revision + 1..entry.head.revision;
                if !gap.is_empty() && !self.skipped_revisions().await?.contains(&gap) {
                    return Ok(false);
                }
                let node = state.nodes.get(entry.key.name.as_str()).map(|node| &**node);
                let new = page.rebuild(&entry, node)?;
                let old = state.set(&entry.key, new.clone());
                (last, state.revision) = (entry.head, entry.head.revision);
                unpublished.push(into_change(entry, old, new));
            }
        }
        if last == to && !unpublished.is_empty() {
            publish(last, state, take(unpublished));
        }
        Ok(last == to)
    }

    /// Recovers the last watched changes by undoing them, one by one, from `state`.
    pub(super) async fn rewind(
        &mut self,
        state: &State,
        cache: &SectionCache,
        limits: HistoryLimits,
    ) -> Result<History> {
        let first = sqlx::query_scalar::<_, i64>(
            "SELECT greatest(restored_revision, (SELECT min(revision) - 1 FROM muster_store.log))
             FROM muster_store.head",
        );
        let oldest = within(QUICK_DEADLINE, first.fetch_one(&mut self.0)).await?;
        let kinds: Vec<_> = WATCHED.iter().map(|kind| kind.as_str()).collect();
        let mut history = History::empty(limits, state.revision);
        history.set_gaps(self.skipped_revisions().await?);
        let mut undone = HashMap::<Key, Option<Object>>::new();
        let mut newest = state.revision;
        for _ in 0..CHANGES_RECOVERED / LOG_PAGE {
            let query = sqlx::query(select_changes!(
                "old_",
                "revision > $1 AND revision <= $2 AND kind = ANY ($3) ORDER BY revision DESC LIMIT $4"
            ));
            let query = query.bind(oldest).bind(newest as i64).bind(&kinds).bind(LOG_PAGE as i64);
            let rows = within(BULK_DEADLINE, query.fetch_all(&mut self.0)).await?;
            let is_last_page = rows.len() < LOG_PAGE;
            let mut page = Page::new(rows, Side::Old, state, self).await?;
            while let Some(entry) = page.next(self, cache).await? {
                if history.is_full() {
                    history.reach_back_to(entry.head.revision);
                    return Ok(history);
                }
                let new = undone.remove(&entry.key).unwrap_or_else(|| state.watched(&entry.key));
                let old = page.rebuild(&entry, new.as_ref().and_then(Object::as_node))?;
                undone.insert(entry.key.clone(), old.clone());
                newest = entry.head.revision - 1;
                history.prepend(into_change(entry, old, new));
            }
            if is_last_page {
                history.reach_back_to(oldest as u64);
                break;
            }
        }
        Ok(history)
    }
}

fn into_change(entry: RecordedChange, old: Option<Object>, new: Option<Object>) -> Change {
    let RecordedChange { head, time, origin, key, .. } = entry;
    Change { revision: head.revision, time, origin: Arc::new(origin), key, old, new }
}
