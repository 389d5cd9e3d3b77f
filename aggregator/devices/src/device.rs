//! Devices as selectors see them.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, LazyLock};

use muster_model::{ArcStr, Interned, LabelKey, Pool, Quantity};
use serde::{Deserialize, Serialize};

/// Attributes that tell one device from a like one.
const MARKS: [&str; 7] = ["uuid", "parentUUID", "mac", "ipv4", "ipv6", "serial", "wwid"];

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub enum Attribute {
    Bool(bool),
    Int(i64),
    Text(ArcStr),
    Version(ArcStr),
    Amount(Quantity),
    /// Each node has its own, among its [`Marks`].
    Mark,
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Bool(flag) => flag.fmt(f),
            Self::Int(number) => number.fmt(f),
            Self::Text(text) | Self::Version(text) => text.fmt(f),
            Self::Amount(amount) => amount.fmt(f),
            Self::Mark => Ok(()),
        }
    }
}

/// By domain and name.
pub type Domains = BTreeMap<ArcStr, BTreeMap<ArcStr, Attribute>>;

/// All that a selector can see of a device.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Traits {
    pub driver: ArcStr,
    pub attributes: Domains,
    pub capacity: Domains,
}

/// A device's UUID and the like: the names and values, in its driver's domain.
pub type Marks = Vec<(ArcStr, ArcStr)>;

impl Traits {
    pub fn of_driver(driver: ArcStr) -> Self {
        Self { driver, ..Self::default() }
    }

    /// A name without a domain is in the driver's.
    pub fn set(&mut self, name: &str, value: Attribute) {
        let (domain, name) = name.split_once('/').unwrap_or((&self.driver, name));
        let is_capacity = matches!(value, Attribute::Amount(_));
        let domains = if is_capacity { &mut self.capacity } else { &mut self.attributes };
        domains.entry(domain.into()).or_default().insert(name.into(), value);
    }

    pub fn attribute(&self, name: &str) -> Option<&Attribute> {
        let (domain, name) = name.split_once('/').unwrap_or((&self.driver, name));
        self.attributes.get(domain)?.get(name)
    }

    /// Leaves what like devices have in common.
    pub fn take_marks(&mut self) -> Marks {
        let own = self.attributes.get_mut(&self.driver).into_iter().flatten();
        let take = |(name, value): (&ArcStr, &mut Attribute)| {
            let Attribute::Text(text) = value.clone() else { return None };
            *value = Attribute::Mark;
            Some((name.clone(), text))
        };
        own.filter(|(name, _)| MARKS.contains(&name.as_str())).filter_map(take).collect()
    }

    pub fn with_marks(&self, marks: &Marks) -> Self {
        let mut traits = self.clone();
        if let Some(own) = traits.attributes.get_mut(&self.driver) {
            own.retain(|_, value| *value != Attribute::Mark);
        }
        marks.iter().for_each(|(name, text)| traits.set(name, Attribute::Text(text.clone())));
        traits
    }
}

#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Device {
    /// Unique in its pool.
    pub name: ArcStr,
    pub traits: Traits,
    /// Its pool's place among those of its [`Supply`].
    pub pool: usize,
    /// The resource of which it is one, such as `nvidia.com/gpu`.
    pub resource: Option<LabelKey>,
    /// Its number among its driver's cards.
    pub index: Option<u32>,
    /// What it lies under, from the NUMA node down.
    pub place: Vec<ArcStr>,
}

/// A node's devices, less all that tells it from a like node.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Layout {
    /// In the order in which they are given out.
    pub devices: Vec<Device>,
    /// Those that are there and cannot be given, each with why.
    pub withheld: Vec<(Device, ArcStr)>,
    /// The pools that lack some of their slices, each with its driver.
    pub incomplete_pools: Vec<(usize, ArcStr)>,
    /// The pools that list a name twice, each with that name.
    pub invalid_pools: Vec<(usize, ArcStr)>,
    /// Whether Muster made them of an inventory. A fact that one of them lacks then stops no search.
    pub is_discovered: bool,
}

pub type SharedLayout = Arc<Interned<Layout>>;

impl Layout {
    pub fn shared(self) -> SharedLayout {
        static POOL: LazyLock<Pool<Layout>> = LazyLock::new(Pool::default);
        POOL.intern(self)
    }
}

/// The devices of one node. They may be worked out only when they are first asked for.
pub trait Supply: Send + Sync {
    fn layout(&self) -> &SharedLayout;
    /// For each of the layout's devices.
    fn marks(&self) -> &[Marks];
    fn pool_name(&self, pool: usize) -> &str;

    /// What the device is known by wherever it is plugged in.
    fn uuid(&self, device: usize) -> Option<&ArcStr> {
        let marks = self.marks().get(device)?;
        let named = |name| marks.iter().find(|(own, _)| own == name).map(|(_, text)| text);
        ["uuid", "wwid", "mac"].into_iter().find_map(named)
    }
}

impl fmt::Debug for dyn Supply {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str("Supply")
    }
}

/// A supply that is written out.
pub struct Shelf {
    pub layout: SharedLayout,
    pub marks: Vec<Marks>,
    pub pools: Vec<ArcStr>,
}

impl Supply for Shelf {
    fn layout(&self) -> &SharedLayout {
        &self.layout
    }

    fn marks(&self) -> &[Marks] {
        &self.marks
    }

    fn pool_name(&self, pool: usize) -> &str {
        self.pools.get(pool).map_or("", ArcStr::as_str)
    }
}
