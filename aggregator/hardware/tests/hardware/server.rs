//! A server to break and repair, and the baseline that follows it.

use muster_hardware::{Baseline, Machine};
use muster_proto::Timestamp;
use muster_proto::v1::*;
use serde_json::json;

pub const GIB: u64 = 1 << 30;
pub const TB: u64 = 1_000_000_000_000;

#[derive(Clone)]
pub struct Server(pub Inventory);

impl Default for Server {
    fn default() -> Self {
        let function = |address, class, device, name, driver, lanes| {
            json!({
                "address": address, "classId": class, "vendorId": "aaaa", "deviceId": device,
                "deviceName": name, "driver": driver, "linkWidth": lanes, "maxLinkWidth": lanes,
            })
        };
        let port = |name, address, speed| {
            json!({
                "name": name, "physical": true, "kind": "ethernet", "operstate": "up",
                "speedMbps": speed, "driver": "ice", "pciAddress": address,
            })
        };
        let disk = |name, transport, model, bytes: u64| json!({"name": name, "transport": transport, "model": model, "sizeBytes": bytes});
        let gpu = |address| {
            json!({
                "address": address, "vendorId": "10de", "deviceId": "2330", "product": "H100",
                "driver": "nvidia", "memoryBytes": 80 * GIB,
            })
        };
        let module = |slot| json!({"locator": slot, "sizeBytes": 64 * GIB, "type": "DDR5"});
        let inventory = json!({
            "cpu": {
                "vendor": "AMD", "modelName": "EPYC 1", "architecture": "amd64", "x8664Level": 3,
                "sockets": 2, "cores": 32, "threads": 64, "microcode": "0x1",
                "flags": ["AVX", "AVX2", "SSE4"],
            },
            "memory": {"totalBytes": 251 * GIB, "modules": (["A1", "A2", "B1", "B2"].map(module))},
            "pci": {"devices": [
                function("0000:01:00.0", "0200", "0001", "E810", "ice", 8),
                function("0000:02:00.0", "0200", "0001", "E810", "ice", 8),
                function("0000:03:00.0", "0108", "0002", "NVMe", "nvme", 4),
                function("0000:04:00.0", "0108", "0002", "NVMe", "nvme", 4),
                function("0000:05:00.0", "0107", "0003", "HBA", "mpt3sas", 8),
            ]},
            "gpu": {"devices": [gpu("0000:0a:00.0"), gpu("0000:0b:00.0")]},
            "network": {"interfaces": [
                port("eth0", "0000:01:00.0", 1000), port("eth1", "0000:02:00.0", 25_000),
            ]},
            "storage": {"disks": [
                disk("nvme0n1", "nvme", "PM9", 2 * TB), disk("nvme1n1", "nvme", "PM9", 2 * TB),
                disk("sda", "sas", "Small", TB), disk("sdb", "sas", "Big", 8 * TB),
            ]},
            "kernel": {"release": "6.1"},
            "system": {"dmi": {"sys_vendor": "Acme", "product_name": "R1", "bios_version": "2.14"}},
            "identity": {
                "macAddresses": {"eth0": "m0", "eth1": "m1"},
                "diskSerials": {"nvme0n1": "N0", "nvme1n1": "N1", "sda": "S4X", "sdb": "S5B"},
                "gpuUuids": {"0000:0a:00.0": "GPU-a", "0000:0b:00.0": "GPU-b"},
                "memorySerials": {"A1": "d1", "A2": "d2", "B1": "d3", "B2": "d4"},
            },
        });
        Self(serde_json::from_value(inventory).unwrap())
    }
}

macro_rules! accessors {
    ($($name:ident: $type:ty = $section:ident $(.$field:ident)?;)*) => {
        $(pub fn $name(&mut self) -> &mut $type {
            let section = self.0.$section.get_or_insert_default();
            &mut (*section)$(.$field)?
        })*
    };
}

impl Server {
    accessors! {
        cpu: Cpu = cpu;
        memory: Memory = memory;
        system: System = system;
        identity: Identity = identity;
        functions: Vec<PciDevice> = pci.devices;
        gpus: Vec<GpuDevice> = gpu.devices;
        ports: Vec<NetworkInterface> = network.interfaces;
        fabric: Vec<InfinibandPort> = network.infiniband_ports;
        disks: Vec<Disk> = storage.disks;
    }

    pub fn with(change: impl FnOnce(&mut Self)) -> Self {
        let mut server = Self::default();
        change(&mut server);
        server
    }

    pub fn encoded(&self) -> Encoded {
        Encoded(self.0.clone().into_sections())
    }

    pub fn set_link(&mut self, port: usize, speed_mbps: Option<u32>) {
        self.ports()[port].speed_mbps = speed_mbps;
        self.ports()[port].operstate = if speed_mbps.is_some() { "up" } else { "down" }.into();
    }

    /// Takes out a port's card.
    pub fn pull_port(&mut self, port: usize) {
        let address = self.ports().remove(port).pci_address;
        self.functions().retain(|function| function.address != address);
    }

    /// Adds what release 0.1.0 did not report: each disk's controller and WWID, and the boot.
    pub fn placed() -> Self {
        Self::with(|s| {
            for (index, slot) in [3, 4, 5, 5].into_iter().enumerate() {
                s.disks()[index].controllers = vec![format!("0000:0{slot}:00.0")];
                let name = s.disks()[index].name.clone();
                s.identity().disk_wwids.insert(name, format!("eui.{index}"));
            }
            s.identity().boot_id = "first".into();
        })
    }

    pub fn bind(&mut self, function: usize, driver: &str) {
        self.functions()[function].driver = driver.into();
    }

    pub fn set_serial(&mut self, disk: &str, serial: &str) {
        self.identity().disk_serials.insert(disk.into(), serial.into());
    }

    pub fn add_disk(&mut self, name: &str, transport: &str, bytes: u64) {
        let (model, size_bytes) = (format!("{name} model"), Some(bytes));
        let (name, transport) = (name.into(), transport.into());
        self.disks().push(Disk { name, transport, model, size_bytes, ..Disk::default() });
    }

    pub fn set_bios(&mut self, version: &str) {
        self.system().dmi.insert("bios_version".into(), version.into());
    }
}

pub struct Encoded(pub Vec<Section>);

impl Encoded {
    pub fn machine(&self) -> Machine<'_> {
        Machine::new(self.0.iter().map(|section| (section.kind.as_str(), &*section.data)))
    }
}

#[derive(Default)]
pub struct Watched {
    pub server: Server,
    pub baseline: Baseline,
    now: Timestamp,
}

impl Watched {
    pub fn new(server: Server) -> Self {
        Self { server, ..Self::default() }
    }

    /// Reports a change, and returns the losses that are certain at once.
    pub fn at_once(&mut self, change: impl FnOnce(&mut Server)) -> Vec<String> {
        let old = self.server.encoded();
        change(&mut self.server);
        let baseline =
            self.baseline.advanced(&old.machine(), &self.server.encoded().machine(), self.now);
        // As it would be after a restart.
        self.baseline = serde_json::from_value(serde_json::to_value(baseline).unwrap()).unwrap();
        self.losses()
    }

    /// Reports a change, and returns the losses once all doubt has passed.
    pub fn after(&mut self, change: impl FnOnce(&mut Server)) -> Vec<String> {
        self.at_once(change);
        let losses = self.later(Baseline::WAIT_SECONDS);
        assert_eq!(self.baseline.review_time(), None);
        losses
    }

    /// Lets time pass, and returns the losses.
    pub fn later(&mut self, seconds: i64) -> Vec<String> {
        self.now.seconds += seconds;
        self.baseline = self.baseline.settled(self.now);
        self.losses()
    }

    fn losses(&self) -> Vec<String> {
        self.baseline.losses().map(|loss| format!("{}: {}", loss.kind, loss.message)).collect()
    }
}

pub const NONE: [&str; 0] = [];
