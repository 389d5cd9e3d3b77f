//! A node: what it reported, what operators set, and what is derived from those.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_hardware::{Baseline, Failures, Findings, Machine};
use muster_model::{
    Derived, Details, Effect, LabelKey, LabelValue, Name, NodeLabels, OperatorSettings, Selector,
    Source, Taint,
};
use muster_proto::Timestamp;
use muster_proto::v1::Inventory;
use muster_rules::{RuleSet, SectionFacts};
use serde::{Deserialize, Deserializer, Serialize};

use super::devices::Devices;
use super::joint::JointFacts;
use super::{Restraint, Section};

/// Its serde form is stored, so it may only gain defaulted fields.
#[derive(Clone, Serialize, Deserialize)]
pub struct Node {
    pub name: Name,
    pub uid: String,
    pub created: Timestamp,
    /// The revision of its last change.
    pub revision: u64,
    /// By kind. Stored apart from the rest, because the log holds only their changes.
    #[serde(skip)]
    pub sections: Vec<Arc<Section>>,
    pub last_report: ReportMark,
    pub operator: OperatorSettings,
    pub unreachable: bool,
    /// Whether it last became unreachable with most of the fleet, which earns no taint.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub in_mass_silence: bool,
    /// Some of the machines that are being refused this name. The attachment remembers them all.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub claimants: Vec<Claimant>,
    /// Goes with `sections`, and is advanced whenever they change.
    #[serde(default, skip_serializing_if = "Baseline::is_empty")]
    pub baseline: Baseline,
    /// The same holds for these.
    #[serde(default, skip_serializing_if = "Findings::is_empty")]
    pub findings: Findings,
    #[serde(default, skip_serializing_if = "Failures::is_empty")]
    pub failures: Failures,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub restraint: Option<Box<Restraint>>,
    /// Stored apart, since like nodes share it. Older rows of the log hold its details.
    #[serde(default, skip_serializing, deserialize_with = "read_details")]
    pub derived: Derived,
    /// Since when it has had each `NoExecute` taint, which pods may tolerate for a time.
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    pub evicting_since: BTreeMap<LabelKey, Timestamp>,
    #[serde(skip)]
    pub joint: JointFacts,
    #[serde(skip)]
    pub devices: Devices,
}

/// Orders the reports of a node's agents.
#[derive(Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ReportMark {
    pub epoch: u64,
    pub sequence: u64,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Claimant {
    pub fingerprint: String,
    pub address: String,
    pub last_claim: Timestamp,
}

impl Node {
    pub fn new(name: Name, created: Timestamp) -> Self {
        Self {
            name,
            uid: format!("{:032x}", fastrand::u128(..)),
            created,
            revision: 0,
            sections: Vec::new(),
            last_report: ReportMark::default(),
            operator: OperatorSettings::default(),
            unreachable: false,
            in_mass_silence: false,
            claimants: Vec::new(),
            baseline: Baseline::default(),
            findings: Findings::default(),
            failures: Failures::default(),
            restraint: None,
            derived: Derived::default(),
            evicting_since: BTreeMap::new(),
            joint: JointFacts::default(),
            devices: Devices::default(),
        }
    }

    /// Whether it is unreachable and yet untainted. It keeps its work, and takes no more.
    pub fn is_spared(&self) -> bool {
        self.unreachable && self.in_mass_silence
    }

    /// What this node has under `rules`.
    pub fn derive(&self, rules: &RuleSet) -> Derived {
        self.restrained(self.derive_unrestrained(rules), rules)
    }

    /// The same, given what `rules` alone make of it.
    pub(crate) fn restrained(&self, mut derived: Derived, rules: &RuleSet) -> Derived {
        self.restraint.iter().for_each(|restraint| restraint.impose(self, rules, &mut derived));
        if !self.taints_for_faults(&derived, rules).is_empty() {
            derived.is_fenced = true;
        }
        derived.shared()
    }

    /// What `rules` alone make of it.
    pub fn derive_unrestrained(&self, rules: &RuleSet) -> Derived {
        self.completed(muster_rules::derive(&self.name, &self.facts(), rules, &self.operator))
    }

    /// Adds what no rule decides.
    pub(super) fn completed(&self, mut derived: Derived) -> Derived {
        if let Some(joint) = self.joint.of(self) {
            joint.add_to(&mut derived);
        }
        if self.unreachable && !self.is_spared() {
            for effect in [Effect::NoSchedule, Effect::NoExecute] {
                let key = LabelKey::literal("node.kubernetes.io/unreachable");
                let taint = Taint { key, value: LabelValue::default(), effect };
                derived.set_taint(taint, Source::System);
            }
        }
        derived.shared()
    }

    /// Brings `evicting_since` up to date with `derived`.
    pub fn date_taints(&mut self, now: Timestamp) {
        let taints = self.derived.taints.iter().map(|taint| &taint.value);
        let keys = taints.filter(|taint| taint.effect == Effect::NoExecute).map(|taint| &taint.key);
        let since = |key: &LabelKey| (key.clone(), *self.evicting_since.get(key).unwrap_or(&now));
        self.evicting_since = keys.map(since).collect();
    }

    pub fn facts(&self) -> Vec<&SectionFacts> {
        let drift = SectionFacts::of_drift(self.baseline.loss_kinds());
        let joint = self.joint.of(self);
        let facts = self.sections.iter().map(|section| {
            joint
                .and_then(|joint| joint.in_place_of(&section.id.kind))
                .unwrap_or(&section.reading().facts)
        });
        facts.chain(drift).collect()
    }

    pub fn machine(&self) -> Machine<'_> {
        Machine::new(self.sections.iter().map(|section| (section.id.kind.as_str(), &*section.data)))
    }

    pub fn inventory(&self) -> Inventory {
        let mut inventory = Inventory::default();
        self.sections.iter().for_each(|section| inventory.overlay(section.inventory()));
        inventory
    }

    /// Equal for as long as its identity section is.
    pub(crate) fn identity_number(&self) -> Option<u64> {
        self.sections
            .iter()
            .find(|section| section.id.kind == "identity")
            .map(|section| section.number)
    }

    pub fn matches(&self, selector: &Selector) -> bool {
        selector.matches(|key| self.derived.label(key))
    }

    pub fn has_section(&self, section: &Section) -> bool {
        // The cache makes equal sections one.
        self.sections.iter().any(|own| std::ptr::eq(&**own, section))
    }

    /// Adds a section, in the place of the one of its kind.
    pub fn set_section(&mut self, section: Arc<Section>) {
        match self.sections.binary_search_by(|own| own.id.kind.cmp(&section.id.kind)) {
            Ok(index) => self.sections[index] = section,
            Err(index) => {
                self.sections.reserve_exact(1);
                self.sections.insert(index, section);
            }
        }
    }

    /// The sections that `node` has and `other` lacks.
    pub fn sections_not_in<'a>(
        node: Option<&'a Node>,
        other: Option<&'a Node>,
    ) -> impl Iterator<Item = &'a Arc<Section>> {
        let sections = node.into_iter().flat_map(|node| &node.sections);
        sections.filter(move |section| !other.is_some_and(|other| other.has_section(section)))
    }
}

fn read_details<'de, D: Deserializer<'de>>(from: D) -> Result<Derived, D::Error> {
    Ok(Derived::new(NodeLabels::default(), Details::deserialize(from)?))
}
