//! A hash map in small shards. It grows by splitting one shard at a time (linear hashing).

use std::borrow::Borrow;
use std::hash::{BuildHasher, Hash};

use rustc_hash::{FxBuildHasher, FxHashMap};

use super::{Pieces, Shared};

/// A shard is added for each so many entries.
const SHARD: usize = 64;
/// But not for this many, so that a table of label keys or of one app's pods stays flat.
const UNSHARDED: usize = 256;

#[derive(Clone, Debug)]
pub(crate) struct Table<K, V> {
    /// Apart from the rest, since most tables are tiny.
    first: Option<Shared<FxHashMap<K, V>>>,
    rest: Pieces<FxHashMap<K, V>>,
    len: usize,
}

impl<K, V> Default for Table<K, V> {
    fn default() -> Self {
        Self { first: None, rest: Pieces::default(), len: 0 }
    }
}

fn shard_of(key: &(impl Hash + ?Sized), shards: usize) -> usize {
    if shards == 1 {
        return 0;
    }
    // Mixed again, or the keys of one shard would share the bits that place them within it.
    let hash = (FxBuildHasher.hash_one(key).wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 32) as usize;
    let mask = shards.next_power_of_two() - 1;
    if hash & mask < shards { hash & mask } else { hash & (mask >> 1) }
}

impl<K: Clone + Eq + Hash, V: Clone> Table<K, V> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    pub fn get<Q: Eq + Hash + ?Sized>(&self, key: &Q) -> Option<&V>
    where
        K: Borrow<Q>,
    {
        match shard_of(key, self.shard_count()) {
            0 => self.first.as_ref()?.get(key),
            shard => self.rest[shard - 1].get(key),
        }
    }

    pub fn insert(&mut self, key: K, value: V) {
        self.make_room();
        let shard = self.shard_mut(shard_of(&key, self.shard_count()));
        self.len += usize::from(shard.insert(key, value).is_none());
    }

    pub fn remove(&mut self, key: &K) {
        let shard = self.shard_mut(shard_of(key, self.shard_count()));
        self.len -= usize::from(shard.remove(key).is_some());
        if self.is_empty() {
            *self = Self::default();
        }
    }

    /// Changes the value of `key`, or a default one, and keeps it if `change` returns true.
    pub fn update(&mut self, key: &K, change: impl FnOnce(&mut V) -> bool)
    where
        V: Default,
    {
        match self.shard_mut(shard_of(key, self.shard_count())).get_mut(key) {
            Some(value) => {
                if !change(value) {
                    self.remove(key);
                }
            }
            None => {
                let mut value = V::default();
                if change(&mut value) {
                    self.insert(key.clone(), value);
                }
            }
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = (&K, &V)> + Clone {
        self.first.as_deref().into_iter().chain(self.rest.iter()).flatten()
    }

    pub fn keys(&self) -> impl Iterator<Item = &K> + Clone {
        self.iter().map(|(key, _)| key)
    }

    pub fn values(&self) -> impl Iterator<Item = &V> {
        self.iter().map(|(_, value)| value)
    }

    fn shard_count(&self) -> usize {
        1 + self.rest.len()
    }

    fn shard_mut(&mut self, shard: usize) -> &mut FxHashMap<K, V> {
        match shard {
            0 => Shared::make_mut(self.first.get_or_insert_default()),
            _ => &mut self.rest[shard - 1],
        }
    }

    fn make_room(&mut self) {
        let new = self.shard_count();
        if self.len >= UNSHARDED + new * SHARD {
            let old = self.shard_mut(new - (1 << new.ilog2()));
            let moved = old.extract_if(|key, _| shard_of(key, new + 1) == new).collect();
            old.shrink_to_fit();
            self.rest.push(moved);
        }
    }
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use super::*;

    #[test]
    fn every_clone_keeps_what_it_held_while_the_table_grows_and_shrinks() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut table, mut plain, mut clones) = (Table::default(), BTreeMap::new(), Vec::new());
        for step in 0..30_000 {
            let key = random.u32(..10_000);
            if random.u32(..30_000) < step {
                table.remove(&key);
                plain.remove(&key);
            } else {
                table.insert(key, step);
                plain.insert(key, step);
            }
            if step % 3_000 == 0 {
                clones.push((table.clone(), plain.clone()));
            }
        }
        for (table, plain) in clones {
            assert_eq!((table.len(), table.iter().count()), (plain.len(), plain.len()));
            assert!((0..10_000).all(|key| table.get(&key) == plain.get(&key)));
        }
    }
}
