//! What has become of the PCI functions behind which ports and disks are found.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use muster_parts::pci;
use muster_proto::v1::PciDevice;

use super::Entry;
use crate::Machine;
use crate::pairing::pair;
use crate::part::{Kind, Part};
use crate::parts::{is_lent, is_storage, parts};

const NVME_CLASS: &str = "0108";

#[derive(Clone, Copy, PartialEq)]
pub enum Standing {
    Gone,
    /// Handed to a guest or a program.
    Lent,
    /// It had a driver, and has none now.
    Unbound,
    Bound,
    /// It is there, and the machine has never said what drives it.
    Unstated,
}

pub struct Controllers<'a> {
    old: &'a Machine<'a>,
    new: &'a Machine<'a>,
    functions: OnceCell<HashMap<&'a str, &'a PciDevice>>,
    /// Where each function of the old inventory is now.
    moves: OnceCell<HashMap<String, Option<String>>>,
    unbound: HashSet<String>,
    /// Whether each disk controller that has lost its driver is NVMe.
    unbound_storage: Vec<bool>,
    /// The same of those that the host had, and has handed over.
    lent_storage: Vec<bool>,
}

impl<'a> Controllers<'a> {
    /// `judged` holds the entries of the PCI functions.
    pub(super) fn new(judged: &[Entry], old: &'a Machine<'a>, new: &'a Machine<'a>) -> Self {
        let (functions, moves, unbound, unbound_storage, lent_storage) = Default::default();
        let mut all = Self { old, new, functions, moves, unbound, unbound_storage, lent_storage };
        for Entry { expected, present_as, .. } in judged {
            let address = present_as.as_ref().filter(|_| expected.kind == Kind::Pci);
            let Some(function) = address.and_then(|address| all.at(address)) else { continue };
            let is_nvme = is_storage(&expected.role).then(|| expected.role == NVME_CLASS);
            if expected.driven && function.driver.is_empty() {
                all.unbound.insert(function.address.clone());
                all.unbound_storage.extend(is_nvme);
            } else if !expected.lent && is_lent(function) {
                all.lent_storage.extend(is_nvme);
            }
        }
        all
    }

    fn functions(&self) -> &HashMap<&'a str, &'a PciDevice> {
        self.functions.get_or_init(|| {
            let devices = self.new.pci().into_iter().flat_map(|pci| &pci.devices);
            devices.map(|device| (device.address.as_str(), device)).collect()
        })
    }

    fn at(&self, address: &str) -> Option<&'a PciDevice> {
        self.functions().get(address).copied()
    }

    pub fn nvme(&self) -> impl Iterator<Item = &'a PciDevice> {
        self.functions().values().copied().filter(|it| it.class_id == NVME_CLASS && pci::is_own(it))
    }

    pub fn are_unknown(&self) -> bool {
        self.functions().is_empty()
    }

    /// The function that had this address. A reboot may have renumbered it.
    pub fn find(&self, address: &str) -> Option<&'a PciDevice> {
        let moves = self.moves.get_or_init(|| {
            if !self.old.differs(self.new, "pci") {
                return HashMap::new();
            }
            let [old, new] =
                [self.old, self.new].map(|it| parts(it, Kind::Pci).unwrap_or_default());
            let places = pair(&old, &new).into_iter().map(|it| Some(new[it?].place.clone()));
            old.iter().map(|part| part.place.clone()).zip(places).collect()
        });
        self.at(moves.get(address).map_or(Some(address), Option::as_deref)?)
    }

    pub fn standing(&self, address: &str) -> Standing {
        self.standing_of(self.find(address))
    }

    pub fn standing_of(&self, function: Option<&PciDevice>) -> Standing {
        match function {
            None => Standing::Gone,
            Some(function) if is_lent(function) => Standing::Lent,
            Some(function) if !function.driver.is_empty() => Standing::Bound,
            Some(function) if self.unbound.contains(&function.address) => Standing::Unbound,
            Some(_) => Standing::Unstated,
        }
    }

    /// Brings the addresses of a port or disk that is away up to date.
    pub fn follow(&self, part: &mut Part) {
        let place = matches!(part.kind, Kind::Nic | Kind::Infiniband).then_some(&mut part.place);
        for address in place.into_iter().chain(&mut part.controllers) {
            if let Some(function) = self.find(address) {
                address.clone_from(&function.address);
            }
        }
    }

    pub fn count_lent_storage(&self, nvme: bool) -> usize {
        self.lent_storage.iter().filter(|is_nvme| **is_nvme == nvme).count()
    }

    pub fn has_unbound_storage(&self, nvme: bool) -> bool {
        self.unbound_storage.contains(&nvme)
    }
}
