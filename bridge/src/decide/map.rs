//! Texts by key, in little memory. Most of what a node has, thousands of others have too.

use std::collections::{BTreeMap, HashSet};
use std::iter::Zip;
use std::slice;
use std::sync::Arc;

use muster_model::ArcStr;
use serde::{Deserialize, Serialize};

/// It is built whole. Like nodes share its list of keys, so an entry costs one pointer.
#[derive(Clone, Debug, Default, PartialEq, Deserialize, Serialize)]
#[serde(from = "BTreeMap<ArcStr, ArcStr>", into = "BTreeMap<ArcStr, ArcStr>")]
pub struct Map {
    /// Sorted.
    keys: Arc<[ArcStr]>,
    values: Box<[ArcStr]>,
}

impl Map {
    pub fn get(&self, key: &str) -> Option<&ArcStr> {
        self.values.get(self.keys.binary_search_by(|it| it.as_str().cmp(key)).ok()?)
    }

    pub fn contains_key(&self, key: &str) -> bool {
        self.get(key).is_some()
    }

    pub fn is_empty(&self) -> bool {
        self.keys.is_empty()
    }

    pub fn keys(&self) -> slice::Iter<'_, ArcStr> {
        self.keys.iter()
    }

    pub fn iter(&self) -> Zip<slice::Iter<'_, ArcStr>, slice::Iter<'_, ArcStr>> {
        self.keys().zip(&self.values)
    }
}

impl From<BTreeMap<ArcStr, ArcStr>> for Map {
    fn from(map: BTreeMap<ArcStr, ArcStr>) -> Self {
        let (keys, values): (Vec<_>, Vec<_>) = map.into_iter().unzip();
        Self {
            keys: if keys.is_empty() { Arc::default() } else { keys.into() },
            values: values.into(),
        }
    }
}

impl From<Map> for BTreeMap<ArcStr, ArcStr> {
    fn from(map: Map) -> Self {
        map.keys().cloned().zip(map.values.iter().cloned()).collect()
    }
}

impl FromIterator<(ArcStr, ArcStr)> for Map {
    fn from_iter<I: IntoIterator<Item = (ArcStr, ArcStr)>>(entries: I) -> Self {
        BTreeMap::from_iter(entries).into()
    }
}

/// Keeps one copy of each text, and of each list of keys.
#[derive(Default)]
pub struct Pool {
    texts: HashSet<ArcStr>,
    key_lists: HashSet<Arc<[ArcStr]>>,
}

impl Pool {
    pub fn share(&mut self, map: &mut Map) {
        if map.is_empty() {
            return;
        }
        map.values.iter_mut().for_each(|value| *value = self.copy_of(value));
        map.keys = self.key_lists.get(&map.keys).cloned().unwrap_or_else(|| {
            let keys: Arc<[_]> = map.keys().map(|key| self.copy_of(key)).collect();
            self.key_lists.insert(keys.clone());
            keys
        });
    }

    pub fn drop_unused(&mut self) {
        self.key_lists.retain(|keys| Arc::strong_count(keys) > 1);
        self.texts.retain(|text| ArcStr::strong_count(text) != Some(1));
    }

    fn copy_of(&mut self, text: &ArcStr) -> ArcStr {
        self.texts.get(text).cloned().unwrap_or_else(|| {
            self.texts.insert(text.clone());
            text.clone()
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn like_maps_share_their_keys_until_the_last_has_gone() {
        let map =
            |value: &str| Map::from_iter([("b".into(), value.into()), ("a".into(), "1".into())]);
        let (mut pool, mut maps) = (Pool::default(), [map("x"), map("y")]);
        maps.iter_mut().for_each(|map| pool.share(map));
        pool.drop_unused();
        assert!(Arc::ptr_eq(&maps[0].keys, &maps[1].keys) && maps == [map("x"), map("y")]);
        assert_eq!(
            ["a", "b", "c"].map(|key| maps[1].get(key).cloned()),
            [Some("1".into()), Some("y".into()), None]
        );
        drop(maps);
        pool.drop_unused();
        assert!(pool.key_lists.is_empty() && pool.texts.is_empty());
    }
}
