//! Reads NFD's own description of a node, so that rules can be tried on what NFD saw.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use muster_model::yaml::{self, Field};

use super::{Device, Feature, Fields, SectionFacts};
use crate::builtin::BuiltIns;
use crate::outputs::Entry;

impl SectionFacts {
    /// Reads a `NodeFeature`, whose `spec.labels` stand in for the built-in labels.
    pub fn from_node_feature(object: &Field) -> yaml::Result<Self> {
        let spec = object.require("spec")?;
        spec.allow_only(&["features", "labels"])?;
        let mut features = BTreeMap::<&str, Feature>::new();
        if let Some(shapes) = spec.get("features")? {
            shapes.allow_only(&["flags", "attributes", "instances"])?;
            for (shape, named) in shapes.entries()?.filter(|(_, named)| !named.is_null()) {
                for (name, set) in named.entries()?.filter(|(_, set)| !set.is_null()) {
                    set.allow_only(&["elements"])?;
                    let feature = features.entry(name).or_default();
                    feature.name = name.into();
                    if let Some(elements) = set.get("elements")? {
                        read_elements(feature, shape, &elements)?;
                    }
                }
            }
        }
        let labels = pairs(spec.get("labels")?)?.0;
        let mut stand_ins: Vec<_> = labels.into_iter().map(|(k, v)| Entry::new(k, v)).collect();
        stand_ins.sort_by_key(Entry::has_prefix);
        Ok(Self {
            features: features.into_values().collect(),
            built_ins: Some(BuiltIns { stand_ins: Some(stand_ins), ..BuiltIns::default() }.into()),
            ..Self::default()
        })
    }

    pub(crate) fn is_node_feature(&self) -> bool {
        self.built_ins.as_ref().is_some_and(|built_ins| built_ins.stand_ins.is_some())
    }
}

fn read_elements(feature: &mut Feature, shape: &str, elements: &Field) -> yaml::Result<()> {
    match shape {
        "flags" => {
            feature.flags = Some(elements.entries()?.map(|(f, _)| ArcStr::from(f)).collect())
        }
        "attributes" => {
            feature.attributes = Some(pairs(Some(elements.clone()))?.0.into_iter().collect());
        }
        _ => {
            for instance in elements.items()? {
                instance.allow_only(&["attributes"])?;
                feature.devices.push(Device::from(pairs(instance.get("attributes")?)?));
            }
        }
    }
    Ok(())
}

fn pairs(map: Option<Field>) -> yaml::Result<Fields> {
    let Some(map) = map else { return Ok(Fields::default()) };
    let entries = map.entries()?.filter(|(_, value)| !value.is_null());
    entries.map(|(key, value)| Ok((key, value.text()?))).collect()
}
