//! A machine's GPUs, ports and NVMe disks as devices, under the names that the real DRA drivers use.

use std::collections::{BTreeSet, HashMap};

use muster_devices::Attribute::{self, Amount, Bool, Int, Mark, Text, Version};
use muster_devices::{Device, Layout, MOST_DEVICES, Marks, SharedLayout, Traits};
use muster_model::{ArcStr, LabelKey, Quantity};
use muster_parts::{gpu, pci, port};
use muster_proto::v1::{
    Disk, Finding, GpuDevice, InfinibandPort, Network, NetworkInterface, PciDevice,
};

use crate::Machine;
use crate::words::clean;

const NET: &str = "dra.net";
const NVME: &str = "nvme.muster";

pub struct Discovered {
    pub layout: SharedLayout,
    /// For each device, what the identity section lists it under.
    keys: Vec<String>,
}

struct Builder<'a> {
    functions: HashMap<&'a str, &'a PciDevice>,
    faults: &'a [Finding],
    layout: Layout,
    keys: Vec<String>,
    names: BTreeSet<ArcStr>,
}

impl Discovered {
    /// All that [`Self::new`] reads.
    pub const SECTIONS: [&str; 4] = ["gpu", "network", "pci", "storage"];

    /// A device is withheld if one of `faults` is about it.
    pub fn new(machine: &Machine, faults: &[Finding]) -> Self {
        let functions = machine
            .pci()
            .iter()
            .flat_map(|pci| &pci.devices)
            .map(|it| (&*it.address, it))
            .collect();
        let layout = Layout { is_discovered: true, ..Layout::default() };
        let mut builder =
            Builder { functions, faults, layout, keys: Vec::new(), names: BTreeSet::new() };
        let mut cards = machine.joint_gpu().unwrap_or_default().devices;
        cards.sort_by(|a, b| a.address.cmp(&b.address));
        let mut counts = HashMap::new();
        for card in cards.iter().take(MOST_DEVICES) {
            builder.add_card(card, counts.entry(&card.vendor_id).or_default());
        }
        machine.network().into_iter().for_each(|network| builder.add_ports(network));
        let disks = machine.storage().into_iter().flat_map(muster_parts::disk::own);
        disks
            .filter(|disk| disk.transport == "nvme")
            .take(MOST_DEVICES)
            .for_each(|it| builder.add_disk(it));
        Self { layout: builder.layout.shared(), keys: builder.keys }
    }

    /// Those of this very machine.
    pub fn marks(&self, machine: &Machine) -> Vec<Marks> {
        let marks = |(device, key): (&Device, &String)| {
            let Some(identity) = machine.identity() else { return Marks::new() };
            let maps = match &*device.traits.driver {
                NET => vec![("mac", &identity.mac_addresses)],
                NVME => vec![("wwid", &identity.disk_wwids), ("serial", &identity.disk_serials)],
                _ if device.traits.attribute("uuid").is_some() => {
                    vec![("uuid", &identity.gpu_uuids)]
                }
                _ => vec![("parentUUID", &identity.gpu_uuids)],
            };
            maps.into_iter()
                .filter_map(|(name, map)| Some((name.into(), clean(map.get(key)?).into())))
                .collect()
        };
        self.layout.devices.iter().zip(&self.keys).map(marks).collect()
    }
}

fn text(text: &str) -> Option<Attribute> {
    (!text.is_empty()).then(|| Text(clean(text).into()))
}

fn bytes(bytes: Option<u64>) -> Option<Attribute> {
    bytes.map(|bytes| Amount(Quantity::from_units(i64::try_from(bytes).unwrap_or(i64::MAX))))
}

/// `570.86.15` and `9.0` as versions of three numbers.
fn version(text: &str) -> Option<Attribute> {
    let numbers = text
        .split('.')
        .chain(["0", "0"])
        .take(3)
        .map(|it| Some(it.parse::<u32>().ok()?.to_string()));
    Some(Version(numbers.collect::<Option<Vec<_>>>()?.join(".").into()))
}

/// `Ada Lovelace` for `ada-lovelace`.
fn capitalised(family: &str) -> String {
    let word = |word: &str| {
        word.chars().take(1).flat_map(char::to_uppercase).chain(word.chars().skip(1)).collect()
    };
    family.split('-').map(word).collect::<Vec<String>>().join(" ")
}

impl Builder<'_> {
    /// A device at a PCI address, if it has one. Names follow addresses, so that they outlast the loss of another.
    fn device(
        &mut self,
        driver: &str,
        name: [&str; 3],
        numa_node: Option<u32>,
        attributes: &[(&str, Option<Attribute>)],
    ) -> Device {
        let (address, mut traits) = (name[1], Traits::of_driver(driver.into()));
        let function = self.functions.get(address);
        let numa_node = numa_node.or(function.and_then(|it| it.numa_node));
        let root = function.map_or("", |it| &it.pcie_root);
        let standard = [
            ("resource.kubernetes.io/pcieRoot", text(root)),
            ("resource.kubernetes.io/pciBusID", text(address).filter(|_| address.contains(':'))),
            ("resource.kubernetes.io/numaNode", numa_node.map(|node| Int(node.into()))),
        ];
        for (name, value) in attributes.iter().chain(&standard) {
            value.iter().for_each(|value| traits.set(name, value.clone()));
        }
        let words = name.join("-").to_ascii_lowercase();
        let words: Vec<_> =
            words.split(|c: char| !c.is_ascii_alphanumeric()).filter(|it| !it.is_empty()).collect();
        let stem = format!("{:.56}", words.join("-"));
        let names =
            (1..).map(|number| if number == 1 { stem.clone() } else { format!("{stem}-{number}") });
        let name = names
            .map(ArcStr::from)
            .find(|name| self.names.insert(name.clone()))
            .unwrap_or_default();
        let numa_node = numa_node.map(|node| node.to_string()).unwrap_or_default();
        let bridges =
            function.into_iter().flat_map(|it| &it.pcie_path).map(String::as_str).take(16);
        let place = [&numa_node, root]
            .into_iter()
            .chain(bridges)
            .chain([address])
            .map(Into::into)
            .collect();
        Device { name, traits, place, ..Device::default() }
    }

    /// `aliases` are what a finding may call it, and the first is its key in the identity section.
    fn add(&mut self, device: Device, aliases: &[&str], fault: Option<String>) {
        let is_about = |it: &&Finding| !it.device.is_empty() && aliases.contains(&&*it.device);
        let finding = self.faults.iter().find(is_about);
        match fault.or(finding.map(|it| format!("it has a critical finding of {}", it.check))) {
            Some(why) => self.layout.withheld.push((device, clean(&why).into())),
            None => {
                self.layout.devices.push(device);
                self.keys.push(aliases[0].into());
            }
        }
    }

    /// `next_index` counts the cards that the vendor's driver has, sick ones too.
    fn add_card(&mut self, card: &GpuDevice, next_index: &mut u32) {
        let Some((resource, parts)) = gpu::resource(card) else { return };
        let is_driven = !card.driverless && !card.excluded && !pci::is_lending(&card.driver);
        let minor = card
            .device_file
            .trim_start_matches(|c: char| !c.is_ascii_digit())
            .parse()
            .ok()
            .map(Int);
        for part in 0..parts {
            let index = is_driven.then(|| std::mem::replace(next_index, *next_index + 1));
            let mut attributes = vec![
                (if parts == 1 { "uuid" } else { "parentUUID" }, Some(Mark)),
                ("productName", text(&card.product)),
                ("driverVersion", version(&card.driver_version)),
                ("memory", bytes(card.memory_bytes.map(|bytes| bytes / parts))),
            ];
            let driver = match resource {
                "nvidia.com/gpu" => {
                    attributes.extend([
                        ("type", text("gpu")),
                        (
                            "brand",
                            text(if card.product.contains("GeForce") {
                                "GeForce"
                            } else {
                                "Nvidia"
                            }),
                        ),
                        ("architecture", text(&capitalised(&card.family))),
                        ("cudaComputeCapability", version(&card.compute_capability)),
                        ("index", index.map(|index| Int(index.into()))),
                        ("minor", minor.clone()),
                    ]);
                    "gpu.nvidia.com"
                }
                "amd.com/gpu" => {
                    let profile =
                        [&*card.compute_partition, &card.memory_partition].join("_").to_lowercase();
                    attributes.extend([
                        ("type", text(if parts == 1 { "amdgpu" } else { "amdgpu-partition" })),
                        ("family", text(&card.family)),
                        ("deviceID", text(&card.device_id)),
                        ("pciAddr", text(&card.address)),
                        ("partitionProfile", text(profile.trim_matches('_'))),
                        ("renderIndex", minor.clone().filter(|_| parts == 1)),
                    ]);
                    "gpu.amd.com"
                }
                _ if resource.starts_with("gpu.intel.com/") => "gpu.intel.com",
                _ => "accelerator.muster",
            };
            let part = if parts == 1 { String::new() } else { format!("p{part}") };
            let device =
                self.device(driver, ["gpu", &card.address, &part], card.numa_node, &attributes);
            let fault = (!gpu::is_usable(card))
                .then(|| gpu::fault(card).unwrap_or("it is handed to a guest".into()));
            self.add(
                Device { resource: Some(LabelKey::literal(resource)), index, ..device },
                &[&card.address],
                fault,
            );
        }
    }

    fn add_ports(&mut self, network: &Network) {
        let own = network.interfaces.iter().filter(|it| port::is_fixed(it));
        let mut ports: Vec<_> = own.take(MOST_DEVICES).cloned().collect();
        // An InfiniBand adapter has no interface until IPoIB is loaded.
        for rdma in network
            .infiniband_ports
            .iter()
            .filter(|it| it.link_layer != "Ethernet")
            .take(MOST_DEVICES)
        {
            if !network.interfaces.iter().any(|it| it.pci_address == rdma.pci_address) {
                let (pci_address, kind) = (rdma.pci_address.clone(), "infiniband".into());
                ports.push(NetworkInterface {
                    pci_address,
                    kind,
                    operstate: "down".into(),
                    ..<_>::default()
                });
            }
        }
        ports.sort_by(|a, b| (&a.pci_address, &a.name).cmp(&(&b.pci_address, &b.name)));
        for port in &ports {
            let is_its = |it: &&InfinibandPort| {
                !it.pci_address.is_empty() && it.pci_address == port.pci_address
            };
            self.add_port(port, network.infiniband_ports.iter().find(is_its));
        }
    }

    fn add_port(&mut self, port: &NetworkInterface, rdma: Option<&InfinibandPort>) {
        let function = self.functions.get(&*port.pci_address).copied().cloned().unwrap_or_default();
        let is_active = rdma.is_some_and(|it| it.state == "ACTIVE");
        let number = |number: Option<u32>| number.map(|number| Int(number.into()));
        let attributes = [
            ("mac", Some(Mark)),
            ("ifName", text(&port.name)),
            ("pciAddress", text(&port.pci_address)),
            ("pciVendor", text(&function.vendor_name)),
            ("pciDevice", text(&function.device_name)),
            ("state", text(if is_active { "up" } else { &port.operstate })),
            ("type", text("device")),
            ("encapsulation", text(if port.kind == "infiniband" { "infiniband" } else { "ether" })),
            ("numaNode", number(port.numa_node.or(function.numa_node))),
            ("mtu", number(port.mtu)),
            ("speedMbps", number(port.speed_mbps.or(rdma.and_then(|it| it.rate_mbps)))),
            ("rdma", Some(Bool(rdma.is_some()))),
            ("rdmaDevice", rdma.and_then(|it| text(&it.device))),
            ("sriov", Some(Bool(port.sriov_total_vfs.is_some_and(|total| total > 0)))),
            ("sriovVfs", number(port.sriov_num_vfs)),
            ("virtual", Some(Bool(false))),
        ];
        let name = if port.pci_address.is_empty() {
            ["net", "", &port.name]
        } else {
            ["pci", &port.pci_address, ""]
        };
        let device = self.device(NET, name, port.numa_node, &attributes);
        let is_down =
            !is_active && matches!(&*port.operstate, "down" | "lowerlayerdown" | "notpresent");
        let rdma_port = rdma.map(|it| format!("{}/{}", it.device, it.port)).unwrap_or_default();
        self.add(
            device,
            &[&port.name, &port.pci_address, &rdma_port],
            is_down.then(|| "its link is down".into()),
        );
    }

    fn add_disk(&mut self, disk: &Disk) {
        let (controller, namespace) = disk.name.rsplit_once('n').unwrap_or_default();
        let address = disk.controllers.first().map_or("", String::as_str);
        let attributes = [
            ("wwid", Some(Mark)),
            ("serial", Some(Mark)),
            ("name", text(&disk.name)),
            ("model", text(&disk.model)),
            ("firmware", text(&disk.firmware)),
            ("size", bytes(disk.size_bytes)),
        ];
        let name = if address.is_empty() {
            [&*disk.name, "", ""]
        } else {
            ["nvme", address, &format!("n{namespace}")]
        };
        let device = self.device(NVME, name, disk.numa_node, &attributes);
        let fault = disk.holds_system().then(|| "it holds the operating system".into());
        self.add(device, &[&disk.name, controller, address], fault);
    }
}
