//! Lists and nodes' text, as they read in a sentence.

use std::collections::BTreeMap;

use muster_model::text::printable;

const LONGEST_TEXT: usize = 160;
const ITEMS_IN_A_SENTENCE: usize = 12;

/// A node's text, cut short and safe to print and to store.
pub fn clean(text: &str) -> String {
    let text = text.trim();
    printable(&text[..text.floor_char_boundary(LONGEST_TEXT)]).into_owned()
}

/// The pieces that are not empty, with `separator` between them.
pub fn joined<'a>(pieces: impl IntoIterator<Item = &'a str>, separator: &str) -> String {
    pieces.into_iter().filter(|piece| !piece.is_empty()).collect::<Vec<_>>().join(separator)
}

/// `a, b and 3 more`.
pub(crate) fn listed(items: &[String]) -> String {
    match items.split_at_checked(ITEMS_IN_A_SENTENCE) {
        Some((shown, rest @ [_, ..])) => format!("{} and {} more", shown.join(", "), rest.len()),
        _ => items.join(", "),
    }
}

/// `8 x H100`, for each distinct item.
pub(crate) fn counted(items: impl IntoIterator<Item = String>) -> Vec<String> {
    let mut counts = BTreeMap::new();
    items.into_iter().for_each(|item| *counts.entry(item).or_insert(0) += 1);
    counts.into_iter().map(|(item, count)| format!("{count} x {item}")).collect()
}
