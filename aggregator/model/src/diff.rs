//! The difference between two maps.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

/// One key that was added, changed or removed.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Change<K, V> {
    pub key: K,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub old: Option<V>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub new: Option<V>,
}

/// The changes that turn `old` into `new`, by key.
pub fn diff_maps<K, V>(old: &BTreeMap<K, V>, new: &BTreeMap<K, V>) -> Vec<Change<K, V>>
where
    K: Ord + Clone,
    V: PartialEq + Clone,
{
    diff_sorted(old.iter(), new.iter())
}

/// The same, for entries in the order of their keys.
pub(crate) fn diff_sorted<'a, K: Ord + Clone + 'a, V: PartialEq + Clone + 'a>(
    old: impl Iterator<Item = (&'a K, &'a V)>,
    new: impl Iterator<Item = (&'a K, &'a V)>,
) -> Vec<Change<K, V>> {
    let (mut old, mut new) = (old.peekable(), new.peekable());
    let mut changes = Vec::new();
    loop {
        let key = match (old.peek(), new.peek()) {
            (Some(before), Some(after)) if before == after => {
                (_, _) = (old.next(), new.next());
                continue;
            }
            (Some((before, _)), Some((after, _))) => *before.min(after),
            (Some((key, _)), None) | (None, Some((key, _))) => *key,
            (None, None) => return changes,
        };
        let before = old.next_if(|(other, _)| *other == key).map(|(_, value)| value.clone());
        let after = new.next_if(|(other, _)| *other == key).map(|(_, value)| value.clone());
        changes.push(Change { key: key.clone(), old: before, new: after });
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn lists_removals_changes_and_additions_in_key_order() {
        let old = BTreeMap::from([("a", 1), ("b", 2), ("d", 4)]);
        let new = BTreeMap::from([("b", 3), ("c", 5), ("d", 4)]);
        let changes: Vec<_> = diff_maps(&old, &new).iter().map(|c| (c.key, c.old, c.new)).collect();
        assert_eq!(changes, [("a", Some(1), None), ("b", Some(2), Some(3)), ("c", None, Some(5))]);
    }
}
