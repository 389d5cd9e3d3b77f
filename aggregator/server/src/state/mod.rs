//! The fleet in memory.
//!
//! There are two instances, which share their objects: the writer's, on which commands are
//! decided, and the readers', which takes only committed changes.

mod binding;
mod change;
mod credentials;
mod node;
mod object;
mod records;
mod rule;
mod section;
mod story;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, OnceLock};

use muster_model::text::did_you_mean;
use muster_model::{ArcStr, Name};
use muster_proto::Timestamp;
use muster_rules::RuleSet;
use rustc_hash::{FxHashMap, FxHashSet};

pub use binding::{Binding, Lease, Namespace, Placement};
pub use change::{Cause, Change, NodeDiff, Origin};
pub use credentials::{Authority, Enrolment, JoinTerms, Role, Token};
pub use node::{Claimant, Node, ReportMark};
pub use object::{Key, Kind, Object};
pub use records::{Attachment, Progress, Receipt, Rollout};
pub use rule::{Rule, RuleHistory, Stamp, Version};
pub use section::{Digest, Section, SectionCache, SectionId};

use crate::error::{Error, Result};

/// On a larger fleet, looking for a misspelt name would hold up other readers.
const MOST_NAMES_SEARCHED: usize = 5000;

#[derive(Clone, Default)]
pub struct State {
    pub revision: u64,
    pub nodes: BTreeMap<Name, Arc<Node>>,
    pub tokens: BTreeMap<Name, Arc<Token>>,
    pub enrolments: BTreeMap<Name, Arc<Enrolment>>,
    authorities: BTreeMap<Name, Arc<Authority>>,
    pub attachments: BTreeMap<Name, Arc<Attachment>>,
    /// By [`Rule::key`], as are the histories.
    pub rules: BTreeMap<ArcStr, Arc<Rule>>,
    pub rule_histories: BTreeMap<ArcStr, Arc<RuleHistory>>,
    pub receipts: BTreeMap<Name, Arc<Receipt>>,
    pub rollout: Arc<Rollout>,
    pub placement: Placement,
    /// The nodes with a loss of hardware that is still in doubt, longest in doubt first.
    pub doubts: BTreeSet<(Timestamp, Name)>,
    pub unreachable: FxHashSet<Name>,
    /// The nodes whose name another machine has claimed.
    pub contested: FxHashSet<Name>,
    rule_set: OnceLock<Arc<RuleSet>>,
    section_uses: FxHashMap<SectionId, u32>,
}

impl State {
    /// Sets or removes one object and returns what was there. Every change goes through here, and
    /// setting the returned value again undoes it.
    pub fn set(&mut self, key: &Key, object: Option<Object>) -> Option<Object> {
        match key.kind {
            Kind::Node => {
                let old = replace(&mut self.nodes, key, object.clone());
                let [is, was] = [&object, &old].map(|side| side.as_ref()?.as_node());
                self.count_section_uses(is, was);
                self.placement.set_node(&key.name, is);
                self.track_troubles(is, was);
                old
            }
            Kind::Binding => {
                let new = object.and_then(|object| object.try_into().ok());
                self.placement.set_binding(&key.name, new).map(Into::into)
            }
            Kind::Namespace => {
                let new = object.and_then(|object| object.try_into().ok());
                self.placement.set_namespace(&key.name, new).map(Into::into)
            }
            Kind::Authority => replace(&mut self.authorities, key, object),
            Kind::Token => replace(&mut self.tokens, key, object),
            Kind::Enrolment => replace(&mut self.enrolments, key, object),
            Kind::Attachment => replace(&mut self.attachments, key, object),
            Kind::Receipt => replace(&mut self.receipts, key, object),
            Kind::RuleHistory => replace(&mut self.rule_histories, key, object),
            Kind::Rule => {
                self.rule_set.take();
                replace(&mut self.rules, key, object)
            }
            Kind::Rollout => {
                self.rule_set.take();
                let new = object.and_then(|object| object.try_into().ok()).unwrap_or_default();
                Some(std::mem::replace(&mut self.rollout, new).into())
            }
        }
    }

    pub fn node(&self, name: &str) -> Result<&Arc<Node>> {
        self.nodes.get(name).ok_or_else(|| {
            let names = self.nodes.keys().take(MOST_NAMES_SEARCHED).map(Name::as_str);
            Error::NotFound(format!("node {name:?} not found{}", did_you_mean(name, names)))
        })
    }

    /// A node or a binding.
    pub fn watched(&self, key: &Key) -> Option<Object> {
        match key.kind {
            Kind::Node => self.nodes.get(key.name.as_str()).cloned().map(Into::into),
            Kind::Binding => self.placement.bindings.get(&key.name).cloned().map(Into::into),
            _ => None,
        }
    }

    /// The fleet's CA, once `init` has run.
    pub fn authority(&self) -> Option<&Arc<Authority>> {
        self.authorities.get(Authority::KEY)
    }

    /// The stored rules, ready to run.
    pub fn rule_set(&self) -> &Arc<RuleSet> {
        self.rule_set.get_or_init(|| {
            let objects = self.rules.values().map(|rule| rule.object.clone());
            Arc::new(RuleSet::new(objects, &self.rollout.settings))
        })
    }

    /// How many nodes have this section.
    pub fn section_uses(&self, id: &SectionId) -> u32 {
        self.section_uses.get(id).copied().unwrap_or(0)
    }

    /// Spares the background tasks a search of the whole fleet.
    fn track_troubles(&mut self, new: Option<&Node>, old: Option<&Node>) {
        let doubt = |node: &Node| Some((node.baseline.doubtful_since()?, node.name.clone()));
        if let Some(old) = old {
            self.unreachable.remove(&old.name);
            self.contested.remove(&old.name);
            doubt(old).inspect(|settled| _ = self.doubts.remove(settled));
        }
        if let Some(new) = new {
            self.unreachable.extend(new.unreachable.then(|| new.name.clone()));
            self.contested.extend((!new.claimants.is_empty()).then(|| new.name.clone()));
            self.doubts.extend(doubt(new));
        }
    }

    fn count_section_uses(&mut self, new: Option<&Node>, old: Option<&Node>) {
        for section in Node::sections_not_in(new, old) {
            *self.section_uses.entry(section.id.clone()).or_default() += 1;
        }
        for section in Node::sections_not_in(old, new) {
            match self.section_uses.get_mut(&section.id) {
                Some(uses) if *uses > 1 => *uses -= 1,
                _ => drop(self.section_uses.remove(&section.id)),
            }
        }
    }
}

fn replace<K, T>(map: &mut BTreeMap<K, Arc<T>>, key: &Key, object: Option<Object>) -> Option<Object>
where
    K: Ord + std::str::FromStr + std::borrow::Borrow<str>,
    Arc<T>: TryFrom<Object> + Into<Object>,
{
    let old = match (key.name.parse(), object.and_then(|object| object.try_into().ok())) {
        (Ok(name), Some(new)) => map.insert(name, new),
        _ => map.remove(key.name.as_str()),
    };
    old.map(Into::into)
}
