//! Makes equal label text share one allocation, since most of a fleet's labels are alike.

use std::cell::RefCell;
use std::collections::HashSet;
use std::hash::Hash;

use muster_model::{Derived, LabelKey, LabelValue, Source, Sourced};

/// A pool starts afresh at this size, so text that is no longer used cannot pile up.
const LARGEST_POOL: usize = 50_000;

#[derive(Default)]
struct Pools {
    keys: HashSet<LabelKey>,
    values: HashSet<LabelValue>,
    sources: HashSet<Source>,
}

thread_local! {
    // Only the writer's thread makes nodes.
    static POOLS: RefCell<Pools> = RefCell::default();
}

pub fn share_text(derived: &mut Derived) {
    POOLS.with_borrow_mut(|pools| {
        let share_label = |(key, Sourced { value, source })| {
            let value = shared(&mut pools.values, value);
            let source = shared(&mut pools.sources, source);
            (shared(&mut pools.keys, key), Sourced { value, source })
        };
        derived.labels = std::mem::take(&mut derived.labels).into_iter().map(share_label).collect();
    });
}

fn shared<T: Clone + Eq + Hash>(pool: &mut HashSet<T>, item: T) -> T {
    if let Some(known) = pool.get(&item) {
        return known.clone();
    }
    if pool.len() >= LARGEST_POOL {
        pool.clear();
    }
    pool.insert(item.clone());
    item
}
