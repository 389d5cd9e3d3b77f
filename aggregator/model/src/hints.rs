//! Points out keys and values that nothing has, which are most often typing slips.

use std::collections::{BTreeMap, BTreeSet};

use crate::text::{did_you_mean, quoted};
use crate::{Requirement, Selector, Test};

pub const MOST_HINTS: usize = 8;
/// Looking for a near spelling among more would cost more than the query.
pub const MOST_SPELLINGS: usize = 2_000;

/// The labels of some objects.
pub trait KnownLabels {
    /// What the objects are, such as `node`.
    fn noun(&self) -> &str;

    /// Whether any has this key, with this value if one is given.
    fn has(&self, key: &str, value: Option<&str>) -> bool;

    fn keys(&self) -> impl Iterator<Item = &str>;

    fn values(&self, key: &str) -> impl Iterator<Item = &str>;

    /// The key of some label with just this value, if that is quick to find.
    fn key_with_value(&self, value: &str) -> Option<&str> {
        self.keys().take(MOST_SPELLINGS).filter(|key| self.has(key, Some(value))).min()
    }

    fn key_hint(&self, key: &str) -> Option<String> {
        (!self.has(key, None)).then(|| {
            let mut guess = guess(key, self.keys().take(MOST_SPELLINGS).collect());
            if let Some(other) = guess.is_empty().then(|| self.key_with_value(key)).flatten() {
                guess = format!("; did you mean \"{other}={key}\"?");
            }
            format!("no {} has a label {}{guess}", self.noun(), quoted(key))
        })
    }

    fn value_hint(&self, key: &str, value: &str) -> Option<String> {
        (self.has(key, None) && !self.has(key, Some(value))).then(|| {
            let (noun, mut known) =
                (self.noun(), Vec::from_iter(self.values(key).take(MOST_SPELLINGS)));
            let mut guess = did_you_mean(value, known.iter().copied());
            if guess.is_empty() && known.len() <= 8 {
                known.sort_unstable();
                guess = format!(
                    "; {noun}s have {}",
                    Vec::from_iter(known.into_iter().map(quoted)).join(", ")
                );
            }
            format!("no {noun} has the label {key}={value}{guess}")
        })
    }

    fn hints(&self, selector: &Selector) -> Vec<String> {
        let of_requirement = |Requirement { key, test }: &Requirement| {
            let values = match test {
                Test::In(values) | Test::NotIn(values) => values.as_slice(),
                _ => &[],
            };
            let of_values = values.iter().filter_map(|value| self.value_hint(key, value));
            Vec::from_iter(self.key_hint(key).into_iter().chain(of_values).take(MOST_HINTS))
        };
        selector.0.iter().flat_map(of_requirement).take(MOST_HINTS).collect()
    }
}

/// Offers a key that differs only in its prefix, or else one that is spelled nearly alike.
pub fn guess(typed: &str, keys: Vec<&str>) -> String {
    let same_name = |key: &&&str| key.rsplit('/').next() == typed.rsplit('/').next();
    match keys.iter().filter(same_name).min() {
        Some(key) => format!("; did you mean {key:?}?"),
        None => did_you_mean(typed, keys),
    }
}

/// For objects that have no index.
pub struct GatheredLabels {
    noun: &'static str,
    values: BTreeMap<String, BTreeSet<String>>,
}

impl GatheredLabels {
    pub fn new(noun: &'static str, labels: impl IntoIterator<Item = (String, String)>) -> Self {
        let mut values = BTreeMap::<_, BTreeSet<_>>::new();
        labels
            .into_iter()
            .for_each(|(key, value)| _ = values.entry(key).or_default().insert(value));
        Self { noun, values }
    }
}

impl KnownLabels for GatheredLabels {
    fn noun(&self) -> &str {
        self.noun
    }

    fn has(&self, key: &str, value: Option<&str>) -> bool {
        self.values.get(key).is_some_and(|values| value.is_none_or(|value| values.contains(value)))
    }

    fn keys(&self) -> impl Iterator<Item = &str> {
        self.values.keys().map(String::as_str)
    }

    fn values(&self, key: &str) -> impl Iterator<Item = &str> {
        self.values.get(key).into_iter().flatten().map(String::as_str)
    }
}
