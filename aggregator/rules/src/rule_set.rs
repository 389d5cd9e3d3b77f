//! All that a fleet is derived with.

use std::sync::Arc;

use muster_model::{Sourced, Taint};

use crate::derive::{Memo, Verdicts};
use crate::settings::LabelFilter;
use crate::{Kind, LabelSettings, RuleObject};

/// Every rule object in running order, with the settings. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    objects: Arc<[Arc<RuleObject>]>,
    pub(crate) filter: Arc<LabelFilter>,
    pub(crate) memo: Arc<Memo>,
    pub(crate) verdicts: Arc<Verdicts>,
}

impl RuleSet {
    pub fn new(
        objects: impl IntoIterator<Item = Arc<RuleObject>>,
        settings: &LabelSettings,
    ) -> Self {
        let mut objects: Vec<_> = objects.into_iter().collect();
        objects.sort_by(|a, b| (a.kind(), a.name()).cmp(&(b.kind(), b.name())));
        let filter = LabelFilter::new(settings).into();
        Self { objects: objects.into(), filter, memo: Arc::default(), verdicts: Arc::default() }
    }

    pub fn of_kind(&self, kind: Kind) -> &[Arc<RuleObject>] {
        let rest = &self.objects[self.objects.partition_point(|object| object.kind() < kind)..];
        &rest[..rest.partition_point(|object| object.kind() == kind)]
    }

    /// By kind, then by name.
    pub fn objects(&self) -> &[Arc<RuleObject>] {
        &self.objects
    }

    /// Whether the rule that gave a taint is still there, and would still give it.
    pub fn may_give(&self, Sourced { value, source }: &Sourced<Taint>) -> bool {
        let rules = self.objects.iter().flat_map(|object| &object.rules);
        let mut taints = rules.filter(|rule| rule.source == *source).flat_map(|rule| &rule.taints);
        taints.any(|entry| entry.taint.as_ref() == Ok(value))
    }

    pub fn settings(&self) -> &LabelSettings {
        &self.filter.settings
    }
}
