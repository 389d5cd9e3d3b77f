//! An inventory whose sections are decoded only if they are looked at.

use std::cell::OnceCell;
use std::collections::HashSet;

use muster_proto::v1::{self, Inventory};

pub struct Machine<'a> {
    sections: Vec<Section<'a>>,
    /// The memory and the disks, with the roles that only other sections reveal.
    joint_memory: OnceCell<Option<v1::Memory>>,
    joint_storage: OnceCell<Option<v1::Storage>>,
}

struct Section<'a> {
    kind: &'a str,
    data: &'a [u8],
    decoded: OnceCell<Box<Inventory>>,
}

macro_rules! accessors {
    ($($field:ident: $type:ident),*) => {
        $(pub(crate) fn $field(&self) -> Option<&v1::$type> {
            self.decoded(stringify!($field))?.$field.as_ref()
        })*
    };
}

impl<'a> Machine<'a> {
    /// Takes the kind and the bytes of each section.
    pub fn new(sections: impl IntoIterator<Item = (&'a str, &'a [u8])>) -> Self {
        let section = |(kind, data)| Section { kind, data, decoded: OnceCell::new() };
        let (joint_memory, joint_storage) = Default::default();
        Self { sections: sections.into_iter().map(section).collect(), joint_memory, joint_storage }
    }

    pub(crate) fn kinds(&self) -> impl Iterator<Item = &'a str> {
        self.sections.iter().map(|section| section.kind)
    }

    pub(crate) fn data(&self, kind: &str) -> Option<&'a [u8]> {
        self.section(kind).map(|section| section.data)
    }

    pub(crate) fn differs(&self, other: &Machine, kind: &str) -> bool {
        match (self.data(kind), other.data(kind)) {
            (Some(own), Some(others)) if std::ptr::eq(own, others) => false,
            (own, others) => own != others,
        }
    }

    fn section(&self, kind: &str) -> Option<&Section<'a>> {
        self.sections.iter().find(|section| section.kind == kind)
    }

    fn decoded(&self, kind: &str) -> Option<&Inventory> {
        let section = self.section(kind)?;
        Some(section.decoded.get_or_init(|| {
            let mut inventory = Inventory::from_section(kind, section.data).unwrap_or_default();
            muster_parts::complete(&mut inventory);
            inventory.into()
        }))
    }

    /// `None` unless the section `cue` calls for reading it together with `others`.
    fn joined(&self, cue: &str, others: &[&str]) -> Option<Inventory> {
        let mut joint = self.decoded(cue).filter(|it| muster_parts::joins_sections(it))?.clone();
        others
            .iter()
            .filter_map(|kind| self.decoded(kind))
            .for_each(|it| joint.overlay(it.clone()));
        muster_parts::complete(&mut joint);
        Some(joint)
    }

    /// The memory, with the nodes that a GPU has lent marked as such.
    pub fn joint_memory(&self) -> Option<&v1::Memory> {
        let joint =
            self.joint_memory.get_or_init(|| self.joined("memory", &["cpu", "gpu"])?.memory);
        joint.as_ref().or_else(|| self.memory())
    }

    /// The GPUs, with the drivers that only the PCI section states.
    pub fn joint_gpu(&self) -> Option<v1::Gpu> {
        self.joined("gpu", &["pci"]).map_or_else(|| self.gpu().cloned(), |joint| joint.gpu)
    }

    /// The storage, with each disk listed once however many paths lead to it.
    pub fn joint_storage(&self) -> Option<&v1::Storage> {
        let joint =
            self.joint_storage.get_or_init(|| self.joined("identity", &["storage"])?.storage);
        joint.as_ref().or_else(|| self.storage())
    }

    /// Whether the PCI section lacks a card that the GPU section, which may come later, still lists.
    pub fn has_vanishing_gpu(&self) -> bool {
        let Some((gpu, pci)) = self.gpu().zip(self.pci()) else { return false };
        let functions: HashSet<_> = pci.devices.iter().map(|function| &function.address).collect();
        gpu.devices
            .iter()
            .any(|card| !card.vendor_id.is_empty() && !functions.contains(&card.address))
    }

    pub(crate) fn has_booted_since(&self, earlier: &Machine) -> bool {
        let ids = || self.identity().zip(earlier.identity()).map(|(a, b)| [&a.boot_id, &b.boot_id]);
        self.differs(earlier, "identity")
            && ids().is_some_and(|[now, then]| now != then && !now.is_empty() && !then.is_empty())
    }

    /// One section as an inventory; empty if there is none.
    pub fn section_inventory(&self, kind: &str) -> Inventory {
        self.decoded(kind).cloned().unwrap_or_default()
    }

    accessors!(
        cpu: Cpu, memory: Memory, pci: Pci, gpu: Gpu, network: Network, storage: Storage, usb: Usb,
        kernel: Kernel, modules: Modules, system: System, local: Local, identity: Identity,
        probes: Probes, health: Health, cabling: Cabling, bmc: Bmc, node_features: NodeFeatures
    );
}
