//! Answers `ListNodeChanges`, for one node or for many.

use std::collections::BTreeSet;

use muster_fleet::error::{Error, Result};
use muster_model::{Name, Selector};
use muster_proto::v1::{ListNodeChangesRequest, ListNodeChangesResponse};

use super::paging::{bad_page_token, fill_page, page_size};
use super::request::{self, parse};
use super::{Backend, node_message};
use crate::store::ChangeFilter;

/// Up to so many nodes are looked up one by one. For more, the log is read in order and sifted.
const MOST_LOOKED_UP: usize = 200;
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
    let filter = ChangeFilter { names, before, after, since, limit: size + 1 };
    let recorded = backend.store.node_changes(&filter).await?;
    let horizon_time = backend.store.horizon().await?;

    let is_selected = |name: &str| {
        selector.0.is_empty()
            || passing.contains(name)
            || state.nodes.get(name).is_some_and(|node| node.matches(&selector))
    };
    let read = &recorded[..recorded.len().min(size)];
    let wanted: Vec<_> =
        read.iter().filter(|entry| entry.time >= since && is_selected(&entry.key.name)).collect();
    let changes = fill_page(wanted.iter().map(|entry| {
        node_message::change(
            &entry.key.name,
            entry.head.revision,
            entry.time,
            &entry.origin,
            &entry.diff,
        )
    }));
    let may_have_more = recorded
        .get(size)
        .is_some_and(|next| next.time.seconds >= since.seconds - CLOCK_SKEW_SECONDS);
    let last = match changes.last() {
        Some(last) if changes.len() < wanted.len() => Some(last.revision),
        _ => read.last().filter(|_| may_have_more).map(|entry| entry.head.revision),
    };
    let revision = changes.first().map_or(0, |newest| newest.revision).max(state.revision);
    let next_page_token = last.map(|revision| revision.to_string()).unwrap_or_default();
    Ok(ListNodeChangesResponse { changes, next_page_token, horizon_time, revision })
}

/// For a follower: the nodes that have matched at some time since it last asked, so that it sees them leave.
fn passing(backend: &Backend, selector: &Selector, after: u64) -> BTreeSet<Name> {
    let is_follower = after > 0 && !selector.0.is_empty();
    let changes = is_follower.then(|| backend.view.changes_after(after, usize::MAX).ok()).flatten();
    let before =
        changes.iter().flat_map(|(changes, _)| changes).filter_map(|change| change.old_node());
    before.filter(|node| node.matches(selector)).map(|node| node.name.clone()).collect()
}
