//! Bound workloads, and the placement index that they share with the nodes.

use std::collections::BTreeSet;
use std::ops::Deref;
use std::sync::Arc;

use imbl::{OrdMap, OrdSet};
use muster_model::{ArcStr, Labels, Name};
use muster_placement::{Bound, Index, Tenancy, Tenants, WorkloadKey};
use muster_proto::Timestamp;
use serde::{Deserialize, Serialize};

use super::{HashMap, Node};

/// A workload with the node of each replica. Its serde form is stored, and views read it, so it
/// may only gain defaulted fields.
#[derive(Clone, Serialize, Deserialize)]
pub struct Binding {
    pub key: WorkloadKey,
    #[serde(flatten)]
    pub bound: Bound,
    pub created: Timestamp,
    /// The revision of its last change, other than a renewal.
    pub revision: u64,
    pub lease: Option<Lease>,
}

#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
pub struct Lease {
    pub seconds: u32,
    pub expires: Timestamp,
}

impl Lease {
    /// None for zero seconds.
    pub fn starting(now: Timestamp, seconds: u32) -> Option<Self> {
        let expires = Timestamp { seconds: now.seconds + i64::from(seconds), ..now };
        (seconds > 0).then_some(Self { seconds, expires })
    }
}

impl Deref for Binding {
    type Target = Bound;

    fn deref(&self) -> &Bound {
        &self.bound
    }
}

impl Binding {
    pub fn replica_name(&self, position: usize) -> String {
        self.bound.replica_name(&self.key, position)
    }

    pub fn is_placed_as(&self, other: &Self) -> bool {
        self.bound == other.bound
    }
}

/// The labels of a namespace, which namespace selectors match. Its serde form is stored.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Namespace {
    pub labels: Labels,
}

#[derive(Clone, Default)]
pub struct Placement {
    pub index: Index,
    /// By `NAMESPACE/KIND/NAME`.
    pub bindings: OrdMap<ArcStr, Arc<Binding>>,
    pub namespaces: OrdMap<Name, Arc<Namespace>>,
    /// The keys of leased bindings, the first to lapse first.
    pub leases: OrdSet<(Timestamp, ArcStr)>,
    keys_by_node: HashMap<Name, Arc<BTreeSet<ArcStr>>>,
}

impl Tenants for Placement {
    fn tenancies(&self) -> Box<dyn Iterator<Item = Tenancy<'_>> + '_> {
        Box::new(self.bindings.values().map(|binding| {
            let started =
                binding.created.seconds * 1_000_000 + i64::from(binding.created.nanos / 1000);
            Tenancy { key: &binding.key, bound: &binding.bound, started }
        }))
    }
}

impl Placement {
    /// The keys of the bindings with a replica on `node`.
    pub fn keys_on(&self, node: &str) -> &BTreeSet<ArcStr> {
        static NONE: BTreeSet<ArcStr> = BTreeSet::new();
        self.keys_by_node.get(node).map_or(&NONE, |keys| keys)
    }

    pub(super) fn set_node(&mut self, name: &str, node: Option<&Arc<Node>>) {
        match node {
            Some(node) => {
                let (is_cordoned, devices) = (node.operator.unschedulable, Some(node.clone() as _));
                self.index.set_machine(&node.name, &node.derived, is_cordoned, devices);
                if node.is_spared() {
                    self.index.mark_silent(name);
                }
            }
            None => self.index.remove_node(name),
        }
    }

    pub(super) fn set_namespace(
        &mut self,
        name: &str,
        new: Option<Arc<Namespace>>,
    ) -> Option<Arc<Namespace>> {
        let name: Name = name.parse().ok()?;
        self.index.set_namespace(&name, new.as_ref().map(|namespace| &namespace.labels));
        match new {
            Some(new) => self.namespaces.insert(name, new),
            None => self.namespaces.remove(&name),
        }
    }

    pub(super) fn set_binding(
        &mut self,
        key: &ArcStr,
        new: Option<Arc<Binding>>,
    ) -> Option<Arc<Binding>> {
        let old = match new.clone() {
            Some(new) => self.bindings.insert(key.clone(), new),
            None => self.bindings.remove(key),
        };
        let lease =
            |binding: &Option<Arc<Binding>>| Some((binding.as_ref()?.lease?.expires, key.clone()));
        if let Some(lease) = lease(&old) {
            self.leases.remove(&lease);
        }
        self.leases.extend(lease(&new));
        if old.as_ref().zip(new.as_ref()).is_some_and(|(old, new)| old.is_placed_as(new)) {
            return old;
        }
        if let Some(old) = &old {
            self.index.remove_replicas(old, 0..old.nodes.len());
            for node in &*old.nodes {
                let keys = self.keys_by_node.get_mut(node).map(Arc::make_mut);
                if keys.is_some_and(|keys| keys.remove(key) && keys.is_empty()) {
                    self.keys_by_node.remove(node);
                }
            }
        }
        if let Some(new) = &new {
            self.index.add_replicas(new, 0..new.nodes.len());
            for node in &*new.nodes {
                Arc::make_mut(self.keys_by_node.entry(node.clone()).or_default())
                    .insert(key.clone());
            }
        }
        old
    }
}
