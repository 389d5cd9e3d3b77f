//! An inventory whose sections are decoded only if they are looked at.

use std::cell::OnceCell;

use muster_proto::v1::{self, Inventory};

pub struct Machine<'a> {
    sections: Vec<Section<'a>>,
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
        Self { sections: sections.into_iter().map(section).collect() }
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
        let decode = || Inventory::from_section(kind, section.data).unwrap_or_default().into();
        Some(section.decoded.get_or_init(decode))
    }

    accessors!(
        cpu: Cpu, memory: Memory, pci: Pci, gpu: Gpu, network: Network, storage: Storage, usb: Usb,
        kernel: Kernel, modules: Modules, system: System, local: Local, identity: Identity,
        probes: Probes
    );
}
