//! Whether a part that is not in the inventory has been lost.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use muster_proto::v1::PciDevice;

use super::{Baseline, Entry, LossKind};
use crate::Machine;
use crate::part::{Kind, Part};
use crate::parts::{is_lent, parts};

const NVME_CLASS: &str = "0108";
const USB_CLASS: &str = "0c03";
const WIRELESS_CLASS: &str = "0280";

#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    /// It need not come back.
    Immaterial,
    /// No loss, but it is expected to be as good as before if it comes back.
    Excused,
    /// Lost, unless the PCI section is about to show that it was handed over.
    Doubtful,
    Lost,
}

/// Explains the absences of one kind of part.
pub struct Whereabouts<'a> {
    baseline: &'a Baseline,
    old: &'a Machine<'a>,
    new: &'a Machine<'a>,
    functions: OnceCell<HashMap<&'a str, &'a PciDevice>>,
    port_places: OnceCell<HashSet<&'a str>>,
    /// NVMe controllers that the host has handed over, less those that a disk has accounted for.
    lent_nvme_controllers: usize,
    has_lent_disk_controller: bool,
    /// The controllers, by serial or name, whose namespaces have been excused.
    excused_nvme: HashSet<String>,
    /// The serial and size of each disk that is present.
    paths: OnceCell<HashSet<(String, Option<u64>)>>,
    /// The parts that are present, but may come and go.
    passing: OnceCell<HashSet<Likeness>>,
}

/// A part's name or serial, with its make.
type Likeness = (String, String, Option<u64>);

fn likenesses(part: &Part) -> impl Iterator<Item = Likeness> {
    let ids = [&part.name, &part.serial].into_iter().filter(|id| !id.is_empty());
    ids.map(|id| (id.clone(), part.model.clone(), part.build_size()))
}

impl<'a> Whereabouts<'a> {
    /// `judged` holds the entries of the kinds that have been advanced already.
    pub(super) fn new(
        baseline: &'a Baseline,
        judged: &[Entry],
        old: &'a Machine<'a>,
        new: &'a Machine<'a>,
    ) -> Self {
        let mut whereabouts = Self {
            baseline,
            old,
            new,
            functions: OnceCell::new(),
            port_places: OnceCell::new(),
            lent_nvme_controllers: 0,
            has_lent_disk_controller: false,
            excused_nvme: HashSet::new(),
            paths: OnceCell::new(),
            passing: OnceCell::new(),
        };
        // A controller that has always been a guest's explains none of the host's disks.
        for Entry { expected, present_as, .. } in judged {
            let was_hosts = expected.kind == Kind::Pci && !expected.lent;
            let function = present_as.as_ref().filter(|_| was_hosts && is_storage(&expected.role));
            if function.and_then(|address| whereabouts.function(address)).is_some_and(is_lent) {
                match expected.role.as_str() {
                    NVME_CLASS => whereabouts.lent_nvme_controllers += 1,
                    _ => whereabouts.has_lent_disk_controller = true,
                }
            }
        }
        whereabouts
    }

    pub(super) fn explain(&mut self, entry: &Entry, present: &[Part]) -> Absence {
        let part = &entry.expected;
        let was_lost = entry.loss.as_ref().is_some_and(|loss| {
            loss.certain && entry.present_as.is_none() && loss.kind == LossKind::of(part)
        });
        match part.kind {
            Kind::Pci if was_lost => Absence::Lost,
            Kind::Pci => self.of_function(part, entry.present_as.is_some()),
            Kind::Nic | Kind::Disk if self.has_become_passing(part) => Absence::Immaterial,
            Kind::Nic => self.of_port(part),
            // Its driver may load late. If the card is gone, its PCI function tells.
            Kind::Infiniband => Absence::Excused,
            Kind::Disk => self.of_disk(part, present, was_lost),
            _ => Absence::Lost,
        }
    }

    /// A new kernel or agent may call a disk removable, or find that it is on a SAN, on every
    /// machine at once. It is still there.
    fn has_become_passing(&self, part: &Part) -> bool {
        let passing = self.passing.get_or_init(|| {
            let all = parts(self.new, part.kind).unwrap_or_default();
            all.iter().filter(|it| it.role.is_empty()).flat_map(likenesses).collect()
        });
        likenesses(part).any(|likeness| passing.contains(&likeness))
    }

    fn functions(&self) -> &HashMap<&'a str, &'a PciDevice> {
        self.functions.get_or_init(|| {
            let devices = self.new.pci().into_iter().flat_map(|pci| &pci.devices);
            devices.map(|device| (device.address.as_str(), device)).collect()
        })
    }

    fn function(&self, address: &str) -> Option<&'a PciDevice> {
        self.functions().get(address).copied()
    }

    /// A card is missed in its own right only if no port or disk will be missed for it.
    fn of_function(&self, part: &Part, was_present: bool) -> Absence {
        let is_network = part.role.starts_with("02") && part.role != WIRELESS_CLASS;
        let is_unseen_nic = is_network && !self.port_places().contains(part.place.as_str());
        if was_present && (is_unseen_nic || (part.lent && is_storage(&part.role))) {
            Absence::Lost
        } else if part.rate.is_some() && (is_network || is_storage(&part.role)) {
            Absence::Excused
        } else {
            Absence::Immaterial
        }
    }

    fn port_places(&self) -> &HashSet<&'a str> {
        self.port_places.get_or_init(|| {
            let seen = self.old.network().into_iter().flat_map(|network| &network.interfaces);
            let expected = self.baseline.0.iter().map(|entry| &entry.expected);
            let expected = expected.filter(|it| it.kind == Kind::Nic).map(|it| it.place.as_str());
            seen.map(|interface| interface.pci_address.as_str()).chain(expected).collect()
        })
    }

    fn of_port(&self, port: &Part) -> Absence {
        match self.function(&port.place) {
            None => Absence::Lost,
            Some(function) if function.class_id == USB_CLASS => Absence::Immaterial,
            Some(function) if is_lent(function) => Absence::Excused,
            Some(_) => Absence::Doubtful,
        }
    }

    fn of_disk(&mut self, disk: &Part, present: &[Part], was_lost: bool) -> Absence {
        let path = |disk: &Part| (disk.serial.clone(), disk.size);
        let paths = self.paths.get_or_init(|| present.iter().map(path).collect());
        if !disk.serial.is_empty() && paths.contains(&path(disk)) {
            // One of several paths to a disk that is still there.
            return Absence::Immaterial;
        }
        // A disk that died earlier is not explained by a controller that is handed over later.
        if was_lost {
            return Absence::Lost;
        }
        let is_excused =
            if disk.nvme { self.excuse_nvme(disk) } else { self.has_lent_disk_controller };
        if is_excused {
            Absence::Excused
        } else if self.functions().is_empty() {
            Absence::Lost
        } else {
            Absence::Doubtful
        }
    }

    /// Each controller that was handed over accounts for the namespaces of one.
    fn excuse_nvme(&mut self, disk: &Part) -> bool {
        let by_name = disk.name.rsplit_once('n').map_or("", |(controller, _)| controller);
        let controller = if disk.serial.is_empty() { by_name } else { &disk.serial };
        if self.lent_nvme_controllers > 0 && self.excused_nvme.insert(controller.into()) {
            self.lent_nvme_controllers -= 1;
        }
        self.excused_nvme.contains(controller)
    }
}

pub fn is_storage(class_id: &str) -> bool {
    class_id.starts_with("01")
}
