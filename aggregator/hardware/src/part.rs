//! One component of a machine, in the same shape whatever it is.

use muster_units::{binary, decimal};
use serde::{Deserialize, Serialize};

use crate::words::joined;

/// SCSI has room for 16 characters, of which the last may be a space.
const SHORTEST_CUT_MODEL: usize = 15;

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Kind {
    /// One PCI function.
    #[default]
    Pci,
    /// All processors together.
    Cpu,
    /// All memory together.
    Memory,
    Dimm,
    Gpu,
    Nic,
    Infiniband,
    Disk,
    Usb,
}

impl Kind {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Dimm => "dimm",
            Self::Nic => "nic",
            Self::Infiniband => "infiniband",
            Self::Disk => "disk",
            _ => self.section(),
        }
    }

    /// The section that lists parts of this kind.
    pub fn section(self) -> &'static str {
        match self {
            Self::Pci => "pci",
            Self::Cpu => "cpu",
            Self::Memory | Self::Dimm => "memory",
            Self::Gpu => "gpu",
            Self::Nic | Self::Infiniband => "network",
            Self::Disk => "storage",
            Self::Usb => "usb",
        }
    }
}

/// Unknown text is empty. Its serde form is stored, and views read it.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Part {
    pub kind: Kind,
    /// What the machine calls it now. A reboot may change this.
    pub name: String,
    /// Its PCI address, slot or port.
    pub place: String,
    /// Its serial, UUID or MAC address.
    pub serial: String,
    /// For a disk, its world-wide id, which tells the namespaces of one drive apart.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub wwid: String,
    /// For a disk, the PCI functions through which it is reached.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub controllers: Vec<String>,
    /// Equal for parts of one make, whatever drives them.
    pub model: String,
    /// The model, for people.
    pub product: String,
    /// Parts with one role can stand in for each other. Those that may come and go have none.
    pub role: String,
    /// Bytes; cores for the CPU; a NIC's highest speed.
    pub size: Option<u64>,
    /// Mb/s of a link that is up; lanes of a PCIe link; the CPU's threads.
    pub rate: Option<u64>,
    /// For a disk, whether it spins.
    pub spins: bool,
    /// For a disk, whether it is NVMe.
    pub nvme: bool,
    /// For a PCI function, whether it has been handed to a guest or a user-space driver.
    pub lent: bool,
    /// For a network or disk controller, whether it has a driver.
    pub driven: bool,
    /// For memory, whether the size leaves out what drivers lend. Early baselines hold MemTotal.
    pub is_own_size: bool,
    /// Settings whose changes are worth telling.
    #[serde(skip)]
    pub details: Vec<(&'static str, String)>,
}

impl Part {
    pub fn has_serial_of(&self, other: &Part) -> bool {
        !self.serial.is_empty() && self.serial == other.serial
    }

    /// Whether its serial, its WWID or its make shows that `other` is not this very part.
    pub fn is_other_than(&self, other: &Part) -> bool {
        let differ = |a: &str, b: &str| a != b && !a.is_empty() && !b.is_empty();
        differ(&self.serial, &other.serial)
            || differ(&self.wwid, &other.wwid)
            || self.is_other_make(other)
    }

    pub fn is_other_make(&self, other: &Part) -> bool {
        let (model, others) = (&self.model, &other.model);
        // Without its own page of names, an ATA disk's model is cut short.
        let is_cut = self.kind == Kind::Disk
            && model.len().min(others.len()) >= SHORTEST_CUT_MODEL
            && (model.starts_with(others) || others.starts_with(model));
        let is_known = !model.is_empty() && !others.is_empty();
        model != others && is_known && !is_cut && !self.has_serial_of(other)
    }

    /// The size, where it belongs to the make: two disks of one model name may differ in it.
    pub fn build_size(&self) -> Option<u64> {
        self.size.filter(|_| matches!(self.kind, Kind::Disk | Kind::Dimm))
    }

    /// What tells it from its neighbours: `S4X`, `eth0`, `0000:3b:00.0`.
    pub fn id(&self) -> &str {
        if self.kind == Kind::Disk && !self.serial.is_empty() { &self.serial } else { &self.name }
    }

    /// `disk S4X`, `eth0`, `GPU 0000:3b:00.0`.
    pub fn title(&self) -> String {
        let noun = match self.kind {
            Kind::Pci => "PCI device",
            Kind::Dimm => "memory module",
            Kind::Gpu => "GPU",
            Kind::Infiniband => "InfiniBand",
            Kind::Disk => "disk",
            Kind::Usb => "USB device",
            Kind::Cpu | Kind::Memory | Kind::Nic => "",
        };
        joined([noun, self.id()], " ")
    }

    /// All else that helps to find it, such as ` (sda, PM9A3, 3.84 TB)`.
    pub fn particulars(&self) -> String {
        let names = [&self.name, &self.product, &self.serial].map(String::as_str);
        let [name, product, serial] = names.map(|text| if text == self.id() { "" } else { text });
        let place = if self.place == self.name { "" } else { &self.place };
        match joined([name, product, &self.size_text(), place, serial], ", ").as_str() {
            "" => String::new(),
            particulars => format!(" ({particulars})"),
        }
    }

    pub fn in_full(&self) -> String {
        let noun = if self.kind == Kind::Nic && !self.role.is_empty() { "NIC " } else { "" };
        format!("{noun}{}{}", self.title(), self.particulars())
    }

    pub fn size_text(&self) -> String {
        match (self.kind, self.size) {
            (Kind::Disk, Some(bytes)) => decimal(bytes),
            (Kind::Memory | Kind::Dimm | Kind::Gpu, Some(bytes)) => binary(bytes),
            _ => String::new(),
        }
    }
}
