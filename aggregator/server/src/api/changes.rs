//! Answers `ListNodeChanges`, for one node or for many.

use std::collections::BTreeSet;

use muster_fleet::error::{Error, Result};
use muster_model::{Name, Selector};
use muster_proto::Timestamp;
use muster_proto::v1::{ListNodeChangesRequest, ListNodeChangesResponse};
use muster_tables::history::{ABOUT, mentions};

use super::paging::{bad_page_token, fill_page, page_size};
use super::request::{self, at_most, parse};
use super::{Backend, node_message};
use crate::store::{ChangeFilter, Sieve};

/// Up to so many nodes are looked up one by one. For more, the log is read in order and sifted.
const MOST_LOOKED_UP: usize = 200;
/// A page ends after so many changes, even if none of them was wanted.
const MOST_SIFTED: i64 = 5000;
const LONGEST_TEXT: usize = 256;
/// Aggregators' clocks differ, so the log's times are not quite in order.
const CLOCK_SKEW_SECONDS: i64 = 300;

pub async fn list(
    backend: &Backend,
    request: ListNodeChangesRequest,
) -> Result<ListNodeChangesResponse> {
    let (selector, state) = (request::selector(&request.selector)?, backend.view.read());
    let before = match request.page_token.as_str() {
        "" if request.name.is_empty() => state.revision as i64 + 1,
        "" => i64::MAX,
        token => token.parse().map_err(|_| bad_page_token())?,
    };
    let passing = passing(backend, &selector, request.after_revision);
    let names = match (request.name.as_str(), selector.0.is_empty()) {
        ("", true) => None,
        ("", false) => state.placement.index.few_matching(&selector, MOST_LOOKED_UP).map(|names| {
            BTreeSet::from_iter(names.into_iter().chain(&passing).cloned()).into_iter().collect()
        }),
        (name, true) => Some(vec![parse::<Name>("name", name)?]),
        (_, false) => {
            return Err(Error::invalid("selector", "give a name or a selector, not both"));
        }
    };
    let (size, since) =
        (page_size(request.page_size, 50, 500), request.since_time.unwrap_or_default());
    let after = request.after_revision.try_into().unwrap_or(i64::MAX);
    let sieve = read_sieve(&request)?;
    let is_recent = |time: Timestamp| time.seconds >= since.seconds - CLOCK_SKEW_SECONDS;
    let floor = match (&names, &sieve) {
        (None, Some(_)) => backend.store.change_before(before, MOST_SIFTED).await?,
        _ => None,
    };
    let floor = floor.filter(|(revision, _)| *revision > after);
    let after = floor.map_or(after, |(revision, _)| revision - 1);
    let filter = ChangeFilter { names, before, after, since, limit: size + 1, sieve };
    let recorded = backend.store.node_changes(&filter).await?;
    let horizon_time = backend.store.horizon().await?;

    let is_selected = |name: &str| {
        selector.0.is_empty()
            || passing.contains(name)
            || state.nodes.get(name).is_some_and(|node| node.matches(&selector))
    };
    let read = &recorded[..recorded.len().min(size)];
    let wanted = read.iter().filter(|entry| entry.time >= since && is_selected(&entry.key.name));
    let wanted = wanted.map(|entry| {
        node_message::change(
            &entry.key.name,
            entry.head.revision,
            entry.time,
            &entry.origin,
            &entry.diff,
        )
    });
    let wanted: Vec<_> =
        wanted.filter(|change| mentions(change, &request.about, &request.text)).collect();
    let wanted_count = wanted.len();
    let changes = fill_page(wanted.into_iter());
    let last = match (changes.last(), recorded.get(size)) {
        (Some(last), _) if changes.len() < wanted_count => Some(last.revision),
        (_, Some(next)) => {
            read.last().filter(|_| is_recent(next.time)).map(|entry| entry.head.revision)
        }
        (_, None) => {
            floor.filter(|(_, time)| is_recent(*time)).map(|(revision, _)| revision as u64)
        }
    };
    let revision = changes.first().map_or(0, |newest| newest.revision).max(state.revision);
    let next_page_token = last.map(|revision| revision.to_string()).unwrap_or_default();
    Ok(ListNodeChangesResponse { changes, next_page_token, horizon_time, revision })
}

fn read_sieve(request: &ListNodeChangesRequest) -> Result<Option<Sieve>> {
    let ListNodeChangesRequest { until_time, about, actor, text, .. } = request;
    if !about.is_empty() && !ABOUT.contains(&about.as_str()) {
        return Err(Error::invalid(
            "about",
            format!("a change is about one of {}", ABOUT.join(", ")),
        ));
    }
    // The log's JSON spells all else otherwise than events do.
    let words = at_most(LONGEST_TEXT, "text", text)?.split(|c: char| !c.is_ascii_alphanumeric());
    let word = words.max_by_key(|word| word.len()).unwrap_or_default().to_lowercase();
    let is_needed = until_time.is_some() || [about, actor, text].iter().any(|it| !it.is_empty());
    let until = until_time.unwrap_or(Timestamp { seconds: i64::MAX, nanos: 0 });
    Ok(is_needed.then(|| Sieve { until, actor: actor.clone(), word, about: about.clone() }))
}

/// For a follower: the nodes that have matched at some time since it last asked, so that it sees them leave.
fn passing(backend: &Backend, selector: &Selector, after: u64) -> BTreeSet<Name> {
    let is_follower = after > 0 && !selector.0.is_empty();
    let changes = is_follower.then(|| backend.view.changes_after(after, usize::MAX).ok()).flatten();
    let before =
        changes.iter().flat_map(|(changes, _)| changes).filter_map(|change| change.old_node());
    before.filter(|node| node.matches(selector)).map(|node| node.name.clone()).collect()
}
