//! Bound pods as other pods see them: their labels, their affinity terms and their host ports.
//!
//! Pods that look alike share an entry, so a query matches each selector once for all replicas.

use std::hash::Hash;
use std::sync::Arc;

use muster_model::{LabelKey, LabelValue, Labels, Name, Requirement, Selector, Test};

use super::Slot;
use crate::Pod;
use crate::persistent::{Pool, Table};
use crate::pod::{HostPort, Identity, PeerTerm};

const NAMESPACE_NAME: &str = "kubernetes.io/metadata.name";

type LabelPair = (LabelKey, LabelValue);

/// Pods by slot, which may be that of a node that is gone. No count is zero.
#[derive(Clone, Debug, Default)]
pub(crate) struct Counts(Table<u32, i32>);

impl Counts {
    pub fn iter(&self) -> impl Iterator<Item = (Slot, i32)> {
        self.0.iter().map(|(slot, count)| (*slot as Slot, *count))
    }

    /// Appends each slot with its count times `weight`.
    pub fn weigh_into(&self, weight: u32, amounts: &mut Vec<(Slot, u64)>) {
        amounts.reserve(self.0.len());
        self.iter()
            .for_each(|(slot, count)| amounts.push((slot, u64::from(weight) * count as u64)));
    }

    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        self.iter().map(|(slot, _)| slot)
    }
}

/// Distinct items with where they are bound, found by tag.
#[derive(Clone, Debug)]
struct Tagged<Item, Tag> {
    ids: Table<Arc<Item>, u32>,
    entries: Pool<(Arc<Item>, Counts)>,
    by_tag: Table<Tag, Table<u32, ()>>,
}

impl<Item, Tag> Default for Tagged<Item, Tag> {
    fn default() -> Self {
        Self { ids: Table::default(), entries: Pool::default(), by_tag: Table::default() }
    }
}

impl<Item: Clone + Eq + Hash, Tag: Clone + Eq + Hash> Tagged<Item, Tag> {
    fn count(&mut self, item: &Item, tags: impl Fn() -> Vec<Tag>, slots: &[Slot], change: i32) {
        let id = self.ids.get(item).copied().unwrap_or_else(|| {
            let item = Arc::new(item.clone());
            let id = self.entries.insert((item.clone(), Counts::default()));
            self.ids.insert(item, id);
            for tag in tags() {
                self.by_tag.update(&tag, |ids| {
                    ids.insert(id, ());
                    true
                });
            }
            id
        });
        let Counts(counts) = &mut self.entries[id].1;
        for slot in slots {
            counts.update(&(*slot as u32), |count| {
                *count += change;
                *count > 0
            });
        }
        if counts.is_empty()
            && let Some((item, _)) = self.entries.remove(id)
        {
            self.ids.remove(&item);
            for tag in tags() {
                self.by_tag.update(&tag, |ids| {
                    ids.remove(&id);
                    !ids.is_empty()
                });
            }
        }
    }

    fn with_tag<'a>(
        &'a self,
        tag: &Tag,
    ) -> impl Iterator<Item = (&'a Item, &'a Counts)> + use<'a, Item, Tag> {
        let ids = self.by_tag.get(tag).into_iter().flat_map(Table::keys);
        ids.map(|id| (&*self.entries[*id].0, &self.entries[*id].1))
    }

    fn is_empty(&self) -> bool {
        self.ids.is_empty() && self.entries.is_empty() && self.by_tag.is_empty()
    }
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Peers {
    identities: Tagged<Identity, LabelPair>,
    /// Tagged with the labels of which a matching pod must have one, or else with `None`.
    terms: Tagged<PeerTerm, Option<LabelPair>>,
    ports: Tagged<HostPort, u16>,
    namespaces: Table<Name, Arc<Labels>>,
}

impl Peers {
    pub fn is_empty(&self) -> bool {
        self.identities.is_empty()
            && self.terms.is_empty()
            && self.ports.is_empty()
            && self.namespaces.is_empty()
    }

    pub fn set_namespace(&mut self, name: &Name, labels: Option<&Labels>) {
        match labels {
            Some(labels) => self.namespaces.insert(name.clone(), Arc::new(labels.clone())),
            None => self.namespaces.remove(name),
        }
    }

    pub fn label_of(&self, namespace: &str, key: &str) -> Option<&str> {
        Some(self.namespaces.get(namespace)?.get(key)?.as_str())
    }

    pub fn count(&mut self, pod: &Pod, slots: &[Slot], change: i32) {
        let labels = || pod.identity.labels.clone().into_iter().collect();
        self.identities.count(&pod.identity, labels, slots, change);
        for term in &pod.peer_terms {
            let tags = || match term.selector.iter().flat_map(alternatives).next() {
                Some(labels) => labels.into_iter().map(Some).collect(),
                None => vec![None],
            };
            self.terms.count(term, tags, slots, change);
        }
        for port in &pod.ports {
            self.ports.count(port, || vec![port.port], slots, change);
        }
    }

    /// The bound pods, of any namespace, whose labels `selector` matches.
    pub fn matching(&self, selector: Option<&Selector>) -> Vec<(&Identity, &Counts)> {
        let Some(known) = selector else { return Vec::new() };
        let all = &self.identities;
        let size = |label: &LabelPair| all.by_tag.get(label).map_or(0, Table::len);
        let matches = |(identity, _): &(&Identity, &Counts)| identity.matches(selector);
        match alternatives(known).min_by_key(|labels| labels.iter().map(size).sum::<usize>()) {
            Some(labels) => labels.iter().flat_map(|l| all.with_tag(l)).filter(matches).collect(),
            None => all.entries.iter().map(|(id, at)| (&**id, at)).filter(matches).collect(),
        }
    }

    /// Whether a term of the pod being placed matches `pod`.
    pub fn is_sought(&self, term: &PeerTerm, pod: &Identity) -> bool {
        // kube-scheduler also tries the namespace selector on no labels at all, so a negative one
        // selects every namespace.
        let selects_all = term.namespace_selector.as_ref().is_some_and(|s| s.matches(|_| None));
        (selects_all || self.covers_namespace(term, pod)) && pod.matches(term.selector.as_ref())
    }

    /// Where the pods are that a term of the pod being placed matches.
    pub fn sought(&self, term: &PeerTerm) -> impl Iterator<Item = (&Identity, &Counts)> {
        let pods = self.matching(term.selector.as_ref()).into_iter();
        pods.filter(|(pod, _)| self.is_sought(term, pod))
    }

    /// Whether a term of a bound pod matches `pod`.
    pub fn is_about(&self, term: &PeerTerm, pod: &Identity) -> bool {
        self.covers_namespace(term, pod) && pod.matches(term.selector.as_ref())
    }

    /// The bound pods' terms that match `pod`, and where those pods are.
    pub fn terms_about(&self, pod: &Identity) -> Vec<(&PeerTerm, &Counts)> {
        let labels = pod.labels.iter().map(|(key, value)| Some((key.clone(), value.clone())));
        let terms = labels.chain([None]).flat_map(|tag| self.terms.with_tag(&tag));
        terms.filter(|(term, _)| self.is_about(term, pod)).collect()
    }

    /// The ports in use that `port` cannot be opened beside.
    pub fn colliding(&self, port: &HostPort) -> impl Iterator<Item = (&HostPort, &Counts)> {
        self.ports.with_tag(&port.port).filter(|(held, _)| held.collides_with(port))
    }

    fn covers_namespace(&self, term: &PeerTerm, pod: &Identity) -> bool {
        let name = pod.namespace.as_str();
        let label = |key: &str| match key {
            NAMESPACE_NAME => Some(name),
            _ => self.label_of(name, key),
        };
        let selects = |selector: &Selector| {
            selector.0.iter().all(|Requirement { key, test }| test.passes(label(key)))
        };
        term.namespaces.contains(&pod.namespace)
            || term.namespace_selector.as_ref().is_some_and(selects)
    }
}

/// For each `In` requirement, the distinct labels of which a match must have one.
fn alternatives(selector: &Selector) -> impl Iterator<Item = Vec<LabelPair>> {
    selector.0.iter().filter_map(|Requirement { key, test }| {
        let Test::In(values) = test else { return None };
        let mut labels: Vec<_> = values.iter().map(|value| (key.clone(), value.clone())).collect();
        labels.sort_unstable();
        labels.dedup();
        Some(labels)
    })
}
