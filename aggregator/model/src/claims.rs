//! Who has set each of a node's labels, annotations and taints: sources of files, or a person.
//!
//! An entry stays for as long as anyone wants it. Whoever gives it another value takes it over.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;

use serde::{Deserialize, Serialize};

use crate::{ArcStr, Edit, EditError, Effect, LabelKey, Name, OperatorSettings};

/// Its serde form is stored.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Slot {
    Label(LabelKey),
    Annotation(LabelKey),
    Taint(LabelKey, Effect),
}

/// Its serde form is stored, and views read it.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Claim {
    pub slot: Slot,
    /// Absent for a person, whose claim is recorded only beside a source's.
    pub source: Option<Name>,
    /// Given if the source knows the machine by this alone.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub serial: Option<ArcStr>,
}

impl Slot {
    pub(crate) fn set_by(edit: &Edit) -> Option<Self> {
        match edit {
            Edit::SetLabel(key, _) => Some(Self::Label(key.clone())),
            Edit::Annotate(key, _) => Some(Self::Annotation(key.clone())),
            Edit::SetTaint(taint) => Some(Self::Taint(taint.key.clone(), taint.effect)),
            _ => None,
        }
    }
}

impl fmt::Display for Slot {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Label(key) => write!(f, "label {key}"),
            Self::Annotation(key) => write!(f, "annotation {key}"),
            Self::Taint(key, effect) => write!(f, "taint {key}:{effect}"),
        }
    }
}

impl OperatorSettings {
    pub fn slots(&self) -> impl Iterator<Item = Slot> {
        let labels = self.labels.keys().cloned().map(Slot::Label);
        let annotations = self.annotations.keys().cloned().map(Slot::Annotation);
        let taints = self.taints.iter().map(|it| Slot::Taint(it.key.clone(), it.effect));
        labels.chain(annotations).chain(taints)
    }

    pub fn value(&self, slot: &Slot) -> Option<&str> {
        match slot {
            Slot::Label(key) => self.labels.get(key).map(|value| value.as_str()),
            Slot::Annotation(key) => self.annotations.get(key).map(|value| value.as_str()),
            Slot::Taint(key, effect) => {
                let taint = self.taints.iter().find(|it| (&it.key, &it.effect) == (key, effect));
                taint.map(|it| it.value.as_str())
            }
        }
    }

    pub fn sources(&self) -> BTreeSet<&Name> {
        self.claims.iter().flat_map(|claim| &claim.source).collect()
    }

    pub fn is_declared_by(&self, source: &Name) -> bool {
        self.claims.iter().any(|claim| claim.source.as_ref() == Some(source))
    }

    /// The settings once `source` sets just `wanted`, and the other sources' claims that this ends.
    pub fn declared(
        &self,
        source: &Name,
        serial: Option<&ArcStr>,
        wanted: &Self,
    ) -> Result<(Self, Vec<Claim>), EditError> {
        let (mut new, mut displaced) = (self.clone(), Vec::new());
        let mut claims = BTreeSet::from_iter(std::mem::take(&mut new.claims));
        claims.retain(|claim| claim.source.as_ref() != Some(source));
        for slot in wanted.slots() {
            if self.value(&slot) != wanted.value(&slot) {
                let others = self.claims_on(&slot).iter().filter(|claim| claims.remove(*claim));
                displaced.extend(others.filter(|claim| claim.source.is_some()).cloned());
            } else if self.claims_on(&slot).is_empty() {
                claims.insert(Claim { slot: slot.clone(), source: None, serial: None });
            }
            claims.insert(Claim { slot, source: Some(source.clone()), serial: serial.cloned() });
        }
        new.claims = claims.into_iter().collect();
        new.overlay(wanted);
        for Claim { slot, .. } in &self.claims {
            if new.claims_on(slot).is_empty() {
                new.clear(slot);
            }
        }
        new.drop_needless_claims();
        new.check_size().map(|()| (new, displaced))
    }

    /// Takes on the entries and claims of `declared`, as a node does those that awaited it.
    pub fn adopt(&mut self, declared: &Self) {
        let before = self.clone();
        self.claims.retain(|it| {
            declared.value(&it.slot).is_none_or(|new| before.value(&it.slot) == Some(new))
        });
        self.claims.extend(declared.claims.iter().cloned());
        self.overlay(declared);
        self.drop_needless_claims();
    }

    /// What sources have set: apart for those that know the machine by name, and by each serial.
    pub fn declared_parts(&self) -> BTreeMap<Option<&ArcStr>, Self> {
        let mut parts = BTreeMap::<_, Self>::new();
        for claim in self.claims.iter().filter(|claim| claim.source.is_some()) {
            parts.entry(claim.serial.as_ref()).or_default().claims.push(claim.clone());
        }
        for part in parts.values_mut() {
            part.overlay(self);
            for slot in self.slots() {
                if part.claims_on(&slot).is_empty() {
                    part.clear(&slot);
                }
            }
        }
        parts
    }

    /// After a person has turned `before` into these settings, setting the slots in `set`.
    pub(crate) fn note_edits_by_hand(&mut self, before: &Self, set: impl Iterator<Item = Slot>) {
        let kept = before.claims.iter().filter(|it| self.value(&it.slot) == before.value(&it.slot));
        self.claims = kept
            .cloned()
            .chain(set.map(|slot| Claim { slot, source: None, serial: None }))
            .collect();
        self.drop_needless_claims();
    }

    /// Sets each label, annotation and taint of `other`.
    pub(crate) fn overlay(&mut self, other: &Self) {
        self.labels.extend(other.labels.clone());
        self.annotations.extend(other.annotations.clone());
        other.taints.iter().for_each(|taint| self.set_taint(taint));
    }

    fn claims_on(&self, slot: &Slot) -> &[Claim] {
        let rest = &self.claims[self.claims.partition_point(|claim| claim.slot < *slot)..];
        &rest[..rest.partition_point(|claim| claim.slot == *slot)]
    }

    fn clear(&mut self, slot: &Slot) {
        match slot {
            Slot::Label(key) => drop(self.labels.remove(key)),
            Slot::Annotation(key) => drop(self.annotations.remove(key)),
            Slot::Taint(key, effect) => {
                self.taints.retain(|it| (&it.key, &it.effect) != (key, effect))
            }
        }
    }

    fn drop_needless_claims(&mut self) {
        self.claims.sort();
        self.claims.dedup();
        let by_slot = self.claims.chunk_by(|a, b| a.slot == b.slot);
        let shared = by_slot.filter(|claims| claims.iter().any(|claim| claim.source.is_some()));
        self.claims = shared.flatten().cloned().collect();
        self.claims.shrink_to_fit();
    }
}
