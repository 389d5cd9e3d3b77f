//! Features, in the three shapes that NFD has.

use std::collections::{BTreeMap, BTreeSet};
use std::fmt;
use std::hash::BuildHasher;
use std::sync::{Arc, LazyLock, OnceLock, Weak};

use arcstr::ArcStr;
use muster_model::SweptMap;
use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

pub(crate) type Attributes = BTreeMap<ArcStr, ArcStr>;

/// `==` for short texts that mostly differ, where calling `memcmp` costs more than comparing.
#[inline]
pub(crate) fn same(one: &str, other: &str) -> bool {
    one.len() == other.len() && one.bytes().zip(other.bytes()).all(|(a, b)| a == b)
}

/// What is reported under one name, such as `cpu.cpuid`. It may have several shapes at once.
#[derive(Clone, Debug, Default)]
pub(crate) struct Feature {
    pub name: ArcStr,
    pub flags: Option<BTreeSet<ArcStr>>,
    pub attributes: Option<Attributes>,
    pub devices: Vec<Device>,
    /// Of all the devices' values.
    pub device_values: OnceLock<Sketch>,
}

/// A set of texts that may claim too much: enough to rule out most searches of a device list.
#[derive(Clone, Debug, Default)]
pub(crate) struct Sketch([u64; 8]);

impl Sketch {
    pub fn of<'a>(texts: impl Iterator<Item = &'a str>) -> Self {
        let mut sketch = Self::default();
        for bit in texts.map(|text| FxBuildHasher.hash_one(text) % 512) {
            sketch.0[bit as usize / 64] |= 1 << (bit % 64);
        }
        sketch
    }
}

impl Feature {
    pub fn of_flags<'a>(name: &str, flags: impl IntoIterator<Item = &'a String>) -> Self {
        let flags = Some(flags.into_iter().map(ArcStr::from).collect());
        Self { name: name.into(), flags, ..Self::default() }
    }

    pub fn of_attributes(name: &str, fields: Fields) -> Self {
        let attributes = Some(fields.0.into_iter().collect());
        Self { name: name.into(), attributes, ..Self::default() }
    }

    pub fn of_devices(name: &str, devices: impl IntoIterator<Item = Fields>) -> Self {
        let devices = devices.into_iter().map(|fields| Device::from(fields).shared()).collect();
        Self { name: name.into(), devices, ..Self::default() }
    }

    /// Adds the elements of `later`, whose attributes win.
    pub fn merge(&mut self, later: &Self) {
        if let Some(flags) = &later.flags {
            self.flags.get_or_insert_default().extend(flags.iter().cloned());
        }
        if let Some(attributes) = &later.attributes {
            self.attributes.get_or_insert_default().extend(attributes.clone());
        }
        self.devices.extend_from_slice(&later.devices);
        self.device_values = OnceLock::new();
    }

    pub fn bytes(&self) -> usize {
        /// A text's allocation, and its place in a collection.
        const OVERHEAD: usize = 40;
        let attributes = self.attributes.iter().flatten().flat_map(|(key, value)| [key, value]);
        let fields =
            self.devices.iter().flat_map(|it| &*it.0).flat_map(|(key, value)| [key, value]);
        let texts = self.flags.iter().flatten().chain(attributes).chain(fields);
        texts.map(|text| OVERHEAD + text.len()).sum()
    }

    pub fn attribute(&self, name: &str) -> Option<&ArcStr> {
        self.attributes.as_ref()?.get(name)
    }

    /// False only if no device has any of `values`.
    pub fn may_have_any(&self, values: &Sketch) -> bool {
        let own = self.device_values.get_or_init(|| {
            Sketch::of(self.devices.iter().flat_map(|device| &*device.0).map(|pair| &*pair.1))
        });
        own.0.iter().zip(&values.0).any(|(own, wanted)| own & wanted != 0)
    }

    pub fn has_flag(&self, name: &str) -> bool {
        self.flags.as_ref().is_some_and(|flags| flags.contains(name))
    }
}

/// One instance of a feature, or one element that a term selected. Sorted by attribute.
#[derive(Clone, Debug, PartialEq, Eq)]
pub(crate) struct Device(pub Arc<[(ArcStr, ArcStr)]>);

impl Device {
    /// A flag or an attribute, as templates see it.
    pub fn element(name: &ArcStr, value: Option<&ArcStr>) -> Self {
        let name = (arcstr::literal!("Name"), name.clone());
        match value {
            Some(value) => Self([name, (arcstr::literal!("Value"), value.clone())].into()),
            None => Self([name].into()),
        }
    }

    /// The copy that other sections use. Real machines of one model differ in only a few of their devices.
    fn shared(self) -> Self {
        type Pool = SweptMap<u64, Weak<[(ArcStr, ArcStr)]>>;
        static POOL: LazyLock<Mutex<Pool>> = LazyLock::new(Mutex::default);
        let (hash, mut pool) = (FxBuildHasher.hash_one(&self.0), POOL.lock());
        if let Some(known) = pool.get(&hash).and_then(Weak::upgrade).filter(|it| *it == self.0) {
            return Self(known);
        }
        pool.swept(|it| it.strong_count() > 0).insert(hash, Arc::downgrade(&self.0));
        self
    }

    pub fn get(&self, name: &str) -> Option<&ArcStr> {
        self.0.iter().find(|(key, _)| same(key, name)).map(|(_, value)| value)
    }
}

impl From<Fields> for Device {
    fn from(Fields(mut fields): Fields) -> Self {
        fields.sort();
        Self(fields.into())
    }
}

impl fmt::Display for Device {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &*self.0 {
            [(key, name)] if key == "Name" => f.write_str(name),
            [(key, name), (_, value)] if key == "Name" => write!(f, "{name}={value}"),
            fields => {
                let fields: Vec<_> = fields.iter().map(|(k, v)| format!("{k}={v}")).collect();
                write!(f, "{{{}}}", fields.join(", "))
            }
        }
    }
}

/// Collects attributes, leaving out those that are unknown.
#[derive(Default)]
pub(crate) struct Fields(pub Vec<(ArcStr, ArcStr)>);

impl Fields {
    pub fn known(mut self, name: &str, value: Option<impl fmt::Display>) -> Self {
        self.0.extend(value.map(|value| (name.into(), arcstr::format!("{value}"))));
        self
    }

    pub fn set(self, name: &str, value: impl fmt::Display) -> Self {
        self.known(name, Some(value))
    }

    /// The inventory spells unknown text as empty.
    pub fn text(self, name: &str, value: &str) -> Self {
        self.known(name, Some(value).filter(|value| !value.is_empty()))
    }
}

impl<K: Into<ArcStr>, V: Into<ArcStr>> FromIterator<(K, V)> for Fields {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(pairs: I) -> Self {
        Self(pairs.into_iter().map(|(key, value)| (key.into(), value.into())).collect())
    }
}
