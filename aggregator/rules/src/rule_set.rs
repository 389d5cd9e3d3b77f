//! All that a fleet is derived with.

use std::sync::Arc;

use muster_model::{Sourced, Taint};

use crate::derive::Memo;
use crate::settings::LabelFilter;
use crate::{LabelSettings, RuleObject};

/// Every rule object in running order, with the settings. Cheap to clone.
#[derive(Clone, Debug, Default)]
pub struct RuleSet {
    objects: Arc<[Arc<RuleObject>]>,
    pub(crate) filter: Arc<LabelFilter>,
    pub(crate) memo: Arc<Memo>,
}

impl RuleSet {
    pub fn new(
        objects: impl IntoIterator<Item = Arc<RuleObject>>,
        settings: &LabelSettings,
    ) -> Self {
        let mut objects: Vec<_> = objects.into_iter().collect();
        objects.sort_by(|a, b| (a.kind(), a.name()).cmp(&(b.kind(), b.name())));
        let filter = LabelFilter::new(settings).into();
        Self { objects: objects.into(), filter, memo: Arc::default() }
    }

    /// Rule objects by name, then groups by name.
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
