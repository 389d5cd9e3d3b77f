//! What a comparison reads values as.

use muster_model::Quantity;
use muster_model::text::quoted;
use muster_template::Failure;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Scale {
    Integer,
    Version,
    Quantity,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Magnitude {
    Integer(i64),
    Version([u64; 3]),
    Quantity(Quantity),
}

impl Scale {
    pub fn read(self, text: &str) -> Result<Magnitude, Failure> {
        let (magnitude, what) = match self {
            Self::Integer => (text.parse().ok().map(Magnitude::Integer), "an integer"),
            Self::Version => (version(text).map(Magnitude::Version), "a version"),
            Self::Quantity => (text.parse().ok().map(Magnitude::Quantity), "a quantity like 40Gi"),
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
