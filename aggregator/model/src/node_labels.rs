//! A node's labels: a set that like machines share, and the few that are its own.

use std::collections::BTreeMap;
use std::sync::{Arc, LazyLock};

use crate::diff::diff_sorted;
use crate::interned::{Interned, Pool};
use crate::{Change, LabelKey, LabelValue, Source, Sourced};

pub const HOSTNAME_LABEL: &str = "kubernetes.io/hostname";

pub type Label = (LabelKey, Sourced<LabelValue>);
pub type LabelChange = Change<LabelKey, Sourced<LabelValue>>;
/// In the order of their keys. Equal sets are one allocation.
pub type SharedLabels = Interned<Box<[Label]>>;

static POOL: LazyLock<Pool<Box<[Label]>>> = LazyLock::new(Pool::default);

/// No key is in both parts.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct NodeLabels {
    shared: Arc<SharedLabels>,
    own: Box<[Label]>,
}

fn is_own(key: &str, label: &Sourced<LabelValue>) -> bool {
    label.source == Source::Operator || key == HOSTNAME_LABEL
}

fn find<'a>(labels: &'a [Label], key: &str) -> Option<&'a Sourced<LabelValue>> {
    labels.binary_search_by(|(own, _)| own.as_str().cmp(key)).ok().map(|place| &labels[place].1)
}

fn pairs(labels: &[Label]) -> impl Iterator<Item = (&LabelKey, &Sourced<LabelValue>)> {
    labels.iter().map(|(key, label)| (key, label))
}

impl NodeLabels {
    /// `own` holds only the host name and operators' labels, and overrides `shared`.
    pub fn from_parts(shared: Arc<SharedLabels>, mut own: Vec<Label>) -> Self {
        if own.iter().any(|(key, label)| !is_own(key, label) || find(&shared, key).is_some()) {
            return shared.iter().cloned().chain(own).collect();
        }
        own.sort_by(|a, b| a.0.cmp(&b.0));
        Self { shared, own: own.into() }
    }

    pub fn shared(&self) -> &Arc<SharedLabels> {
        &self.shared
    }

    /// The host name and operators' labels, in the order of their keys.
    pub fn own(&self) -> &[Label] {
        &self.own
    }

    pub fn get(&self, key: &str) -> Option<&Sourced<LabelValue>> {
        find(&self.shared, key).or_else(|| find(&self.own, key))
    }

    pub fn len(&self) -> usize {
        self.shared.len() + self.own.len()
    }

    pub fn is_empty(&self) -> bool {
        self.len() == 0
    }

    /// In the order of their keys.
    pub fn iter(&self) -> impl Iterator<Item = (&LabelKey, &Sourced<LabelValue>)> {
        let (mut shared, mut own) = (pairs(&self.shared).peekable(), pairs(&self.own).peekable());
        std::iter::from_fn(move || {
            let is_next = |own: &(&LabelKey, _)| shared.peek().is_none_or(|it| own.0 < it.0);
            own.next_if(is_next).or_else(|| shared.next())
        })
    }

    /// The changes that turn these into `new`, by key.
    pub fn changes_to(&self, new: &Self) -> Vec<LabelChange> {
        if Arc::ptr_eq(&self.shared, &new.shared) {
            return self.own_changes_to(new);
        }
        diff_sorted(self.iter(), new.iter())
    }

    pub fn own_changes_to(&self, new: &Self) -> Vec<LabelChange> {
        diff_sorted(pairs(&self.own), pairs(&new.own))
    }

    /// With each of `edits` set or, if it has no label, removed.
    pub fn edited(
        &self,
        edits: impl IntoIterator<Item = (LabelKey, Option<Sourced<LabelValue>>)>,
    ) -> Self {
        let edits: Vec<_> = edits.into_iter().collect();
        if edits.is_empty() {
            return self.clone();
        }
        let spares_shared = edits.iter().all(|(key, label)| {
            label.as_ref().is_none_or(|label| is_own(key, label))
                && find(&self.shared, key).is_none()
        });
        let touched = if spares_shared { &[][..] } else { &self.shared };
        let mut labels: BTreeMap<_, _> = touched.iter().chain(&self.own).cloned().collect();
        for (key, label) in edits {
            match label {
                Some(label) => labels.insert(key, label),
                None => labels.remove(&key),
            };
        }
        match spares_shared {
            true => Self { shared: self.shared.clone(), own: labels.into_iter().collect() },
            false => labels.into(),
        }
    }
}

impl Default for NodeLabels {
    fn default() -> Self {
        static NONE: LazyLock<NodeLabels> = LazyLock::new(|| BTreeMap::new().into());
        NONE.clone()
    }
}

impl From<BTreeMap<LabelKey, Sourced<LabelValue>>> for NodeLabels {
    fn from(labels: BTreeMap<LabelKey, Sourced<LabelValue>>) -> Self {
        let mut shared = Vec::from_iter(labels);
        let own = shared.extract_if(.., |(key, label)| is_own(key, label)).collect();
        Self { shared: POOL.intern(shared.into()), own }
    }
}

/// The last label of a key wins.
impl FromIterator<Label> for NodeLabels {
    fn from_iter<I: IntoIterator<Item = Label>>(labels: I) -> Self {
        BTreeMap::from_iter(labels).into()
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;
    use crate::diff_maps;

    fn labels() -> impl Strategy<Value = BTreeMap<LabelKey, Sourced<LabelValue>>> {
        let key = prop::sample::select(vec!["a", "b", HOSTNAME_LABEL, "y", "z"]);
        let source = prop::sample::select(vec![Source::BuiltIn, Source::Operator]);
        let label = ("[xy]", source)
            .prop_map(|(value, source)| Sourced { value: value.parse().unwrap(), source });
        prop::collection::btree_map(key.prop_map(LabelKey::literal), label, 0..5)
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() })]

        #[test]
        fn the_two_parts_act_as_one_map(old in labels(), new in labels()) {
            let (before, after) = (NodeLabels::from(old.clone()), NodeLabels::from(new.clone()));
            prop_assert!(before.iter().eq(&old));
            prop_assert!(new.keys().all(|key| before.get(key) == old.get(key)));
            let changes = diff_maps(&old, &new);
            prop_assert_eq!(&before.changes_to(&after), &changes);

            let edited = before.edited(changes.iter().map(|it| (it.key.clone(), it.new.clone())));
            prop_assert_eq!(&edited, &after);
            prop_assert!(Arc::ptr_eq(edited.shared(), after.shared()));
        }
    }
}
