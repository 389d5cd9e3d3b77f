//! Turns rows of the log back into changes: forward to catch up, and backward for watchers.

use std::collections::HashMap;
use std::sync::Arc;

use muster_model::Change as Difference;

use super::history::{RecordedChange, read_change, select_changes};
use super::load::read_object;
use super::sections::{Sections, find};
use super::{BULK_DEADLINE, Connection, Head, QUICK_DEADLINE, Result, json, labels, within};
use crate::state::{Change, Key, Kind, Node, NodeDiff, Object, SectionCache, SectionId, State};
use crate::view::{History, WATCHED};

const LOG_PAGE: u64 = 2000;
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

    fn sections(self, diff: &NodeDiff) -> impl Iterator<Item = SectionId> {
        let sections = diff.sections.iter();
        sections.filter_map(move |s| Some(SectionId { kind: s.key.clone(), digest: *self.of(s)? }))
    }
}

impl Connection {
    /// Applies the log after `from` and up to `to` to `state`, and adds each change to `applied`.
    ///
    /// Returns false if the log does not continue from `from`, because the database was restored
    /// or that part has been compacted.
    pub async fn replay(
        &mut self,
        (from, to): (Head, Head),
        state: &mut State,
        cache: &SectionCache,
        applied: &mut Vec<Change>,
    ) -> Result<bool> {
        let mut last = from;
        while last.revision < to.revision {
            let end = to.revision.min(last.revision + LOG_PAGE);
            let page = select_changes!("state", "revision BETWEEN $1 AND $2 ORDER BY revision");
            let page = sqlx::query(page).bind(last.revision as i64).bind(end as i64);
            let rows = within(BULK_DEADLINE, page.fetch_all(&mut self.0)).await?;
            let mut entries: Vec<_> = rows.iter().map(read_change).collect::<Result<_>>()?;

            // The page starts with the entry last seen, as proof that this is the same history.
            if last.revision > 0 && (entries.is_empty() || entries.remove(0).head != last) {
                return Ok(false);
            }
            if entries.len() as u64 != end - last.revision {
                return Ok(false);
            }
            let sections = self.sections_of(&entries, Side::New, cache).await?;
            for entry in entries {
                let node = state.nodes.get(entry.key.name.as_str()).map(|node| &**node);
                let new = rebuild(&entry, Side::New, node, &sections)?;
                let old = state.set(&entry.key, new.clone());
                (last, state.revision) = (entry.head, entry.head.revision);
                applied.push(into_change(entry, old, new));
            }
        }
        Ok(last == to)
    }

    /// Recovers the last watched changes by undoing them, one by one, from the `state` at `head`.
    pub(super) async fn rewind(
        &mut self,
        head: Head,
        state: &State,
        cache: &SectionCache,
    ) -> Result<History> {
        let first = sqlx::query_scalar::<_, i64>(
            "SELECT greatest(restored_revision, (SELECT min(revision) - 1 FROM muster_store.log))
             FROM muster_store.head",
        );
        let oldest = within(QUICK_DEADLINE, first.fetch_one(&mut self.0)).await?;
        let kinds: Vec<_> = WATCHED.iter().map(|kind| kind.as_str()).collect();
        let last_changes = sqlx::query(select_changes!(
            "old_state",
            "revision > $1 AND kind = ANY ($2) ORDER BY revision DESC LIMIT $3"
        ));
        let last_changes = last_changes.bind(oldest).bind(kinds).bind(CHANGES_RECOVERED as i64);
        let rows = within(BULK_DEADLINE, last_changes.fetch_all(&mut self.0)).await?;
        let entries: Vec<_> =
            rows.into_iter().map(|row| read_change(&row)).collect::<Result<_>>()?;
        let sections = self.sections_of(&entries, Side::Old, cache).await?;

        let start = match entries.last() {
            Some(last) if entries.len() == CHANGES_RECOVERED => last.head.revision - 1,
            _ => oldest as u64,
        };
        let mut history = History::empty(start, head.revision);
        let mut undone = HashMap::<Key, Option<Object>>::new();
        for entry in entries {
            let new = undone.remove(&entry.key).unwrap_or_else(|| state.watched(&entry.key));
            let old =
                rebuild(&entry, Side::Old, new.as_ref().and_then(Object::as_node), &sections)?;
            undone.insert(entry.key.clone(), old.clone());
            history.prepend(into_change(entry, old, new));
        }
        Ok(history)
    }

    async fn sections_of(
        &mut self,
        entries: &[RecordedChange],
        side: Side,
        cache: &SectionCache,
    ) -> Result<Sections> {
        let wanted = entries.iter().flat_map(|entry| side.sections(&entry.diff));
        self.sections(wanted.collect(), cache).await
    }
}

/// One side of a change. For a node, what the change left alone comes from the `other_side`.
fn rebuild(
    entry: &RecordedChange,
    side: Side,
    other_side: Option<&Node>,
    sections: &Sections,
) -> Result<Option<Object>> {
    let Some(json) = &entry.state else { return Ok(None) };
    if entry.key.kind != Kind::Node {
        return read_object(&entry.key, json).map(Some);
    }
    let mut node: Node = json::decode(&entry.key.name, json)?;
    if let Some(other) = other_side {
        node.derived.labels = other.derived.labels.clone();
        node.sections = other.sections.clone();
    }
    node.sections
        .retain(|own| entry.diff.sections.iter().all(|changed| changed.key != own.id.kind));
    for id in side.sections(&entry.diff) {
        node.set_section(find(sections, id)?);
    }
    for change in &entry.diff.labels {
        match side.of(change) {
            Some(label) => node.derived.labels.extend([labels::share(&change.key, label)?]),
            None => drop(node.derived.labels.remove(&change.key)),
        }
    }
    Ok(Some(node.into()))
}

fn into_change(entry: RecordedChange, old: Option<Object>, new: Option<Object>) -> Change {
    let RecordedChange { head, time, origin, key, .. } = entry;
    Change { revision: head.revision, time, origin: Arc::new(origin), key, old, new }
}
