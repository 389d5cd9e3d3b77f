//! Labels as JSON: their values, and apart from those the sources of the few that are not built in.
//!
//! When they are read, equal text is made to share one allocation.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::str::FromStr;

use muster_model::{
    HOSTNAME_LABEL, Invalid, Label as Entry, LabelKey, LabelValue, Source, Sourced,
};
use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize, Serializer};

use super::{Result, StoreError, json};

type Label = Sourced<LabelValue>;

/// A pool starts afresh at this size, so text that is no longer used cannot pile up.
const LARGEST_POOL: usize = 50_000;

struct Pool<T>(FxHashMap<Box<str>, T>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Clone + FromStr<Err = Invalid>> Pool<T> {
    fn parse(&mut self, text: &str) -> std::result::Result<T, Invalid> {
        if let Some(known) = self.0.get(text) {
            return Ok(known.clone());
        }
        if self.0.len() >= LARGEST_POOL {
            self.0.clear();
        }
        let item: T = text.parse()?;
        self.0.insert(text.into(), item.clone());
        Ok(item)
    }
}

#[derive(Default)]
struct Pools {
    keys: Pool<LabelKey>,
    values: Pool<LabelValue>,
    sources: Pool<Source>,
}

impl Pools {
    fn label(
        &mut self,
        (key, value): (&str, &str),
        source: Option<&str>,
    ) -> std::result::Result<(LabelKey, Label), Invalid> {
        let source = source.map_or(Ok(Source::BuiltIn), |source| self.sources.parse(source))?;
        let value =
            if key == HOSTNAME_LABEL { value.parse()? } else { self.values.parse(value)? };
        Ok((self.keys.parse(key)?, Sourced { value, source }))
    }
}

thread_local! {
    static POOLS: RefCell<Pools> = RefCell::default();
}

/// A JSON object whose members keep their order.
struct Members<K, V>(Vec<(K, V)>);

impl<K: Serialize, V: Serialize> Serialize for Members<K, V> {
    fn serialize<S: Serializer>(&self, serializer: S) -> std::result::Result<S::Ok, S::Error> {
        serializer.collect_map(self.0.iter().map(|(key, value)| (key, value)))
    }
}

pub fn values(labels: &[Entry]) -> impl Serialize {
    let mut values: Vec<_> = labels.iter().map(|(key, label)| (key, &label.value)).collect();
    // In jsonb's own order, which spares Postgres a sort.
    values.sort_by_key(|(key, _)| key.len());
    Members(values)
}

pub fn sources(labels: &[Entry]) -> impl Serialize {
    let sources = labels.iter().map(|(key, label)| (key, &label.source));
    Members(sources.filter(|(_, source)| **source != Source::BuiltIn).collect())
}

/// The body of a label set's piece, and the two columns of a node's own labels.
#[derive(Serialize, Deserialize)]
pub struct Halves<V, S> {
    pub labels: V,
    pub sources: S,
}

pub type Texts<'a> = Halves<BTreeMap<&'a str, &'a str>, FxHashMap<&'a str, String>>;

pub fn join(what: &str, Halves { labels, sources }: Texts) -> Result<Vec<Entry>> {
    POOLS.with_borrow_mut(|pools| {
        let label = |pair: (&str, &str)| pools.label(pair, sources.get(pair.0).map(String::as_str));
        let labels = labels.into_iter().map(label).collect::<std::result::Result<_, _>>();
        labels.map_err(|why| StoreError::unreadable(what, why))
    })
}

pub fn read(what: &str, values: &str, sources: &str) -> Result<Vec<Entry>> {
    join(
        what,
        Halves { labels: json::decode(what, values)?, sources: json::decode(what, sources)? },
    )
}
