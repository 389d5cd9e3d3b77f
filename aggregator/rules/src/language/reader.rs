//! The state of reading one object.
//!
//! What Kubernetes would refuse is an error. What NFD would load, and fail on later, is a
//! [`Finding`]: the object still compiles, and fails at the same point as in NFD.

use std::fmt::Display;

use muster_model::text::lookalike;
use muster_model::yaml::{self, Field};
use muster_template::Pattern;

use crate::settings::LabelFilter;

const MOST_FINDINGS: usize = 100;
const MOST_PATTERN_BYTES: usize = 8 << 20;

/// Something wrong with an object that loads.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Finding {
    pub error: yaml::Error,
    /// True if it can never work, false if it is only suspect.
    pub fatal: bool,
}

pub(super) struct Reader<'a> {
    pub filter: &'a LabelFilter,
    pub findings: Vec<Finding>,
    /// Whether what is suspect counts as fatal.
    pub is_strict: bool,
    pattern_bytes: usize,
}

impl<'a> Reader<'a> {
    pub fn new(filter: &'a LabelFilter) -> Self {
        Self { filter, findings: Vec::new(), is_strict: false, pattern_bytes: 0 }
    }

    fn note(&mut self, at: &Field, message: impl Display, fatal: bool) {
        // Warnings must never crowd out the finding that refuses the object.
        if self.findings.iter().filter(|other| other.fatal == fatal).count() < MOST_FINDINGS {
            self.findings.push(Finding { error: at.error(message), fatal });
        }
    }

    pub fn never_works(&mut self, at: &Field, message: impl Display) {
        self.note(at, message, true);
    }

    pub fn suspect(&mut self, at: &Field, message: impl Display) {
        self.note(at, message, self.is_strict);
    }

    /// Text that is compared or run as it stands, where a pasted character would go unnoticed.
    pub fn exact_text<'f>(&mut self, at: &Field<'f>) -> yaml::Result<&'f str> {
        let text = at.text()?;
        if let Some(cause) = lookalike(text) {
            self.suspect(at, format_args!("has {cause}"));
        }
        Ok(text)
    }

    /// The entries of a map. Null ones count as absent, as in Kubernetes, but not silently.
    pub fn entries<'f>(&mut self, map: &Field<'f>) -> yaml::Result<Vec<(&'f str, Field<'f>)>> {
        let (nulls, entries): (Vec<_>, _) = map.entries()?.partition(|(_, value)| value.is_null());
        for (_, null) in nulls {
            self.suspect(&null, "has no value, so it is ignored; is the indentation lost?");
        }
        Ok(entries)
    }

    /// Compiles a pattern, within the limit on all of an object's patterns.
    pub fn pattern(&mut self, at: &Field, text: &str) -> yaml::Result<Result<Pattern, String>> {
        let pattern = Pattern::new(text);
        // A refused pattern may have cost as much as the largest.
        self.pattern_bytes += pattern.as_ref().map_or(64 << 10, Pattern::bytes);
        if self.pattern_bytes > MOST_PATTERN_BYTES {
            let limit = MOST_PATTERN_BYTES >> 20;
            return Err(
                at.error(format!("one object's patterns may compile to {limit} MiB in all"))
            );
        }
        Ok(pattern)
    }
}
