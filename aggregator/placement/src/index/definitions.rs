//! The definitions that an index holds.

use std::sync::{Arc, LazyLock};

use muster_devices::Expression;
use muster_model::ArcStr;

use super::{Index, Table};
use crate::definition::{Body, DEVICE_CLASS, Definition, DefinitionKey, Shelf};

/// What the real drivers install, for the devices that come from inventories.
const BUILT_IN_CLASSES: [(&str, &str); 6] = [
    (
        "gpu.nvidia.com",
        "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'gpu'",
    ),
    (
        "mig.nvidia.com",
        "device.driver == 'gpu.nvidia.com' && device.attributes['gpu.nvidia.com'].type == 'mig'",
    ),
    ("gpu.amd.com", "device.driver == 'gpu.amd.com'"),
    ("gpu.intel.com", "device.driver == 'gpu.intel.com'"),
    ("dra.net", "device.driver == 'dra.net'"),
    ("nvme.muster", "device.driver == 'nvme.muster'"),
];

/// Each is there unless one of its name is defined. A cluster's export has none.
pub fn built_in_classes() -> &'static [(&'static str, [Expression; 1])] {
    static ALL: LazyLock<Vec<(&str, [Expression; 1])>> = LazyLock::new(|| {
        let compile = |(name, text)| Some((name, [Expression::compile(text).ok()?]));
        BUILT_IN_CLASSES.into_iter().filter_map(compile).collect()
    });
    &ALL
}

impl Index {
    /// Sets or removes the definition whose key has this text, and returns what was there.
    pub fn define(
        &mut self,
        key: &ArcStr,
        new: Option<Arc<Definition>>,
    ) -> Option<Arc<Definition>> {
        let old = self.definitions.get(key).cloned();
        match &new {
            Some(new) => self.definitions.insert(key.clone(), new.clone()),
            None => self.definitions.remove(key),
        }
        for (definition, is_added) in
            old.iter().map(|it| (it, false)).chain(new.iter().map(|it| (it, true)))
        {
            if let Some(shelf) = definition.shelf() {
                self.shelves.update(&shelf, |all| {
                    if is_added {
                        all.insert(key.clone(), definition.clone())
                    } else {
                        all.remove(key)
                    }
                    !all.is_empty()
                });
            }
            match &definition.body {
                Body::Slice(slice) => self.count_slice(&definition.key.name, slice, is_added),
                Body::Claim(_, grant) => self.count_grants(grant.iter(), is_added),
                Body::Priority { value, is_default: true, .. } => {
                    self.default_priorities.update(key, |own| {
                        *own = *value;
                        is_added
                    });
                }
                _ => {}
            }
        }
        old
    }

    /// As if it were applied. That leaves a cluster's volumes and their claims as they are.
    pub fn overlay(&mut self, definition: &Arc<Definition>) {
        let key = ArcStr::from(definition.key.to_string());
        let is_storage = matches!(definition.body, Body::Volume(_) | Body::VolumeClaim(_));
        if !(is_storage && self.export.is_some() && self.definitions.get(&key).is_some()) {
            self.define(&key, Some(definition.clone()));
        }
    }

    /// In no order.
    pub(crate) fn shelf<'a>(
        &'a self,
        shelf: &Shelf,
    ) -> impl Iterator<Item = &'a Arc<Definition>> + use<'a> {
        self.shelves.get(shelf).into_iter().flat_map(Table::values)
    }

    pub fn definition(&self, key: &str) -> Option<&Arc<Definition>> {
        self.definitions.get(key)
    }

    /// Whether `key` is a ResourceClaim that bound replicas have, and `new` would remove it or ask for other devices.
    pub fn would_upset_claim(&self, key: &DefinitionKey, new: Option<&Body>) -> bool {
        let (Some(Body::Claim(spec, status)), Some(namespace)) =
            (self.body(format_args!("{key}")), &key.namespace)
        else {
            return false;
        };
        !matches!(new, Some(Body::Claim(same, _)) if same == spec)
            && self.holdings.users(&format!("{namespace}/{}", key.name))
                > usize::from(status.is_some())
    }

    /// In no order.
    pub fn definitions(&self) -> impl Iterator<Item = &Arc<Definition>> {
        self.definitions.values()
    }

    pub(crate) fn body(&self, key: std::fmt::Arguments) -> Option<&Body> {
        self.definition(&key.to_string()).map(|definition| &definition.body)
    }

    pub(crate) fn device_class(&self, name: &str) -> Option<&[Expression]> {
        match self.body(format_args!("{DEVICE_CLASS}/{name}")) {
            Some(Body::Class(selectors)) => Some(selectors),
            _ if self.export.is_some() => None,
            _ => built_in_classes().iter().find(|it| it.0 == name).map(|it| &it.1[..]),
        }
    }
}
