//! Helpers for messages that hold users' and nodes' text.

use std::borrow::Cow;

const LONGEST_QUOTE: usize = 100;

/// Whether this is what makers leave in DMI in place of a name or a serial.
pub fn is_placeholder(text: &str) -> bool {
    const FILLERS: [&str; 7] = [
        "",
        "default string",
        "not specified",
        "system product name",
        "system serial number",
        "to be filled by o.e.m.",
        "unknown",
    ];
    FILLERS.iter().any(|filler| filler.eq_ignore_ascii_case(text))
}

/// `text` in quotes, escaped and cut to a length that suits a message.
pub fn quoted(text: &str) -> String {
    match text.char_indices().nth(LONGEST_QUOTE) {
        Some((end, _)) => format!("{:?}...", &text[..end]),
        None => format!("{text:?}"),
    }
}

/// `text` with control and direction characters escaped, so that it cannot drive a terminal.
pub fn printable(text: &str) -> Cow<'_, str> {
    let is_unsafe =
        |c: char| c.is_control() || matches!(c, '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}');
    if !text.contains(is_unsafe) {
        return text.into();
    }
    let mut escaped = String::new();
    for c in text.chars() {
        if is_unsafe(c) { escaped.extend(c.escape_default()) } else { escaped.push(c) }
    }
    escaped.into()
}

pub(crate) fn is_odd_space(c: char) -> bool {
    c.is_whitespace() && !c.is_ascii() && !c.is_control()
}

pub(crate) fn is_invisible(c: char) -> bool {
    matches!(c, '\u{ad}' | '\u{200b}' | '\u{200e}' | '\u{200f}' | '\u{2060}' | '\u{feff}')
}

pub(crate) fn is_typographic_quote(c: char) -> bool {
    matches!(c, '‘'..='‟' | '«' | '»' | '″' | '＂' | '＇')
}

pub(crate) fn is_typographic_dash(c: char) -> bool {
    matches!(c, '\u{2010}'..='\u{2015}' | '\u{2212}' | '•')
}

/// Names the first character of `text` that passes for ASCII, or for nothing, and says what to do.
/// It completes "it has ...".
pub fn lookalike(text: &str) -> Option<&'static str> {
    text.chars().find_map(|c| match c {
        c if is_odd_space(c) => {
            Some("a non-breaking space, as pasted from a web page; retype it as a plain one")
        }
        c if is_invisible(c) => {
            Some("an invisible, zero-width character, as pasted from a web page; retype the line")
        }
        c if is_typographic_quote(c) => Some("typographic quotes; retype them as \""),
        c if is_typographic_dash(c) => Some("a typographic dash or bullet; retype it as -"),
        '\u{ff01}'..='\u{ff5e}' => Some("full-width characters; retype them in ASCII"),
        _ => None,
    })
}

/// The end of a message that names a [`lookalike`], or nothing.
pub fn lookalike_hint(text: &str) -> String {
    lookalike(text).map(|cause| format!("; it has {cause}")).unwrap_or_default()
}

/// The candidate that `typed` is most likely a misspelling of, if any is close.
pub fn nearest<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> Option<&'a str> {
    // No name is longer, and the comparison is quadratic.
    if typed.len() > 320 {
        return None;
    }
    let typed = typed.to_lowercase();
    let tolerance = (typed.len() / 3).clamp(1, 3);
    candidates
        .into_iter()
        .filter(|candidate| candidate.len().abs_diff(typed.len()) <= tolerance)
        .map(|candidate| (strsim::osa_distance(&typed, &candidate.to_lowercase()), candidate))
        .filter(|(distance, _)| *distance <= tolerance)
        .min()
        .map(|(_, candidate)| candidate)
}

/// The end of a message that names a [`lookalike`] or offers [`nearest`], or nothing.
pub fn did_you_mean<'a>(typed: &str, candidates: impl IntoIterator<Item = &'a str>) -> String {
    let offer = nearest(typed, candidates).map(|name| format!("; did you mean {name:?}?"));
    lookalike_hint(typed) + &offer.unwrap_or_default()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn suggests_only_close_names() {
        assert_eq!(nearest("Medinum", ["Small", "Medium"]), Some("Medium"));
        assert_eq!(nearest("nodeselector", ["nodeSelector"]), Some("nodeSelector"));
        assert_eq!(nearest("Huge", ["Small", "Medium"]), None);
    }

    #[test]
    fn escapes_what_would_drive_a_terminal() {
        assert_eq!(printable("a\u{1b}[2J\né"), "a\\u{1b}[2J\\né");
    }
}
