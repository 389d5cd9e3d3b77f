//! What rules see of a node.

pub(crate) mod catalog;
mod extra;
mod feature;
mod hardware;
mod imported;
mod nfd;
mod node_feature;

use std::cell::OnceCell;
use std::sync::atomic::{AtomicU64, Ordering};

use arcstr::ArcStr;
pub(crate) use feature::{Device, Feature, Fields, Sketch, same};
use imported::Imported;
use muster_hardware::ClassFacts;
use muster_model::Name;
use muster_proto::v1::Inventory;
pub(crate) use nfd::page_size_name;

use crate::builtin::BuiltIns;

pub(crate) const BACK_REFERENCES: &str = "rule.matched";

/// The features and built-in labels of some sections of an inventory. They depend on nothing else,
/// so nodes with an equal section can share one.
#[derive(Debug, Default)]
pub struct SectionFacts {
    number: Number,
    pub(crate) features: Box<[Feature]>,
    /// Boxed, because every node has an identity section of its own, which gives no label.
    pub(crate) built_ins: Option<Box<BuiltIns>>,
    class: Option<Box<ClassFacts>>,
    imported: Option<Box<Imported>>,
    /// The port of each `usb.device`, by which it finds its serial in the identity section.
    usb_ports: Box<[ArcStr]>,
    usb_serials: Box<[(ArcStr, ArcStr)]>,
}

/// Never given twice, and never 0.
#[derive(Debug)]
struct Number(u64);

impl Default for Number {
    fn default() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }
}

impl SectionFacts {
    /// Whether no result can depend on them.
    pub fn is_empty(&self) -> bool {
        self.memo_key().is_none()
    }

    /// Roughly the memory that they take.
    pub fn bytes(&self) -> usize {
        let labels = self
            .built_ins
            .iter()
            .map(|it| it.machine.len() + it.nfd.len() + it.gpu.len() + it.local.len());
        let serials = self.usb_serials.iter().map(|(port, serial)| 64 + port.len() + serial.len());
        let labels = labels.chain(self.imported.iter().map(|it| it.labels.len()));
        self.features
            .iter()
            .chain(self.imported.iter().flat_map(|it| &it.features))
            .map(Feature::bytes)
            .chain(labels.map(|count| 200 * count))
            .chain(serials)
            .sum()
    }

    /// Equal for machines that rules cannot tell apart, but by their names and serials.
    pub(crate) fn memo_keys(sections: &[&Self]) -> Box<[u64]> {
        sections.iter().filter_map(|facts| facts.memo_key()).collect()
    }

    /// Equal only for the very same facts.
    pub(crate) fn numbers(sections: &[&Self]) -> Box<[u64]> {
        sections.iter().map(|facts| facts.number.0).collect()
    }

    /// Tells these facts from all others. Serials alone are all alike, since a result that has
    /// used them is not shared.
    fn memo_key(&self) -> Option<u64> {
        match self.built_ins.is_some() || self.class.is_some() || self.imported.is_some() {
            true => Some(self.number.0),
            false => (!self.usb_serials.is_empty()).then_some(0),
        }
    }

    pub fn new(section: &Inventory) -> Self {
        let Inventory { memory, gpu, network, storage, .. } = section;
        if memory.is_none() && gpu.is_none() && network.is_none() && storage.is_none() {
            return Self::of_completed(section);
        }
        let mut section = section.clone();
        muster_parts::complete(&mut section);
        if let Some((gpu, health)) = section.gpu.as_mut().zip(section.health.as_ref()) {
            muster_parts::health::mark_sick_gpus(gpu, &health.findings);
        }
        Self::of_completed(&section)
    }

    fn of_completed(section: &Inventory) -> Self {
        let mut features = nfd::features(section);
        features.extend(extra::features(section));
        let usb_devices = section.usb.iter().flat_map(|usb| &usb.devices);
        let usb_serials = section.identity.iter().flat_map(|identity| &identity.usb_serials);
        Self {
            number: Number::default(),
            built_ins: (!features.is_empty() || section.cabling.is_some())
                .then(|| BuiltIns::new(section, &features).into()),
            features: features.into(),
            class: ClassFacts::new(section).map(Box::new),
            imported: (section.node_features.as_ref())
                .filter(|all| !all.objects.is_empty())
                .map(|all| Imported::new(all).into()),
            usb_ports: usb_devices
                .flat_map(|device| nfd::usb_classes(device).map(|_| ArcStr::from(&device.port)))
                .collect(),
            usb_serials: usb_serials.map(|(port, serial)| (port.into(), serial.into())).collect(),
        }
    }
}

/// All features of one node, with what earlier rules gave.
pub(crate) struct NodeView<'a> {
    pub name: &'a Name,
    pub sections: &'a [&'a SectionFacts],
    /// Absent until a rule has ended without an error.
    back_references: Option<Feature>,
    system_name: OnceCell<Feature>,
    hardware_info: OnceCell<Feature>,
    usb_with_serials: OnceCell<Option<Feature>>,
    pub imported: Option<&'a Imported>,
    /// For each of its features, that one merged into the machine's own.
    merged: Vec<OnceCell<Feature>>,
}

impl<'a> NodeView<'a> {
    pub fn new(name: &'a Name, sections: &'a [&'a SectionFacts]) -> Self {
        let (system_name, hardware_info, usb_with_serials) = Default::default();
        let imported = sections.iter().find_map(|section| section.imported.as_deref());
        Self {
            name,
            sections,
            back_references: None,
            system_name,
            hardware_info,
            usb_with_serials,
            imported,
            merged: vec![OnceCell::new(); imported.map_or(0, |it| it.features.len())],
        }
    }

    /// Whether a rule has seen what tells this machine from like ones: its name, or a serial.
    pub fn has_shown_identity(&self) -> bool {
        self.system_name.get().is_some() || self.usb_with_serials.get().is_some_and(Option::is_some)
    }

    pub fn built_ins(&self) -> impl Iterator<Item = &'a BuiltIns> + use<'a> {
        self.sections.iter().filter_map(|section| section.built_ins.as_deref())
    }

    pub fn feature(&self, name: &str) -> Option<&Feature> {
        let (own, imported) =
            (self.own_feature(name), self.imported.map_or(&[][..], |it| &it.features));
        let Ok(index) = imported.binary_search_by(|it| it.name.as_str().cmp(name)) else {
            return own;
        };
        let Some(own) = own else { return Some(&imported[index]) };
        Some(self.merged[index].get_or_init(|| {
            let mut merged = own.clone();
            merged.merge(&imported[index]);
            merged
        }))
    }

    /// Without what `NodeFeature` objects add.
    pub fn own_feature(&self, name: &str) -> Option<&Feature> {
        let reported = || {
            let mut features = self.sections.iter().flat_map(|section| &section.features);
            features.find(|feature| feature.name == name)
        };
        match name {
            BACK_REFERENCES => self.back_references.as_ref(),
            "usb.device" => {
                let usb = reported()?;
                self.usb_with_serials.get_or_init(|| self.add_serials(usb)).as_ref().or(Some(usb))
            }
            // A NodeFeature has only the features that it lists.
            "system.name" if !self.sections.iter().any(|section| section.is_node_feature()) => {
                let fields = || Fields::default().set("nodename", self.name);
                Some(self.system_name.get_or_init(|| Feature::of_attributes(name, fields())))
            }
            hardware::INFO => Some(self.hardware_info.get_or_init(|| self.describe_hardware())),
            hardware::DRIFT => reported().or(Some(&hardware::NO_DRIFT)),
            hardware::FINDING => reported().or(Some(&hardware::NO_FINDING)),
            hardware::MISMATCH => reported().or(Some(&hardware::NO_MISMATCH)),
            _ => reported(),
        }
    }

    fn add_serials(&self, usb: &Feature) -> Option<Feature> {
        let ports = self.sections.iter().map(|s| &s.usb_ports).find(|ports| !ports.is_empty())?;
        let serials = self.sections.iter().map(|s| &s.usb_serials).find(|all| !all.is_empty())?;
        let devices = usb.devices.iter().zip(ports).map(|(device, port)| {
            let found = serials.binary_search_by(|(other, _)| other.cmp(port));
            Fields(device.0.to_vec()).text("serial", found.map_or("", |index| &serials[index].1))
        });
        Some(Feature::of_devices(&usb.name, devices))
    }

    /// Records a rule's labels and vars for later rules.
    pub fn remember<'p>(&mut self, pairs: impl IntoIterator<Item = (&'p ArcStr, &'p ArcStr)>) {
        let feature = self.back_references.get_or_insert_default();
        let pairs = pairs.into_iter().map(|(key, value)| (key.clone(), value.clone()));
        feature.attributes.get_or_insert_default().extend(pairs);
    }

    pub fn forget(&mut self) {
        self.back_references = None;
    }
}
