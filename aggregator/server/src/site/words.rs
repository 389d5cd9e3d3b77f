//! Numbers, times and text, for people.

use std::time::SystemTime;

use maud::{Markup, html};
use muster_fleet::error::Error;
use muster_model::text::{printable, quoted};
use muster_proto::Timestamp;

use super::address::Address;

const LONGEST_TEXT: usize = 600;

/// A node's or a visitor's text: harmless, and not endless.
pub fn text(text: &str) -> Markup {
    let text = printable(text);
    let shown = &text[..text.floor_char_boundary(LONGEST_TEXT)];
    html! { (shown) @if shown.len() < text.len() { "…" } }
}

/// The same for a sentence, in which backticks mark commands.
pub fn prose(sentence: &str) -> Markup {
    let pieces: Vec<_> = sentence.split('`').collect();
    if pieces.len().is_multiple_of(2) || sentence.len() > LONGEST_TEXT {
        return text(sentence);
    }
    html! { @for (place, piece) in pieces.iter().enumerate() { @if place % 2 == 1 { code { (text(piece)) } } @else { (text(piece)) } } }
}

/// A field that holds a time as the command line reads it.
pub fn read_time(
    address: &Address,
    field: &str,
    parse: fn(&str) -> Result<Timestamp, &'static str>,
) -> Result<Option<Timestamp>, Error> {
    let typed = address.get(field);
    let time = address.has(field).then(|| parse(typed)).transpose();
    time.map_err(|why| {
        Error::invalid(field, format!("cannot use the time {}: {why}", quoted(typed)))
    })
}

/// `12,345`.
pub fn number(number: impl ToString) -> String {
    let mut digits = number.to_string();
    for position in (1..digits.len()).rev().skip(2).step_by(3) {
        digits.insert(position, ',');
    }
    digits
}

/// `1 node`, `1,200 nodes`.
pub fn count(count: usize, noun: &str) -> String {
    format!("{} {noun}{}", number(count), muster_units::plural_ending(count))
}

/// Puts `r2` before `r10`, and what has no name last.
pub fn natural_order(name: &str) -> (bool, &str, u64, &str) {
    let stem = name.trim_end_matches(|c: char| c.is_ascii_digit());
    (name.is_empty(), stem, name[stem.len()..].parse().unwrap_or(0), name)
}

/// `3 hours ago`, with the moment on hover.
pub fn ago(time: Timestamp) -> Markup {
    let seconds = SystemTime::from(time).elapsed().unwrap_or_default().as_secs() as usize;
    let units = [(86_400, "day"), (3600, "hour"), (60, "minute")];
    let (length, unit) = units.into_iter().find(|it| seconds >= 2 * it.0).unwrap_or((1, "second"));
    html! { time datetime=(to_second(time)) title=(moment(time)) { (count(seconds / length, unit)) " ago" } }
}

/// `2026-03-01 09:30:00 UTC`.
pub fn moment(time: Timestamp) -> String {
    to_second(time).to_string().replace('T', " ").replace('Z', " UTC")
}

fn to_second(time: Timestamp) -> Timestamp {
    Timestamp { nanos: 0, ..time }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn groups_digits_in_threes() {
        assert_eq!([0, 999, 1000, 1_234_567].map(number), ["0", "999", "1,000", "1,234,567"]);
    }
}
