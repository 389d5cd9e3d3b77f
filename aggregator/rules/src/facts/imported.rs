//! What `NodeFeature` objects add to a node, merged as NFD's master merges them.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use muster_proto::v1::{FeatureElements, NodeFeatures};

use super::{BACK_REFERENCES, Feature, Fields};
use crate::outputs::Entry;

#[derive(Debug, Default)]
pub(crate) struct Imported {
    /// The last of a key wins.
    pub labels: Vec<Entry>,
    /// By name.
    pub features: Vec<Feature>,
}

impl Imported {
    pub fn new(all: &NodeFeatures) -> Self {
        let (mut labels, mut features) = (Vec::new(), BTreeMap::<&str, Feature>::new());
        for object in &all.objects {
            let start = labels.len();
            labels.extend(object.labels.iter().map(|(k, v)| Entry::new(k.into(), v.into())));
            labels[start..].sort_by_key(Entry::has_prefix);
            for (name, elements) in object.features.iter().filter(|(name, _)| !is_reserved(name)) {
                let empty = || Feature { name: name.into(), ..Feature::default() };
                features.entry(name).or_insert_with(empty).merge(&feature(elements));
            }
        }
        Self { labels, features: features.into_values().collect() }
    }
}

/// Rules taint for what is in these, so only Muster's own verdicts may be.
fn is_reserved(name: &str) -> bool {
    name.starts_with("hardware.") || name == BACK_REFERENCES
}

fn feature(FeatureElements { flags, attributes, instances }: &FeatureElements) -> Feature {
    // One that has no element at all must still answer `DoesNotExist`.
    let has_attributes = !attributes.is_empty() || flags.is_empty() && instances.is_empty();
    Feature {
        flags: (!flags.is_empty()).then(|| flags.iter().map(ArcStr::from).collect()),
        attributes: has_attributes.then(|| Fields::from_iter(attributes).0.into_iter().collect()),
        ..Feature::of_devices("", instances.iter().map(|it| it.attributes.iter().collect()))
    }
}
