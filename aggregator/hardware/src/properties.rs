//! The properties by which machines are compared, with each other or with their own past.

use std::collections::BTreeSet;

use muster_parts::{disk, memory, pci, port};
use muster_proto::v1::{Cpu, Disk, Gpu, Memory, Network, Pci, Storage, System};
use muster_units::{binary, decimal};
use serde::Serialize;

use crate::Machine;
use crate::drift::memory_tolerance;
use crate::parts::{function_product, gpu_product, lanes, link_speed};
use crate::words::{clean, counted, joined};

/// The sections that have properties, in the order in which they are shown.
pub const SECTIONS: [&str; 9] =
    ["system", "bmc", "cpu", "memory", "gpu", "network", "storage", "pci", "kernel"];
pub const MODEL: &str = "model";
pub const CPU_MODEL: &str = "CPU";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Value {
    Text(String),
    /// MemTotal, which like machines report a little differently.
    Memory(u64),
    Set(BTreeSet<String>),
}

impl Value {
    pub fn agrees(&self, other: &Value) -> bool {
        match (self, other) {
            (Self::Memory(a), Self::Memory(b)) => a.abs_diff(*b) <= memory_tolerance(*a.max(b)),
            _ => self == other,
        }
    }

    /// The value or, of a set, what `other` lacks.
    pub fn beside(&self, other: &Value) -> Vec<String> {
        match (self, other) {
            (Self::Text(text), _) => vec![text.clone()],
            (Self::Memory(bytes), _) => vec![binary(*bytes)],
            (Self::Set(own), Self::Set(others)) => own.difference(others).cloned().collect(),
            (Self::Set(own), _) => own.iter().cloned().collect(),
        }
    }
}

/// Its serde form is stored with a section, so that SQL can compare machines too.
#[derive(Serialize)]
pub struct Property {
    property: &'static str,
    value: Vec<String>,
    #[serde(skip_serializing_if = "Option::is_none")]
    bytes: Option<u64>,
}

/// The known properties of one section, given its kind and its bytes.
pub fn properties(kind: &str, data: &[u8]) -> Vec<Property> {
    let all = Properties::of(&Machine::new([(kind, data)]), kind).0.into_iter();
    let stored = all.map(|(property, value)| Property {
        property,
        value: value.beside(&Value::Set(BTreeSet::new())),
        bytes: if let Value::Memory(bytes) = value { Some(bytes) } else { None },
    });
    stored.collect()
}

/// Those that are unknown are left out.
#[derive(Default)]
pub struct Properties(pub Vec<(&'static str, Value)>);

impl Properties {
    pub fn of(machine: &Machine, section: &str) -> Self {
        let mut all = Self::default();
        match section {
            "system" => machine.system().map(|system| all.add_system(system)),
            "bmc" => machine.bmc().map(|bmc| all.text("BMC firmware", &bmc.firmware)),
            "cpu" => machine.cpu().map(|cpu| all.add_cpu(cpu)),
            "memory" => machine.memory().map(|memory| all.add_memory(memory)),
            "gpu" => machine.gpu().map(|gpu| all.add_gpu(gpu)),
            "network" => machine.network().map(|network| all.add_network(network)),
            "storage" => machine.storage().map(|storage| all.add_storage(storage)),
            "pci" => machine.pci().map(|pci| all.add_pci(pci)),
            "kernel" => machine.kernel().map(|kernel| {
                all.text("kernel", &kernel.release);
                all.switch("KVM", kernel.kvm);
                all.switch("SELinux enforcement", kernel.selinux_enforcing);
            }),
            _ => None,
        };
        all
    }

    pub fn get(&self, name: &str) -> Option<&Value> {
        self.0.iter().find(|(own, _)| *own == name).map(|(_, value)| value)
    }

    fn text(&mut self, name: &'static str, text: &str) {
        let text = clean(text);
        if !text.is_empty() {
            self.0.push((name, Value::Text(text)));
        }
    }

    fn number(&mut self, name: &'static str, number: Option<impl ToString>) {
        self.0.extend(number.map(|number| (name, Value::Text(number.to_string()))));
    }

    fn switch(&mut self, name: &'static str, is_on: Option<bool>) {
        self.number(name, is_on.map(|is_on| if is_on { "on" } else { "off" }));
    }

    fn set(&mut self, name: &'static str, items: impl IntoIterator<Item = String>) {
        self.0.push((name, Value::Set(items.into_iter().collect())));
    }

    /// Takes what each part is, and its version if that is known.
    fn versions<'a>(
        &mut self,
        name: &'static str,
        parts: impl Iterator<Item = (&'a str, &'a String)>,
    ) {
        let known: Vec<_> = parts
            .filter(|it| !it.1.is_empty())
            .map(|(part, version)| clean(&joined([part, version], " ")))
            .collect();
        if !known.is_empty() {
            self.set(name, known);
        }
    }

    /// Shows a card that sits on the other socket.
    fn numa_places(
        &mut self,
        name: &'static str,
        parts: impl Iterator<Item = (Option<u32>, String)>,
    ) {
        let placed: Vec<_> =
            parts.filter_map(|(node, part)| Some(format!("{part} on node {}", node?))).collect();
        if !placed.is_empty() {
            self.set(name, counted(placed));
        }
    }

    fn add_system(&mut self, system: &System) {
        let dmi = |key| system.dmi.get(key).map_or("", String::as_str);
        self.text(MODEL, &model(system));
        self.text("board", dmi("board_name"));
        self.text("BIOS", dmi("bios_version"));
        self.text("BIOS date", dmi("bios_date"));
        self.text("OS", &os_name(system));
    }

    fn add_cpu(&mut self, cpu: &Cpu) {
        self.text("architecture", &cpu.architecture);
        self.text(CPU_MODEL, &cpu_model(cpu));
        self.number("CPU stepping", cpu.stepping);
        self.text("microcode", &cpu.microcode);
        self.number("CPU sockets", cpu.sockets);
        self.number("CPU cores", cpu.cores);
        self.number("CPU threads", cpu.threads);
        self.number("x86-64 level", cpu.x86_64_level);
        if !cpu.flags.is_empty() {
            self.set("CPU flags", cpu.flags.iter().map(|flag| clean(flag)));
        }
        self.text("hypervisor", &cpu.hypervisor);
        self.text("turbo", cpu.pstate.get("turbo").map_or("", String::as_str));
        self.text("CPU governor", cpu.pstate.get("scaling_governor").map_or("", String::as_str));
    }

    fn add_memory(&mut self, memory: &Memory) {
        self.0.extend(memory::own_bytes(memory).map(|bytes| ("memory", Value::Memory(bytes))));
        self.number("NUMA nodes", Some(memory.numa_nodes.len()).filter(|count| *count > 0));
        if !memory.modules.is_empty() {
            let modules = memory.modules.iter().map(|module| {
                let size = module.size_bytes.map(binary).unwrap_or_default();
                clean(&joined([&*module.locator, &size, &module.r#type], " "))
            });
            self.set("memory modules", modules);
            let speed = memory.modules.iter().filter_map(|module| module.speed_mts).min();
            self.number("memory speed", speed.map(|speed| format!("{speed} MT/s")));
        }
        let pools = memory.huge_pages.iter().filter(|pool| pool.count > 0);
        self.set("huge pages", pools.map(|it| format!("{} x {}", it.count, binary(it.page_bytes))));
        self.switch("swap", memory.swap_enabled);
    }

    fn add_gpu(&mut self, gpu: &Gpu) {
        self.set("GPUs", counted(gpu.devices.iter().map(gpu_product)));
        if !gpu.devices.is_empty() {
            let drivers = gpu.devices.iter().filter(|device| !device.driver.is_empty());
            let drivers = drivers.map(|it| clean(&joined([&*it.driver, &it.driver_version], " ")));
            self.set("GPU drivers", drivers);
        }
        self.versions("VBIOS", gpu.devices.iter().map(|it| ("", &it.vbios)));
        self.numa_places(
            "GPUs' NUMA nodes",
            gpu.devices.iter().map(|it| (it.numa_node, gpu_product(it))),
        );
    }

    fn add_network(&mut self, network: &Network) {
        let ports = network.interfaces.iter().filter(|interface| port::is_fixed(interface));
        self.set(
            "NICs",
            counted(ports.clone().map(|it| clean(&joined([&*it.driver, "port"], " ")))),
        );
        let links = ports.clone().filter_map(link_speed).map(|speed| format!("{speed} Mb/s"));
        let fabric = network.infiniband_ports.iter().filter(|port| port.link_layer != "Ethernet");
        let fabric = fabric.filter_map(|port| Some(format!("{} Mb/s InfiniBand", port.rate_mbps?)));
        self.set("links", counted(links.chain(fabric)));
        let places =
            ports.clone().map(|it| (it.numa_node, clean(&joined([&*it.driver, "port"], " "))));
        self.numa_places("NICs' NUMA nodes", places);
        self.versions("NIC firmware", ports.clone().map(|it| (&*it.driver, &it.firmware)));
        self.versions("HCA firmware", network.infiniband_ports.iter().map(|it| ("", &it.firmware)));
        self.number("largest MTU", ports.filter_map(|port| port.mtu).max());
    }

    fn add_storage(&mut self, storage: &Storage) {
        let disks = storage.disks.iter().filter(|disk| is_compared(disk));
        let described = disks.clone().map(|disk| {
            clean(&joined([&*disk.size_bytes.map(decimal).unwrap_or_default(), &disk.model], " "))
        });
        self.set("disks", counted(described));
        let versions = disks.filter(|disk| !disk.firmware.is_empty());
        self.set(
            "disk firmware",
            versions.map(|it| clean(&joined([&*it.model, &it.firmware], " "))),
        );
    }

    fn add_pci(&mut self, pci: &Pci) {
        let functions = pci.devices.iter().filter(|device| pci::is_own(device));
        // Bridges and a processor's own functions run to hundreds, and say nothing new. GPUs have
        // a property of their own.
        let cards = functions.clone().filter(|device| {
            let class = device.class_id.get(..2).unwrap_or_default();
            !matches!(class, "03" | "05" | "06" | "08" | "11" | "12" | "13" | "ff")
        });
        self.set("PCI devices", counted(cards.clone().map(function_product)));
        let gpus = functions.filter(|it| it.class_id.starts_with("03") || it.class_id == "1200");
        let narrow = cards.chain(gpus).filter_map(|device| {
            let (lanes, most) = lanes(device).zip(device.max_link_width)?;
            (lanes < most).then(|| format!("{} x{lanes}", function_product(device)))
        });
        self.set("narrow PCIe links", counted(narrow));
    }
}

/// A guest's virtual disks are compared too, though they may be detached.
fn is_compared(disk: &Disk) -> bool {
    disk.role.is_empty() && !disk::is_medium(disk)
}

pub fn model(system: &System) -> String {
    let [vendor, product] =
        ["sys_vendor", "product_name"].map(|key| system.dmi.get(key).map_or("", |it| it.trim()));
    let product = if product.is_empty() { &system.device_tree_model } else { product };
    clean(&joined([if product.starts_with(vendor) { "" } else { vendor }, product], " "))
}

pub fn os_name(system: &System) -> String {
    clean(system.os_release.get("PRETTY_NAME").unwrap_or(&system.os))
}

pub fn cpu_model(cpu: &Cpu) -> String {
    match (cpu.model_name.as_str(), cpu.family.zip(cpu.model)) {
        ("", Some((family, model))) => {
            clean(&format!("{} family {family} model {model}", cpu.vendor))
        }
        ("", None) => clean(&cpu.vendor),
        (name, _) => clean(name),
    }
}
