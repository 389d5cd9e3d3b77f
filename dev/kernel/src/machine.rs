//! The emulated machine as it truly is.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use self::Part::*;

pub const SATA_MODEL: &str = "Samsung SSD 870 EVO 1TB";
pub const SATA_FIRMWARE: &str = "SVT02B6Q";
pub const SLOTS: u8 = 10;

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Part {
    /// Two equal network cards, and a faster one.
    FirstNic,
    SecondNic,
    FastNic,
    /// Two equal NVMe drives.
    FirstDrive,
    SecondDrive,
    /// An NVMe drive with two equal namespaces, and the second of those.
    SplitDrive,
    Namespace,
    /// The two controllers of one NVMe drive.
    FirstPath,
    SecondPath,
    SataDisk,
    ScsiDisk,
}

pub const NICS: &[Part] = &[FirstNic, SecondNic, FastNic];
/// What sits in a slot. Equal cards are neighbours, so that turning them by one swaps their places.
pub const CARDS: &[Part] =
    &[FirstNic, SecondNic, FastNic, FirstDrive, SecondDrive, SplitDrive, FirstPath, SecondPath];
pub const HOT_PLUGGABLE: &[Part] = &[FirstNic, SecondNic, FastNic, FirstDrive, SecondDrive];
pub const DISKS: &[Part] = &[Namespace, SataDisk, ScsiDisk];

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum State {
    #[default]
    Working,
    Removed,
    UnderVfio,
    /// In another network namespace.
    InPod,
    Unlinked,
}

/// The kind of a loss, and the serial or hardware address of what is lost.
pub type Loss = (String, String);

impl Part {
    /// Its name in QEMU.
    pub fn id(self) -> String {
        format!("{self:?}")
    }

    pub fn serial(self) -> String {
        match self {
            FirstNic | SecondNic | FastNic => format!("52:54:00:00:01:{:02x}", self as u8),
            SplitDrive | Namespace => "SPLIT".into(),
            FirstPath | SecondPath => "MULTIPATH".into(),
            _ => self.id().to_uppercase(),
        }
    }

    pub fn driver(self) -> &'static str {
        match self {
            FirstNic | SecondNic => "e1000e",
            FastNic => "vmxnet3",
            _ => "nvme",
        }
    }
}

pub struct Machine {
    states: BTreeMap<Part, State>,
    slots: BTreeMap<Part, u8>,
}

impl Machine {
    pub fn new() -> Self {
        Self { states: BTreeMap::new(), slots: CARDS.iter().copied().zip(0..).collect() }
    }

    pub fn state(&self, part: Part) -> State {
        self.states.get(&part).copied().unwrap_or_default()
    }

    pub fn set(&mut self, part: Part, state: State) {
        self.states.insert(part, state);
    }

    pub fn losses(&self) -> Vec<Loss> {
        let removed = self.states.iter().filter(|(_, state)| **state == State::Removed);
        let kind = |part| if NICS.contains(part) { "nic" } else { "disk" };
        let mut losses: Vec<_> =
            removed.map(|(part, _)| (kind(part).into(), part.serial())).collect();
        losses.sort();
        losses
    }

    /// How many disks the kernel shows, the NVDIMM included.
    pub fn visible_disks(&self) -> usize {
        let works = |part| self.state(part) == State::Working;
        let plain = [FirstDrive, SecondDrive, SplitDrive, SataDisk, ScsiDisk].map(works);
        let others = [works(SplitDrive) && works(Namespace), works(FirstPath) || works(SecondPath)];
        1 + plain.into_iter().chain(others).filter(|is_visible| *is_visible).count()
    }

    /// How many ports are up, the one that leads to the aggregator included.
    pub fn visible_links(&self) -> usize {
        1 + NICS.iter().filter(|nic| self.state(**nic) == State::Working).count()
    }

    /// Moves every card along by `turn` slots, and undoes what only the running kernel knew.
    pub fn power_off(&mut self, turn: u8) {
        self.slots.values_mut().for_each(|slot| *slot = (*slot + turn) % SLOTS);
        self.states.retain(|_, state| *state == State::Removed);
    }

    /// Gives a card that is out the next free slot, so that it comes back in another place.
    pub fn move_on(&mut self, card: Part) {
        let mut next = (1..SLOTS).map(|step| (self.slots[&card] + step) % SLOTS);
        if let Some(free) = next.find(|slot| !self.slots.values().any(|taken| taken == slot)) {
            self.slots.insert(card, free);
        }
    }

    /// The PCI address of the port that a card is plugged into.
    pub fn port(&self, card: Part) -> String {
        format!("0000:00:{:02x}.0", FIRST_PORT + self.slots[&card])
    }

    /// A part as QEMU's `device_add` takes it.
    pub fn device(&self, part: Part) -> Value {
        let (id, serial) = (part.id(), part.serial());
        let mut device = match part {
            FirstNic | SecondNic | FastNic => {
                json!({"driver": part.driver(), "netdev": id, "mac": serial, "romfile": ""})
            }
            FirstDrive | SecondDrive => json!({"driver": "nvme", "drive": id, "serial": serial}),
            SplitDrive => json!({"driver": "nvme", "subsys": "split", "serial": serial}),
            FirstPath | SecondPath => {
                json!({"driver": "nvme", "subsys": "multi", "serial": serial})
            }
            Namespace => {
                json!({"driver": "nvme-ns", "bus": SplitDrive.id(), "drive": id, "nsid": 2,
                "detached": self.state(part) == State::Removed,
                "uuid": "00000000-0000-4000-8000-000000000002"})
            }
            SataDisk => json!({"driver": "ide-hd", "bus": "ide.0", "drive": id, "serial": serial,
                "model": SATA_MODEL, "ver": SATA_FIRMWARE}),
            ScsiDisk => json!({"driver": "scsi-hd", "bus": "scsi.0", "drive": id, "serial": serial,
                "wwn": 0x5000_c500_0000_0001_u64}),
        };
        device["id"] = id.into();
        if let Some(slot) = self.slots.get(&part) {
            device["bus"] = format!("slot{slot}").into();
        }
        device
    }

    /// The hardware's part of QEMU's command line.
    pub fn arguments(&self) -> Vec<String> {
        let mut arguments: Vec<_> = BOARD.split_whitespace().map(String::from).collect();
        let mut add = |flag: &str, value: String| arguments.extend([flag.into(), value]);
        for slot in 0..SLOTS {
            let address = FIRST_PORT + slot;
            add("-device", format!("pcie-root-port,id=slot{slot},slot={slot},addr={address:x}"));
        }
        for nic in NICS {
            add("-netdev", format!("user,id={},restrict=on", nic.id()));
        }
        for drive in [FirstDrive, SecondDrive, SplitDrive, Namespace, FirstPath, SataDisk, ScsiDisk]
        {
            add(
                "-blockdev",
                format!("null-co,node-name={},size=8589934592,read-zeroes=on", drive.id()),
            );
        }
        for part in CARDS.iter().chain(DISKS) {
            if self.state(*part) != State::Removed || matches!(part, Namespace | SataDisk) {
                add("-device", self.device(*part).to_string());
            }
        }
        for (number, drive) in [(1, SplitDrive), (3, FirstPath)] {
            let (id, uuid) = (drive.id(), format!("00000000-0000-4000-8000-00000000000{number}"));
            // As JSON, since QEMU makes such devices after all others, and this one needs its bus.
            let namespace =
                json!({"driver": "nvme-ns", "bus": id, "drive": id, "nsid": 1, "uuid": uuid});
            add("-device", namespace.to_string());
        }
        arguments
    }
}

const FIRST_PORT: u8 = 0x10;
/// What never changes: two sockets, each a NUMA node, an IOMMU, a SCSI adapter and an NVDIMM.
const BOARD: &str = "-machine q35,nvdimm=on -cpu Nehalem -smp 4,sockets=2,cores=1,threads=2
    -uuid 5c1e0a52-7d1b-4c0e-9a57-000000000001 -m 1G,slots=1,maxmem=4G
    -object memory-backend-ram,id=ram0,size=512M -numa node,memdev=ram0,cpus=0-1
    -object memory-backend-ram,id=ram1,size=512M -numa node,memdev=ram1,cpus=2-3
    -device intel-iommu -device virtio-scsi-pci,id=scsi,addr=3
    -object memory-backend-ram,id=persistent,size=128M -device nvdimm,memdev=persistent
    -device nvme-subsys,id=split -device nvme-subsys,id=multi";
