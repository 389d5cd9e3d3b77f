//! A node's hardware class, drift, findings and mismatches, which belong to no one section.

use std::sync::{LazyLock, OnceLock};

use muster_hardware::{DRIFT_LABEL, LossKind, MISMATCH_LABEL, class_of};
use muster_model::{LabelKey, LabelValue, Mismatch, label_value};

use super::{Feature, Fields, NodeView, SectionFacts};
use crate::builtin::BuiltIns;

pub(super) const INFO: &str = "hardware.info";
pub(super) const DRIFT: &str = "hardware.drift";
pub(super) const FINDING: &str = "hardware.finding";

pub(super) const MISMATCH: &str = "hardware.mismatch";
pub(super) static NO_MISMATCH: LazyLock<Feature> =
    LazyLock::new(|| Feature::of_devices(MISMATCH, []));
pub(super) static NO_FINDING: LazyLock<Feature> =
    LazyLock::new(|| Feature::of_devices(FINDING, []));
pub(super) static NO_DRIFT: LazyLock<Feature> = LazyLock::new(|| Feature::of_flags(DRIFT, []));

impl SectionFacts {
    /// What to add to the sections of a node that falls short of a spec, if it does.
    pub(crate) fn of_mismatches(mismatches: &[Mismatch]) -> Option<Self> {
        let describe = |it: &Mismatch| {
            Fields::default().set("spec", &it.spec).set("requirement", &it.requirement)
        };
        let feature =
            Feature::of_devices(MISMATCH, mismatches.iter().filter(|it| !it.unknown).map(describe));
        let machine = vec![(LabelKey::literal(MISMATCH_LABEL), label_value("true"))];
        (!feature.devices.is_empty()).then(|| Self {
            features: [feature].into(),
            built_ins: Some(BuiltIns { machine, ..BuiltIns::default() }.into()),
            ..Self::default()
        })
    }

    /// What to add to the sections of a node that has these losses, if it has any.
    pub fn of_drift(losses: impl Iterator<Item = LossKind>) -> Option<&'static Self> {
        const SETS: usize = 1 << LossKind::ALL.len();
        static BY_SET: [OnceLock<SectionFacts>; SETS] = [const { OnceLock::new() }; SETS];

        let bit = |kind: LossKind| 1usize << kind as usize;
        let set = losses.map(bit).reduce(|set, bit| set | bit)?;
        Some(BY_SET[set].get_or_init(|| {
            let kinds = LossKind::ALL.into_iter().filter(|kind| set & bit(*kind) != 0);
            let flags: Vec<_> = kinds.map(|kind| kind.as_str().to_owned()).collect();
            let machine = vec![(LabelKey::literal(DRIFT_LABEL), label_value("true"))];
            Self {
                features: [Feature::of_flags(DRIFT, &flags)].into(),
                built_ins: Some(BuiltIns { machine, ..BuiltIns::default() }.into()),
                ..Self::default()
            }
        }))
    }
}

impl NodeView<'_> {
    pub fn hardware_class(&self) -> Option<LabelValue> {
        class_of(self.sections.iter().filter_map(|section| section.class.as_deref()))
    }

    pub(super) fn describe_hardware(&self) -> Feature {
        let mut features = self.sections.iter().flat_map(|section| &section.features);
        let has_drifted = features.any(|feature| feature.name == DRIFT);
        let fields = Fields::default().known("class", self.hardware_class());
        Feature::of_attributes(INFO, fields.set("drift", has_drifted))
    }
}
