//! What a comparison reads values as.

use muster_model::Quantity;
use muster_model::text::quoted;
use muster_template::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Integer,
    Version,
    Quantity,
    Firmware,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Magnitude {
    Integer(i64),
    Version([u64; 3]),
    Quantity(Quantity),
    Firmware(Vec<Piece>),
}

impl Scale {
    pub fn read(self, text: &str) -> Result<Magnitude, Failure> {
        let (magnitude, what) = match self {
            Self::Integer => (text.parse().ok().map(Magnitude::Integer), "an integer"),
            Self::Version => (version(text).map(Magnitude::Version), "a version"),
            Self::Quantity => (text.parse().ok().map(Magnitude::Quantity), "a quantity like 40Gi"),
            Self::Firmware => (firmware(text).map(Magnitude::Firmware), "a firmware version"),
        };
        magnitude.ok_or_else(|| format!("{} is not {what}", quoted(text)))
    }
}

/// One to three numbers, and a suffix that is ignored. Unlike NFD's, the suffix may hold `_`, as in
/// `5.14.0-427.el9.x86_64`, and may start with it, as `kernel.version` spells `6.6.31+rpt`.
fn version(text: &str) -> Option<[u64; 3]> {
    let text = text.strip_prefix('v').unwrap_or(text);
    let (numbers, suffix) = text.split_at(text.find(['-', '+', '_']).unwrap_or(text.len()));
    let mut parts = numbers.split('.');
    let mut version = [0; 3];
    for (slot, part) in version.iter_mut().zip(&mut parts) {
        *slot = part.parse().ok()?;
    }
    let is_suffix = suffix.len() != 1
        && suffix.chars().all(|c| c.is_ascii_alphanumeric() || "-+_.".contains(c))
        && (!suffix.starts_with('_') || numbers.split('.').count() == 3);
    (parts.next().is_none() && is_suffix).then_some(version)
}

/// A run of letters, or of digits with its length first, so that 10 comes after 9.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct Piece(usize, String);

/// As `type: firmware` compares them.
pub fn is_older_firmware(one: &str, other: &str) -> bool {
    firmware(one) < firmware(other)
}

/// Makers share no format. Two common ones count in letters too: pairs of hex digits, as in
/// `96.00.74.00.0D`, and one word, as in `GDC5A02Q`. In the others, each number counts in turn.
fn firmware(text: &str) -> Option<Vec<Piece>> {
    // What follows in brackets is a board's id or a date.
    let text = text.split('(').next()?.trim().to_ascii_lowercase();
    let text =
        text.strip_prefix('v').filter(|rest| rest.starts_with(char::is_numeric)).unwrap_or(&text);
    let words: Vec<_> =
        text.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
    let number = |digits: &str| {
        let digits = digits.trim_start_matches('0');
        Piece(1 + digits.len(), digits.into())
    };
    let is_hex_pair =
        |word: &&str| word.len() == 2 && word.bytes().all(|byte| byte.is_ascii_hexdigit());
    if words.len() == 1 || words.len() >= 4 && words.iter().all(is_hex_pair) {
        return Some(words.into_iter().map(number).collect());
    }
    let runs = words
        .iter()
        .flat_map(|word| word.as_bytes().chunk_by(|a, b| a.is_ascii_digit() == b.is_ascii_digit()));
    let pieces = runs.map(|run| match String::from_utf8_lossy(run) {
        digits if run[0].is_ascii_digit() => number(&digits),
        letters => Piece(0, letters.into()),
    });
    Some(pieces.collect()).filter(|_| !words.is_empty())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn firmware_is_ordered_as_its_makers_count() {
        for (older, newer) in [
            ("2.9", "2.14"),
            ("28.39.1002 (MT_0000000999)", "28.40.1000 (MT_0000000001)"),
            ("96.00.74.00.09", "96.00.74.00.0D"),
            ("96.00.9F.00.01", "96.00.A0.00.01"),
            ("GDC5902Q", "GDC5A02Q"),
            ("U46 v1.9 (12/01/2024)", "U46 v1.10 (01/01/2025)"),
            ("v1.2", "1.3"),
            ("1.4", "1.4a"),
        ] {
            assert!(is_older_firmware(older, newer) && !is_older_firmware(newer, older), "{older}");
        }
    }
}
