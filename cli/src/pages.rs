//! Follows an answer from page to page.

use anyhow::Result;

use crate::console;

/// Calls `fetch` with each page's token. It gives back the next, which is empty after the last.
pub fn each(mut fetch: impl FnMut(String) -> Result<String>) -> Result<()> {
    let mut token = fetch(String::new())?;
    while !token.is_empty() && !console::is_closed() {
        token = fetch(token)?;
    }
    Ok(())
}

/// As [`each`], for pages that say how fresh they are. `fetch` also takes the least revision that it
/// may read, and gives back the page's revision and whether that is stale. Returns the first
/// revision, and whether any was stale.
pub fn each_in_order(
    mut fetch: impl FnMut(String, u64) -> Result<(String, u64, bool)>,
) -> Result<(u64, bool)> {
    let (mut first, mut latest, mut any_stale) = (None, 0, false);
    each(|token| {
        // After a failover, the next page must not come from further back in time.
        let (next, revision, stale) = fetch(token, latest)?;
        first.get_or_insert(revision);
        (latest, any_stale) = (revision, any_stale || stale);
        Ok(next)
    })?;
    console::warn_if_stale(any_stale);
    Ok((first.unwrap_or_default(), any_stale))
}
