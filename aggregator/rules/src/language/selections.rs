//! What each term of a rule selected, by domain and feature: the data of its templates.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use muster_template::Data;

use crate::facts::Device;

#[derive(Default)]
pub(super) struct Selections(BTreeMap<ArcStr, BTreeMap<ArcStr, Vec<Device>>>);

impl Selections {
    pub fn of(&mut self, feature: &str) -> &mut Vec<Device> {
        let (domain, name) = feature.split_once('.').unwrap_or((feature, ""));
        self.0.entry(domain.into()).or_default().entry(name.into()).or_default()
    }

    pub fn into_data(self) -> Data {
        let list = |hits: Vec<Device>| Data::records(hits.into_iter().map(|device| device.0));
        let domain = |features: BTreeMap<_, _>| {
            Data::fields(features.into_iter().map(|(name, hits)| (name, list(hits))))
        };
        Data::fields(self.0.into_iter().map(|(name, features)| (name, domain(features))))
    }
}
