//! Whether a part that is not in the inventory has been lost.

use std::cell::OnceCell;
use std::collections::{HashMap, HashSet};

use muster_parts::{disk, role};
use muster_proto::v1::{Disk, NetworkInterface, PciDevice};

use super::controllers::{Controllers, Standing};
use super::{Baseline, Entry, LossKind};
use crate::Machine;
use crate::part::{Kind, Part};
use crate::parts::{is_lasting_disk, is_lasting_port, is_lent, is_network, is_storage};

const USB_CLASS: &str = "0c03";

#[derive(Clone, Copy, PartialEq)]
pub enum Absence {
    /// It need not come back.
    Immaterial,
    /// No loss, but it is expected to be as good as before if it comes back.
    Excused,
    /// It is probably about to come back, and is excused if it does not.
    Awaited,
    /// It is probably about to come back, and is lost if it does not.
    Due,
    /// Lost, unless the PCI section is about to show that it was handed over.
    Doubtful,
    Lost,
}

/// Explains the absences of one kind of part.
pub struct Whereabouts<'a> {
    baseline: &'a Baseline,
    pub old: &'a Machine<'a>,
    new: &'a Machine<'a>,
    pub controllers: Controllers<'a>,
    port_places: OnceCell<HashSet<&'a str>>,
    /// The addresses at which another function's port has turned up, each with the function that
    /// the port was thought to have, if that is still there.
    taken_places: HashMap<String, Option<&'a PciDevice>>,
    /// The NVMe controllers, by serial or name, whose namespaces have been excused.
    excused_nvme: HashSet<String>,
    /// The ports that are present, but may come and go, by name.
    passing_ports: OnceCell<HashMap<&'a str, &'a NetworkInterface>>,
    /// The same of disks, by name and by serial.
    passing_disks: OnceCell<HashMap<&'a str, &'a Disk>>,
}

impl<'a> Whereabouts<'a> {
    /// `judged` holds the entries of the kinds that have been advanced already.
    pub(super) fn new(
        baseline: &'a Baseline,
        judged: &[Entry],
        old: &'a Machine<'a>,
        new: &'a Machine<'a>,
    ) -> Self {
        Self {
            baseline,
            old,
            new,
            controllers: Controllers::new(judged, old, new),
            port_places: OnceCell::new(),
            taken_places: HashMap::new(),
            excused_nvme: HashSet::new(),
            passing_ports: OnceCell::new(),
            passing_disks: OnceCell::new(),
        }
    }

    pub fn has_booted(&self) -> bool {
        self.new.has_booted_since(self.old)
    }

    /// Whether `part` is accounted for elsewhere, so that `newcomer` does not stand in for it.
    pub fn is_away(&self, part: &Part, newcomer: &Part) -> bool {
        let is_withheld = |address: &String| {
            matches!(self.controllers.standing(address), Standing::Lent | Standing::Unbound)
        };
        match part.kind {
            Kind::Disk => {
                part.is_other_than(newcomer)
                    && !part.controllers.is_empty()
                    && part.controllers.iter().all(is_withheld)
            }
            Kind::Nic if part.place != newcomer.place && !part.has_serial_of(newcomer) => {
                let function = self.controllers.find(&part.place);
                function.is_some_and(|it| it.address != newcomer.place)
                    && self.controllers.standing(&part.place) != Standing::Unstated
            }
            _ => false,
        }
    }

    /// When one of two like cards is pulled, the other may get its address.
    pub fn note_moves(&mut self, wanted: &[Part], partners: &[Option<usize>], present: &[Part]) {
        let pairs =
            wanted.iter().zip(partners).filter_map(|(was, it)| Some((was, &present[(*it)?])));
        for (was, is) in pairs.filter(|(was, is)| was.kind == Kind::Nic && was.place != is.place) {
            let vacated = self.controllers.find(&was.place);
            if vacated.is_none_or(|it| it.address != is.place) {
                self.taken_places.insert(is.place.clone(), vacated);
            }
        }
    }

    /// The function that is left for a port. Like cards can be told apart only by their ports, so
    /// one whose function has turned out to be another's has the one that the other was given.
    fn function_of_port(&self, place: &str) -> Option<&'a PciDevice> {
        let next = |it: &&PciDevice| *self.taken_places.get(&it.address)?;
        let chain = std::iter::successors(self.controllers.find(place), next);
        let mut chain = chain.take(self.taken_places.len() + 1);
        chain.find(|it| !self.taken_places.contains_key(&it.address))
    }

    /// Brings the addresses of a part that is away up to date.
    pub fn follow(&self, part: &mut Part) {
        match self.function_of_port(&part.place).filter(|_| part.kind == Kind::Nic) {
            Some(function) => part.place.clone_from(&function.address),
            None => self.controllers.follow(part),
        }
    }

    pub(super) fn explain(&mut self, entry: &Entry) -> Absence {
        let part = &entry.expected;
        let was_lost = entry.loss.as_ref().is_some_and(|loss| {
            loss.certain && entry.present_as.is_none() && loss.kind == LossKind::of(part)
        });
        match part.kind {
            Kind::Pci if was_lost => Absence::Lost,
            Kind::Pci => self.of_function(part, entry.present_as.is_some()),
            Kind::Nic if self.is_passing_port(part) => Absence::Immaterial,
            Kind::Nic => self.of_port(entry, was_lost),
            Kind::Infiniband => self.of_infiniband(entry),
            Kind::Disk if self.is_passing_disk(part) => Absence::Immaterial,
            // A disk that died earlier is not explained by a controller that is handed over later.
            Kind::Disk if was_lost => Absence::Lost,
            Kind::Disk => self.of_disk(entry),
            _ => Absence::Lost,
        }
    }

    /// A new kernel or release may find that a port is not the machine's own, on every machine at
    /// once. It is still there, or else was never to be missed.
    fn is_passing_port(&self, port: &Part) -> bool {
        let passing = self.passing_ports.get_or_init(|| {
            let interfaces = self.new.network().into_iter().flat_map(|it| &it.interfaces);
            interfaces.filter(|it| !is_lasting_port(it)).map(|it| (&*it.name, it)).collect()
        });
        let is_same =
            |it: &&NetworkInterface| it.driver == port.model && it.pci_address == port.place;
        let (name, driver) = (port.name.clone(), port.model.clone());
        let remembered = NetworkInterface { name, driver, physical: true, ..Default::default() };
        passing.get(&*port.name).is_some_and(is_same)
            || !muster_parts::port::could_be_own(&remembered)
            || !is_lasting_port(&remembered)
    }

    /// Likewise, a disk may turn out to be removable, on a SAN, or a second path.
    fn is_passing_disk(&self, part: &Part) -> bool {
        let passing = self.passing_disks.get_or_init(|| {
            let Some(storage) = self.new.joint_storage() else { return HashMap::new() };
            let paths = storage.other_devices.iter().filter(|it| it.role == role::SECOND_PATH);
            let disks =
                storage.disks.iter().filter(|it| !is_lasting_disk(it, self.new)).chain(paths);
            let serial = |name| Some(&**self.new.identity()?.disk_serials.get(name)?);
            let ids = |it: &'a Disk| {
                // A path has its disk's serial, as do that drive's other namespaces.
                let serial = serial(&it.name).filter(|_| it.role != role::SECOND_PATH);
                serial.into_iter().chain([&*it.name]).map(move |id| (id, it))
            };
            disks.flat_map(ids).collect()
        });
        let is_same = |it: &&Disk| it.size_bytes == part.size && it.model.starts_with(&part.model);
        let (name, model) = (part.name.clone(), part.model.clone());
        [&part.name, &part.serial].iter().any(|id| passing.get(id.as_str()).is_some_and(is_same))
            || !disk::is_fixed(&Disk { name, model, transport: "sas".into(), ..Disk::default() })
    }

    /// A card is missed in its own right only if no port or disk will be missed for it.
    fn of_function(&self, part: &Part, was_present: bool) -> Absence {
        let is_network = is_network(&part.role);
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

    /// Whether the machine may not have come to this part yet.
    fn is_starting(&self, entry: &Entry) -> bool {
        entry.wait.is_some() || self.has_booted()
    }

    fn of_port(&self, entry: &Entry, was_lost: bool) -> Absence {
        let place = &entry.expected.place;
        let function = self.controllers.find(place);
        if function.is_some_and(|it| it.class_id == USB_CLASS) {
            return Absence::Immaterial;
        }
        let left = self.function_of_port(place);
        let is_taken = function.is_some() && left.is_none();
        let is_off_pci = place.is_empty() || self.controllers.are_unknown();
        match self.controllers.standing_of(left) {
            Standing::Lent if !was_lost || left.is_some_and(|it| self.may_be_back(it)) => {
                Absence::Excused
            }
            _ if was_lost || is_taken => Absence::Lost,
            Standing::Gone if is_off_pci && self.is_starting(entry) => Absence::Due,
            Standing::Gone => Absence::Lost,
            Standing::Bound if self.is_starting(entry) => Absence::Awaited,
            // The card and its driver are there, so the port is in another network namespace.
            Standing::Bound | Standing::Lent => Absence::Excused,
            Standing::Unbound => Absence::Due,
            Standing::Unstated if self.is_starting(entry) => Absence::Due,
            Standing::Unstated => Absence::Doubtful,
        }
    }

    /// Whether a function that is handed over at a lost port's address may be that port's. One that
    /// was at work while the port was missing has only been given the address.
    fn may_be_back(&self, function: &PciDevice) -> bool {
        let mut before = self.old.pci().into_iter().flat_map(|pci| &pci.devices);
        is_network(&function.class_id)
            && !before.any(|it| it.address == function.address && !it.driver.is_empty())
    }

    /// If the card is gone, its PCI function or its interface tells.
    fn of_infiniband(&self, entry: &Entry) -> Absence {
        match self.controllers.standing(&entry.expected.place) {
            Standing::Gone | Standing::Lent => Absence::Excused,
            Standing::Unbound if entry.present_as.is_some() => Absence::Awaited,
            _ if self.is_starting(entry) => Absence::Awaited,
            _ => Absence::Excused,
        }
    }

    fn of_disk(&mut self, entry: &Entry) -> Absence {
        let disk = &entry.expected;
        // A controller that has come back from a guest has to find its disks again.
        let was_excused = entry.present_as.is_none() && entry.loss.is_none();
        let unexplained =
            if was_excused || self.is_starting(entry) { Absence::Due } else { Absence::Doubtful };
        if disk.controllers.is_empty() || self.controllers.are_unknown() {
            return self.of_unplaced_disk(disk, unexplained);
        }
        let has =
            |standing| disk.controllers.iter().any(|it| self.controllers.standing(it) == standing);
        // Intel's VMD shows its drives, in a domain of five digits, only through its own driver.
        let is_behind_vmd = disk.controllers.iter().all(|it| it.find(':') > Some(4));
        if disk.nvme
            && !is_behind_vmd
            && self.is_starting(entry)
            && let Some(absence) = self.of_starting_drive(disk)
        {
            absence
        } else if has(Standing::Unbound)
            || is_behind_vmd && self.controllers.has_unbound_storage(false)
        {
            Absence::Due
        } else if has(Standing::Bound) || has(Standing::Unstated) {
            unexplained
        } else if has(Standing::Lent) {
            Absence::Excused
        } else {
            Absence::Lost
        }
    }

    /// Like controllers may have changed slots, and only their drives tell them apart. So a drive is
    /// due while any controller has yet to show one, and lost once all have shown others.
    fn of_starting_drive(&self, drive: &Part) -> Option<Absence> {
        let disks = &self.new.joint_storage()?.disks;
        let serving: HashSet<_> = disks.iter().flat_map(|disk| &disk.controllers).collect();
        let idle: Vec<_> =
            self.controllers.nvme().filter(|it| !serving.contains(&it.address)).collect();
        let has_sibling = self.new.identity()?.disk_serials.values().any(|it| *it == drive.serial);
        if drive.serial.is_empty() || has_sibling || idle.iter().any(|it| is_lent(it)) {
            return None;
        }
        Some(if idle.is_empty() { Absence::Lost } else { Absence::Due })
    }

    /// For a report that does not say which controller a disk is on. Each NVMe controller that was
    /// handed over accounts for the namespaces of one, and any other for all the other disks.
    fn of_unplaced_disk(&mut self, disk: &Part, unexplained: Absence) -> Absence {
        let lent = self.controllers.count_lent_storage(disk.nvme);
        let by_name = disk.name.rsplit_once('n').map_or("", |(controller, _)| controller);
        let drive = if disk.serial.is_empty() { by_name } else { &disk.serial };
        if disk.nvme && self.excused_nvme.len() < lent {
            self.excused_nvme.insert(drive.into());
        }
        let is_excused = if disk.nvme { self.excused_nvme.contains(drive) } else { lent > 0 };
        if is_excused {
            Absence::Excused
        } else if self.controllers.has_unbound_storage(disk.nvme) {
            Absence::Due
        } else if self.controllers.are_unknown() && unexplained == Absence::Doubtful {
            Absence::Lost
        } else {
            unexplained
        }
    }
}
