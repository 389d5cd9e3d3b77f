//! The fleet in memory.
//!
//! Its maps are persistent, so a clone is a snapshot that costs next to nothing, and shares all that
//! later changes leave alone.

mod awaited;
mod binding;
mod breaker;
mod change;
mod credentials;
mod devices;
mod joint;
mod node;
mod object;
mod records;
mod restraint;
mod rule;
mod section;
mod selection;
mod settings;
mod story;

use std::sync::{Arc, OnceLock};

use imbl::{OrdMap, OrdSet};
use muster_model::text::did_you_mean;
use muster_model::{ArcStr, Name};
use muster_proto::Timestamp;
use muster_rules::RuleSet;
use rustc_hash::FxBuildHasher;

pub use awaited::{Awaited, AwaitedMachines};
pub use binding::{Binding, Lease, Namespace, Placement};
pub use breaker::{Breaker, alarm_name};
pub use change::{Cause, Change, NodeDiff, Origin};
pub use credentials::{Authority, Enrolment, JoinTerms, Role, SiteSession, Token};
pub use node::{Claimant, Node, ReportMark};
pub use object::{Key, Kind, Object};
pub use records::{Attachment, Progress, Promise, Receipt, Rollout};
pub use restraint::Restraint;
pub use rule::{Rule, RuleHistory, Stamp, Version};
pub use section::{Digest, Section, SectionCache, SectionId};
pub use settings::Settings;

use crate::error::{Error, Result};

type HashMap<K, V> = imbl::GenericHashMap<K, V, FxBuildHasher, imbl::shared_ptr::DefaultSharedPtr>;

/// On a larger fleet, looking for a misspelt name would take too long.
const MOST_NAMES_SEARCHED: usize = 5000;

#[derive(Clone, Default)]
pub struct State {
    pub revision: u64,
    pub nodes: OrdMap<Name, Arc<Node>>,
    pub tokens: OrdMap<Name, Arc<Token>>,
    pub enrolments: OrdMap<Name, Arc<Enrolment>>,
    authorities: OrdMap<Name, Arc<Authority>>,
    pub attachments: OrdMap<Name, Arc<Attachment>>,
    pub awaited: AwaitedMachines,
    pub promises: OrdMap<Name, Arc<Promise>>,
    /// Those promises, the first that is due first.
    pub due_reports: OrdSet<(Timestamp, ArcStr)>,
    /// By [`Rule::key`], as are the histories.
    pub rules: OrdMap<ArcStr, Arc<Rule>>,
    pub rule_histories: OrdMap<ArcStr, Arc<RuleHistory>>,
    pub receipts: OrdMap<Name, Arc<Receipt>>,
    pub rollout: Arc<Rollout>,
    pub settings: Arc<Settings>,
    pub placement: Placement,
    /// The nodes with a loss of hardware that is still in doubt, longest in doubt first.
    pub doubts: OrdSet<(Timestamp, Name)>,
    /// The nodes with a hold that ends by itself, the first to end first.
    pub timed_holds: OrdSet<(Timestamp, Name)>,
    /// The nodes with a loss or a finding.
    pub unwell: OrdSet<Name>,
    /// The nodes that have had one lately.
    pub with_failures: OrdSet<Name>,
    pub breaker: Breaker,
    pub unreachable: OrdSet<Name>,
    /// Those of them that are not tainted.
    pub spared: OrdSet<Name>,
    /// The nodes whose name another machine has claimed.
    pub contested: OrdSet<Name>,
    rule_set: OnceLock<Arc<RuleSet>>,
    section_uses: HashMap<u64, u32>,
}

impl State {
    /// Sets or removes one object and returns what was there. Every change goes through here, and
    /// setting the returned value again undoes it.
    pub fn set(&mut self, key: &Key, object: Option<Object>) -> Option<Object> {
        match key.kind {
            Kind::Node => {
                let old = match &object {
                    Some(Object::Node(node)) => self.nodes.insert(node.name.clone(), node.clone()),
                    _ => self.nodes.remove(key.name.as_str()),
                };
                let old = old.map(Object::Node);
                let [is, was] = [&object, &old].map(|side| side.as_ref()?.as_node());
                self.count_section_uses(is, was);
                let shared = if let Some(Object::Node(node)) = &object { Some(node) } else { None };
                self.placement.set_node(&key.name, shared);
                self.track_troubles(is, was);
                self.breaker.set_node(is, was);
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
            Kind::Definition => {
                let new = object.and_then(|object| object.try_into().ok());
                self.placement.index.define(&key.name, new).map(Into::into)
            }
            Kind::Awaited => {
                let new = object.and_then(|object| object.try_into().ok());
                self.awaited.set(&key.name, new).map(Into::into)
            }
            Kind::Promise => {
                let due = |state: &Self| {
                    Some((state.promises.get(key.name.as_str())?.due, key.name.clone()))
                };
                due(self).inspect(|entry| _ = self.due_reports.remove(entry));
                let old = replace(&mut self.promises, key, object);
                self.due_reports.extend(due(self));
                old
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
            Kind::Settings => {
                let new = object.and_then(|object| object.try_into().ok()).unwrap_or_default();
                Some(std::mem::replace(&mut self.settings, new).into())
            }
            Kind::Rollout => {
                let new: Arc<Rollout> =
                    object.and_then(|object| object.try_into().ok()).unwrap_or_default();
                if new.settings != self.rollout.settings {
                    self.rule_set.take();
                }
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

    /// Whether nothing would tell of this node's death.
    pub fn is_unmonitored(&self, name: &Name) -> bool {
        self.nodes.contains_key(name)
            && !self.attachments.contains_key(name)
            && !self.promises.contains_key(name)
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
    pub fn section_uses(&self, section: &Section) -> u32 {
        self.section_uses.get(&section.number).copied().unwrap_or(0)
    }

    /// Spares the background tasks a search of the whole fleet.
    fn track_troubles(&mut self, new: Option<&Node>, old: Option<&Node>) {
        let Some(name) = new.or(old).map(|node| &node.name) else { return };
        let track = |names: &mut OrdSet<Name>, test: fn(&Node) -> bool| match (
            old.is_some_and(test),
            new.is_some_and(test),
        ) {
            (false, true) => drop(names.insert(name.clone())),
            (true, false) => drop(names.remove(name)),
            _ => {}
        };
        track(&mut self.unreachable, |node| node.unreachable);
        track(&mut self.spared, Node::is_spared);
        track(&mut self.contested, |node| !node.claimants.is_empty());
        track(&mut self.unwell, Node::is_unwell);
        track(&mut self.with_failures, |node| !node.failures.is_empty());
        let schedule = |times: &mut OrdSet<_>, time: fn(&Node) -> Option<Timestamp>| {
            old.and_then(time).inspect(|time| _ = times.remove(&(*time, name.clone())));
            times.extend(new.and_then(time).map(|time| (time, name.clone())));
        };
        schedule(&mut self.doubts, |node| node.baseline.review_time());
        schedule(&mut self.timed_holds, |node| {
            node.operator.next_end_of_a_hold().map(|seconds| Timestamp { seconds, nanos: 0 })
        });
    }

    fn count_section_uses(&mut self, new: Option<&Node>, old: Option<&Node>) {
        for section in Node::sections_not_in(new, old) {
            *self.section_uses.entry(section.number).or_default() += 1;
        }
        for section in Node::sections_not_in(old, new) {
            match self.section_uses.get_mut(&section.number) {
                Some(uses) if *uses > 1 => *uses -= 1,
                _ => drop(self.section_uses.remove(&section.number)),
            }
        }
    }
}

fn replace<K, T>(map: &mut OrdMap<K, Arc<T>>, key: &Key, object: Option<Object>) -> Option<Object>
where
    K: Clone + Ord + TryFrom<ArcStr> + std::borrow::Borrow<str>,
    Arc<T>: TryFrom<Object> + Into<Object>,
{
    let old = match (key.name.clone().try_into(), object.and_then(|object| object.try_into().ok()))
    {
        (Ok(name), Some(new)) => map.insert(name, new),
        _ => map.remove(key.name.as_str()),
    };
    old.map(Into::into)
}
