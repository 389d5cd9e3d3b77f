//! What operators set on a node, and kubectl's grammar for changing it.

use std::collections::{BTreeMap, BTreeSet};

use serde::{Deserialize, Serialize};

use crate::{
    ArcStr, Claim, Derived, Effect, Holds, Invalid, LabelKey, LabelValue, Labels, Quantity,
    Resources, Slot, Source, Taint,
};

/// The most labels, annotations, taints and reservations that operators may set on one node.
const MOST_ENTRIES: usize = 1000;
/// Of all its annotations together. Each change of a node logs them.
const MOST_ANNOTATION_BYTES: usize = 64 << 10;

/// No report, rule or restart changes these. Its serde form is stored, so it may only gain fields.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct OperatorSettings {
    #[serde(skip_serializing_if = "Labels::is_empty")]
    pub labels: Labels,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub taints: Vec<Taint>,
    /// Whether it has any hold.
    pub unschedulable: bool,
    /// Read and written through [`Self::holds`] and [`Self::set_holds`].
    #[serde(rename = "holds", skip_serializing_if = "Holds::is_empty")]
    pub named_holds: Holds,
    #[serde(skip_serializing_if = "Resources::is_empty")]
    pub reserved: Resources,
    #[serde(skip_serializing_if = "BTreeMap::is_empty")]
    pub annotations: BTreeMap<LabelKey, ArcStr>,
    /// Sorted. An entry without a claim was set by hand.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub claims: Vec<Claim>,
}

/// One change to [`OperatorSettings`].
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Edit {
    SetLabel(LabelKey, LabelValue),
    RemoveLabel(LabelKey),
    Annotate(LabelKey, ArcStr),
    RemoveAnnotation(LabelKey),
    SetTaint(Taint),
    /// Without an effect, removes the key's taints of every effect.
    RemoveTaint(LabelKey, Option<Effect>),
    Reserve(LabelKey, Quantity),
    Unreserve(LabelKey),
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum EditError {
    #[error("{what} already has the value {value:?}, from {origin}; use --overwrite to change it")]
    WouldOverwrite { what: String, value: String, origin: Source },
    #[error(
        "{what} comes from {origin}, and only what an operator set can be removed; {}",
        how_to_remove(.origin)
    )]
    NotOperators { what: String, origin: Source },
    #[error("taint {0} not found; `muster describe node` lists its taints")]
    NoSuchTaint(String),
    #[error("it has no resource {0}; `muster describe node` lists those it has")]
    NoSuchResource(LabelKey),
    #[error(
        "operators may set at most {MOST_ENTRIES} labels, annotations, taints and reservations on a node"
    )]
    TooMany,
    #[error("a node's annotations may take at most {} KiB together", MOST_ANNOTATION_BYTES >> 10)]
    TooLarge,
}

fn how_to_remove(source: &Source) -> &'static str {
    match source {
        Source::BuiltIn => "give it another value with --overwrite",
        Source::FeatureFile => "take it out of its file in the machine's features.d",
        Source::NodeFeature => "take it out of its NodeFeature object in Kubernetes",
        Source::Rule(_) | Source::Operator => "change the rule, which `muster why NODE KEY` shows",
        Source::System => "it goes when the node's agent is heard again",
    }
}

impl Edit {
    /// Reads `key=value`, `key=` or `key-`.
    pub fn label(text: &str) -> Result<Self, Invalid> {
        match (text.split_once('='), text.strip_suffix('-')) {
            (Some((key, value)), _) => Ok(Self::SetLabel(key.parse()?, value.parse()?)),
            (None, Some(key)) => Ok(Self::RemoveLabel(key.parse()?)),
            _ => Err(Invalid::new("label", text, "write key=value to set it or key- to remove it")),
        }
    }

    /// Reads `key=value` or `key-`.
    pub fn annotation(text: &str) -> Result<Self, Invalid> {
        match (text.split_once('='), text.strip_suffix('-')) {
            (Some((key, value)), _) => Ok(Self::Annotate(key.parse()?, value.into())),
            (None, Some(key)) => Ok(Self::RemoveAnnotation(key.parse()?)),
            _ => Err(Invalid::new(
                "annotation",
                text,
                "write key=value to set it or key- to remove it",
            )),
        }
    }

    /// Reads `key=value:Effect`, `key:Effect`, either of those followed by `-`, or `key-`.
    pub fn taint(text: &str) -> Result<Self, Invalid> {
        match text.strip_suffix('-') {
            None => text.parse().map(Self::SetTaint),
            Some(taint) if taint.contains([':', '=']) => {
                let Taint { key, effect, .. } = taint.parse()?;
                Ok(Self::RemoveTaint(key, Some(effect)))
            }
            Some(key) => Ok(Self::RemoveTaint(key.parse()?, None)),
        }
    }

    /// Reads `resource=quantity` or `resource-`.
    pub fn reservation(text: &str) -> Result<Self, Invalid> {
        let invalid = |why| Invalid::new("reservation", text, why);
        match (text.split_once('='), text.strip_suffix('-')) {
            (Some((resource, amount)), _) => match amount.parse()? {
                amount if amount < Quantity::ZERO => Err(invalid("it must not be negative")),
                amount => Ok(Self::Reserve(resource.parse()?, amount)),
            },
            (None, Some(resource)) => Ok(Self::Unreserve(resource.parse()?)),
            _ => Err(invalid("write cpu=2 to reserve or cpu- to give back")),
        }
    }

    /// Refuses a list that names one label, taint or resource twice, since its intent is unclear.
    pub fn check_distinct(edits: &[Edit]) -> Result<(), Invalid> {
        let mut seen = BTreeSet::new();
        for edit in edits {
            let (what, key, effect) = match edit {
                Self::SetLabel(key, _) | Self::RemoveLabel(key) => ("label", key, None),
                Self::Annotate(key, _) | Self::RemoveAnnotation(key) => ("annotation", key, None),
                Self::SetTaint(taint) => ("taint", &taint.key, Some(taint.effect)),
                Self::RemoveTaint(key, effect) => ("taint", key, *effect),
                Self::Reserve(key, _) | Self::Unreserve(key) => ("reservation", key, None),
            };
            if !seen.insert((what, key, effect)) {
                return Err(Invalid::new(what, key, "it is given more than once"));
            }
        }
        if edits.len() > MOST_ENTRIES {
            return Err(Invalid::new("edit", "", EditError::TooMany.to_string()));
        }
        Ok(())
    }
}

impl OperatorSettings {
    /// The settings after `edits`, on a node whose present state is `current`.
    pub fn edited(
        &self,
        edits: &[Edit],
        current: &Derived,
        overwrite: bool,
    ) -> Result<Self, EditError> {
        let mut settings = self.clone();
        for edit in edits {
            settings.apply(edit, current, overwrite)?;
        }
        settings.note_edits_by_hand(self, edits.iter().filter_map(Slot::set_by));
        settings.check_size().map(|()| settings)
    }

    pub(crate) fn check_size(&self) -> Result<(), EditError> {
        let Self { labels, annotations, taints, reserved, .. } = self;
        let bytes: usize = annotations.iter().map(|(key, value)| key.len() + value.len()).sum();
        match labels.len() + annotations.len() + taints.len() + reserved.len() {
            count if count > MOST_ENTRIES => Err(EditError::TooMany),
            _ if bytes > MOST_ANNOTATION_BYTES => Err(EditError::TooLarge),
            _ => Ok(()),
        }
    }

    pub(crate) fn set_taint(&mut self, taint: &Taint) {
        match self.taints.iter_mut().find(|old| old.same_slot(taint)) {
            Some(old) => *old = taint.clone(),
            None => self.taints.push(taint.clone()),
        }
    }

    fn apply(&mut self, edit: &Edit, current: &Derived, overwrite: bool) -> Result<(), EditError> {
        let may_replace = |what: String, old: &str, origin: &Source, new: &str| {
            if overwrite || old == new {
                return Ok(());
            }
            Err(EditError::WouldOverwrite { what, value: old.to_string(), origin: origin.clone() })
        };
        match edit {
            Edit::SetLabel(key, value) => {
                if let Some(old) = current.labels.get(key) {
                    may_replace(format!("label {key}"), &old.value, &old.source, value)?;
                }
                self.labels.insert(key.clone(), value.clone());
            }
            Edit::RemoveLabel(key) => {
                if let (None, Some(label)) = (self.labels.remove(key), current.labels.get(key)) {
                    let (what, origin) = (format!("label {key}"), label.source.clone());
                    return Err(EditError::NotOperators { what, origin });
                }
            }
            Edit::SetTaint(taint) => {
                if let Some(old) = current.taints.iter().find(|old| old.value.same_slot(taint)) {
                    let what = format!("taint {}:{}", taint.key, taint.effect);
                    may_replace(what, &old.value.value, &old.source, &taint.value)?;
                }
                self.set_taint(taint);
            }
            Edit::Annotate(key, value) => {
                if let Some(old) = current.annotations.get(key) {
                    may_replace(format!("annotation {key}"), &old.value, &old.source, value)?;
                }
                self.annotations.insert(key.clone(), value.clone());
            }
            Edit::RemoveAnnotation(key) => {
                if let (None, Some(old)) =
                    (self.annotations.remove(key), current.annotations.get(key))
                {
                    let (what, origin) = (format!("annotation {key}"), old.source.clone());
                    return Err(EditError::NotOperators { what, origin });
                }
            }
            Edit::RemoveTaint(key, effect) => self.remove_taint(key, *effect, current)?,
            Edit::Reserve(resource, amount) => {
                if !current.capacity.contains_key(resource) {
                    return Err(EditError::NoSuchResource(resource.clone()));
                }
                self.reserved.insert(resource.clone(), *amount);
            }
            Edit::Unreserve(resource) => drop(self.reserved.remove(resource)),
        }
        Ok(())
    }

    fn remove_taint(
        &mut self,
        key: &LabelKey,
        effect: Option<Effect>,
        current: &Derived,
    ) -> Result<(), EditError> {
        let is_meant =
            |taint: &Taint| taint.key == *key && effect.is_none_or(|e| e == taint.effect);
        if self.taints.iter().any(is_meant) {
            self.taints.retain(|taint| !is_meant(taint));
            return Ok(());
        }
        Err(match current.taints.iter().find(|taint| is_meant(&taint.value)) {
            Some(taint) => EditError::NotOperators {
                what: format!("taint {}", taint.value),
                origin: taint.source.clone(),
            },
            None => {
                EditError::NoSuchTaint(effect.map_or(key.to_string(), |e| format!("{key}:{e}")))
            }
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Sourced;

    fn node_with_rule_label() -> Derived {
        let source = Source::Rule("nic/fast".into());
        let label = Sourced { value: LabelValue::literal("true"), source };
        Derived {
            labels: [(LabelKey::literal("fast"), label)].into_iter().collect(),
            ..Derived::default()
        }
    }

    fn label(text: &str, overwrite: bool) -> Result<OperatorSettings, EditError> {
        let edits = [Edit::label(text).unwrap()];
        OperatorSettings::default().edited(&edits, &node_with_rule_label(), overwrite)
    }

    #[test]
    fn another_value_needs_overwrite() {
        assert!(matches!(label("fast=no", false), Err(EditError::WouldOverwrite { .. })));
        assert_eq!(label("fast=no", true).unwrap().labels["fast"].as_str(), "no");
        assert_eq!(label("size=", false).unwrap().labels["size"].as_str(), "");
    }

    #[test]
    fn removing_a_rules_label_names_the_rule() {
        assert!(label("fast-", false).unwrap_err().to_string().contains("rule:nic/fast"));
        assert_eq!(label("absent-", false), Ok(OperatorSettings::default()));
    }

    #[test]
    fn each_source_has_advice_that_can_be_followed() {
        let advice = |origin| EditError::NotOperators { what: "it".into(), origin }.to_string();
        assert!(advice(Source::BuiltIn).ends_with("--overwrite"));
        assert!(advice(Source::FeatureFile).ends_with("features.d"));
        assert!(advice(Source::System).ends_with("heard again"));
    }

    #[test]
    fn a_bare_key_removes_every_effect() {
        let apply = |settings: &OperatorSettings, texts: &[&str]| {
            let edits: Vec<_> = texts.iter().map(|text| Edit::taint(text).unwrap()).collect();
            settings.edited(&edits, &Derived::default(), false)
        };
        let both = apply(&OperatorSettings::default(), &["k=v:NoSchedule", "k:NoExecute"]).unwrap();
        assert_eq!(apply(&both, &["k:NoExecute-"]).unwrap().taints, both.taints[..1]);
        assert_eq!(apply(&both, &["k-"]).unwrap().taints, []);
        assert_eq!(apply(&both, &["x-"]), Err(EditError::NoSuchTaint("x".into())));
    }

    #[test]
    fn setting_and_removing_one_key_is_refused() {
        let edits = ["a=b", "a-"].map(|text| Edit::label(text).unwrap());
        assert!(Edit::check_distinct(&edits).is_err());
    }
}
