//! Numbers and times, for people.

use std::time::SystemTime;

use maud::{Markup, html};
use muster_proto::Timestamp;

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
