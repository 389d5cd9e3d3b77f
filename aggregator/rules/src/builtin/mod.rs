//! The labels and resources that a node has without any rule.

mod gpu;
mod machine;
mod nfd;

pub(crate) use machine::hostname_label;
use muster_hardware::CLASS_LABEL;
use muster_model::{LabelKey, LabelValue, Quantity, label_value};
use muster_proto::v1::Inventory;
use nfd::feature_labels;

use crate::LabelSettings;
use crate::facts::{Feature, NodeView};
use crate::outputs::Entry;
use crate::settings::LabelFilter;

pub(crate) type Label = (LabelKey, LabelValue);

/// What some sections give.
#[derive(Debug, Default)]
pub(crate) struct BuiltIns {
    /// Kubernetes' labels and `muster/*`, which no setting changes.
    pub machine: Vec<Label>,
    /// NFD's labels under the default settings.
    pub nfd: Vec<Label>,
    /// The labels of GPU vendors' labellers.
    pub gpu: Vec<Label>,
    /// The labels of feature files.
    pub local: Vec<Entry>,
    /// For a NodeFeature, its labels, which take the place of all others.
    pub stand_ins: Option<Vec<Entry>>,
    pub capacity: Vec<(LabelKey, Quantity)>,
}

impl BuiltIns {
    pub fn new(inventory: &Inventory, features: &[Feature]) -> Self {
        let settings = LabelSettings::default();
        let local = inventory.local.iter().flat_map(|local| &local.labels);
        let mut local: Vec<_> = local.map(|(k, v)| Entry::new(k.into(), v.into())).collect();
        local.sort_by_key(Entry::has_prefix);
        Self {
            machine: machine::labels(inventory),
            nfd: features.iter().flat_map(|feature| feature_labels(feature, &settings)).collect(),
            gpu: inventory.gpu.iter().flat_map(gpu::labels).collect(),
            local,
            stand_ins: None,
            capacity: machine::capacity(inventory),
        }
    }
}

/// The built-in labels of a whole node, as far as the settings allow them.
pub(crate) fn labels(node: &NodeView, filter: &LabelFilter) -> Vec<Label> {
    let mut labels = Vec::new();
    if filter.settings.has_source("gpu") {
        labels.extend(node.built_ins().flat_map(|section| &section.gpu).cloned());
    }
    if filter.is_default {
        labels.extend(node.built_ins().flat_map(|section| &section.nfd).cloned());
    } else {
        let reported = node.sections.iter().flat_map(|section| &section.features);
        let features = reported.filter_map(|feature| node.own_feature(&feature.name));
        let of_worker = features.flat_map(|feature| feature_labels(feature, &filter.settings));
        labels.extend(of_worker.filter(|(key, _)| filter.is_on_worker_whitelist(key)));
        labels.retain(|(key, _)| filter.admit(key).is_ok());
    }
    labels.extend(node.built_ins().flat_map(|section| &section.machine).cloned());
    labels.extend(node.hardware_class().map(|class| (LabelKey::literal(CLASS_LABEL), class)));
    labels.push(hostname_label(node.name));
    labels
}

/// Collects labels, leaving out those whose key cannot be one, as NFD does.
#[derive(Default)]
struct LabelList(Vec<Label>);

impl LabelList {
    fn set(&mut self, key: &str, value: impl ToString) {
        let key = crate::settings::prefixed(key);
        self.0.extend(key.ok().map(|key| (key, label_value(&value.to_string()))));
    }

    fn known(&mut self, key: &str, value: Option<impl ToString>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }

    fn text(&mut self, key: &str, value: &str) {
        self.known(key, Some(value).filter(|value| !value.is_empty()));
    }

    fn flag(&mut self, key: &str, is_set: bool) {
        self.known(key, is_set.then_some(true));
    }
}
