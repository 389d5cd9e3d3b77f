//! Remembers what one set of rules made of some sections, for the next machine that has them.

use std::fmt;
use std::sync::{Arc, Weak};

use muster_model::{Derived, Details, Interned, Name, NodeLabels, SharedLabels, Source, SweptMap};
use parking_lot::Mutex;

use super::sourced;
use crate::SectionFacts;
use crate::builtin::hostname_label;
use crate::facts::NodeView;

/// An entry takes about 200 bytes, since it keeps neither its sections nor its result alive.
const MOST_ENTRIES: usize = 40_000;

type Entry = (Weak<SharedLabels>, Weak<Interned<Details>>);

/// The sections' facts and, for a result that depends on who the machine is, its name.
type Key = (Box<[u64]>, Option<Name>);

#[derive(Default)]
pub(crate) struct Memo(Mutex<SweptMap<Key, Entry>>);

impl Memo {
    pub fn recall_or(
        &self,
        name: &Name,
        sections: &[&SectionFacts],
        run: impl FnOnce(&mut NodeView) -> Derived,
    ) -> Derived {
        let common = (SectionFacts::memo_keys(sections), None);
        let personal = || (SectionFacts::numbers(sections), Some(name.clone()));
        let recall =
            |key: &Key| self.0.lock().get(key).and_then(|it| it.0.upgrade().zip(it.1.upgrade()));
        let (hostname_key, hostname) = hostname_label(name);
        let own = vec![(hostname_key, sourced(hostname, &Source::BuiltIn))];
        if let Some((labels, details)) = recall(&common).or_else(|| recall(&personal())) {
            return Derived { labels: NodeLabels::from_parts(labels, own), details };
        }

        let mut node = NodeView::new(name, sections);
        let derived = run(&mut node);
        if derived.labels.own() == own {
            let key = if node.has_shown_identity() { personal() } else { common };
            let entry = (Arc::downgrade(derived.labels.shared()), Arc::downgrade(&derived.details));
            let mut memo = self.0.lock();
            let entries = memo.swept(|it| it.0.strong_count().min(it.1.strong_count()) > 0);
            if entries.len() >= MOST_ENTRIES {
                entries.clear();
            }
            entries.insert(key, entry);
        }
        derived
    }
}

impl fmt::Debug for Memo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Memo")
    }
}
