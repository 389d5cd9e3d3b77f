//! The column `labels`, which is most of what is written and read of a node.
//!
//! Keys and values have no character that JSON escapes. When they are read, equal text is made to
//! share one allocation.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::str::FromStr;

use muster_model::{Invalid, LabelKey, LabelValue, Source, Sourced};
use rustc_hash::FxHashMap;

use super::{Result, StoreError, json};

/// A pool starts afresh at this size, so text that is no longer used cannot pile up.
const LARGEST_POOL: usize = 50_000;

struct Pool<T>(FxHashMap<Box<str>, T>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(FxHashMap::default())
    }
}

impl<T: Clone + FromStr<Err = Invalid>> Pool<T> {
    fn parse(&mut self, text: &str) -> Result<T> {
        if let Some(known) = self.0.get(text) {
            return Ok(known.clone());
        }
        if self.0.len() >= LARGEST_POOL {
            self.0.clear();
        }
        let item: T = text.parse().map_err(|why| StoreError::unreadable("label", why))?;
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

thread_local! {
    static POOLS: RefCell<Pools> = RefCell::default();
}

pub fn encode(labels: &BTreeMap<LabelKey, Sourced<LabelValue>>) -> String {
    let mut labels: Vec<_> = labels.iter().map(|(key, label)| (&**key, &*label.value)).collect();
    // In jsonb's own order, which spares Postgres a sort.
    labels.sort_by_key(|(key, _)| key.len());
    let mut json = String::with_capacity(labels.iter().map(|(k, v)| k.len() + v.len() + 7).sum());
    json.push('{');
    for (index, (key, value)) in labels.into_iter().enumerate() {
        json.extend([if index == 0 { "\"" } else { ",\"" }, key, "\":\"", value, "\""]);
    }
    json + "}"
}

/// Joins the columns `labels` and `label_sources`.
pub fn read(
    what: &str,
    labels: &str,
    sources: &str,
) -> Result<BTreeMap<LabelKey, Sourced<LabelValue>>> {
    let mut quoted = labels.split('"').skip(1).step_by(2);
    let labels = std::iter::from_fn(|| quoted.next().zip(quoted.next()));
    let sources: FxHashMap<&str, String> = json::decode(what, sources)?;
    POOLS.with_borrow_mut(|pools| {
        let label = |(key, value)| {
            let source =
                sources.get(key).map_or(Ok(Source::BuiltIn), |s| pools.sources.parse(s))?;
            Ok((pools.keys.parse(key)?, Sourced { value: pools.values.parse(value)?, source }))
        };
        labels.map(label).collect()
    })
}

pub fn share(
    key: &LabelKey,
    Sourced { value, source }: &Sourced<LabelValue>,
) -> Result<(LabelKey, Sourced<LabelValue>)> {
    POOLS.with_borrow_mut(|pools| {
        let source = pools.sources.parse(&source.to_string())?;
        Ok((pools.keys.parse(key)?, Sourced { value: pools.values.parse(value)?, source }))
    })
}
