//! Kinds of hardware, each on a tree built for it.

use std::collections::BTreeMap;
use std::io::Write;

use flate2::{Compression, write::GzEncoder};
use muster_proto::v1::{HugePages, Inventory, MemoryModule};

use crate::aggregator::Aggregator;
use crate::machine::{Machine, RELEASE};
use crate::process::Agent;
use crate::uplink::SPEED;

pub fn pairs(map: &BTreeMap<String, String>) -> String {
    map.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(" ")
}

#[test]
fn a_small_server() {
    let machine = Machine::small();
    machine.files("sys/devices/virtual/dmi/id", "product_serial=S1|board_name=Bad\u{1b}[2J\0Board");
    machine.files("sys", "fs/selinux/enforce=1|devices/virtual/misc/kvm/dev=10:232");
    let inventory = machine.scan();
    let system = inventory.system.unwrap();
    assert_eq!(pairs(&system.os_release), "ID=ubuntu VERSION_ID=24.04");
    assert_eq!(pairs(&system.dmi), "board_name=Bad [2J Board product_name=R1 sys_vendor=Example");
    assert_eq!(pairs(&inventory.identity.unwrap().dmi), "product_serial=S1");
    let kernel = inventory.kernel.unwrap();
    assert_eq!(
        (&*kernel.release, kernel.selinux_enforcing, kernel.kvm),
        (RELEASE, Some(true), Some(true))
    );
    let nic = &inventory.pci.unwrap().devices[1];
    assert_eq!((&*nic.class_name, &*nic.vendor_name), ("Ethernet controller", "Intel Corporation"));
    assert_eq!((&*nic.device_name, &*nic.driver), ("I350 Gigabit Network Connection", "igb"));
    assert!(inventory.probes.unwrap().failures.is_empty());
}

#[test]
fn an_eight_gpu_server() {
    let machine = Machine::small().with_gpus();
    machine.files("sys/devices/pci0000:00/0000:01:00.0", "current_link_width=4");
    let inventory = machine.scan();
    let cards = inventory.gpu.unwrap().devices;
    assert_eq!(cards.len(), 8, "the BMC is no GPU");
    for card in &cards {
        assert_eq!((&*card.vendor, &*card.product), ("NVIDIA", "NVIDIA H100 80GB HBM3"));
        assert_eq!((&*card.family, &*card.driver_version), ("hopper", "550.54.15"));
        assert_eq!((card.numa_node, &*card.error), (Some(1), ""));
    }
    let functions = inventory.pci.unwrap().devices;
    assert_eq!(functions[1].link_width, Some(4));
    let gpu = functions.last().unwrap();
    assert_eq!(
        (gpu.link_width, gpu.max_link_width),
        (None, Some(16)),
        "an idle GPU narrows its link"
    );
    assert_eq!(gpu.max_link_speed_mts, Some(32_000));
}

#[test]
fn a_gpus_width_counts_only_when_saving_power_cannot_explain_it() {
    let machine = Machine::small().with_gpus();
    let gpu = "sys/devices/pci0000:00/0000:17:00.0";
    let width = |inventory: &Inventory| inventory.pci.as_ref()?.devices.last()?.link_width;
    for (files, lanes) in [
        ("current_link_width=16|current_link_speed=2.5 GT/s PCIe", Some(16)),
        ("current_link_width=8", None),
        ("current_link_speed=32.0 GT/s PCIe", Some(8)),
        ("current_link_speed=16.0 GT/s PCIe", None),
        ("../max_link_speed=16.0 GT/s PCIe", Some(8)),
        ("current_link_speed=2.5 GT/s PCIe|../max_link_width=8", Some(8)),
        ("power/runtime_status=suspended", None),
        ("power/runtime_status=active", Some(8)),
    ] {
        machine.files(gpu, files);
        assert_eq!(width(&machine.scan()), lanes, "{files}");
    }

    let aggregator = Aggregator::start();
    let _agent = Agent::start(&machine, &aggregator.address);
    assert_eq!(width(&aggregator.inventory()), Some(8));
    // The card dozes. A later change shows that the agent has looked since.
    machine.files(gpu, "current_link_width=1");
    machine.files("sys/devices/pci0000:00/0000:01:00.0", "current_link_width=2");
    let has_looked = |it: &Inventory| it.pci.as_ref().unwrap().devices[1].link_width == Some(2);
    assert_eq!(width(&aggregator.inventory_when("the agent looks again", has_looked)), Some(8));
}

#[test]
fn gpus_count_without_a_driver_and_consoles_never_do() {
    let machine = Machine::small();
    let functions = [
        ("0302 10de 27b8", "vfio-pci"),
        ("0302 10de fffe", ""),
        ("1200 1002 74a1", "amdgpu"),
        ("0300 1002 744c", ""),
        ("0380 8086 56c0", "i915"),
        ("1200 1da3 1020", ""),
        ("0300 102b 0536", "mgag200"),
        ("0300 1234 1111", "bochs"),
        ("0300 1002 515e", "radeon"),
        ("0403 10de 22ba", "snd_hda_intel"),
    ];
    for (index, (ids, driver)) in functions.iter().enumerate() {
        machine.pci(&format!("0000:2{index}:00.0"), ids, driver);
    }
    machine.files("sys/devices/pci0000:00/0000:22:00.0", "mem_info_vram_total=206141652992");
    let virtual_function = machine.pci("0000:24:00.1", "0380 8086 56c0", "");
    machine.link(&format!("{virtual_function}/physfn"), "sys/devices/pci0000:00/0000:24:00.0");

    let cards = machine.scan().gpu.unwrap().devices;
    let names: Vec<_> = cards.iter().map(|card| (&*card.product, &*card.family)).collect();
    let expected = [
        ("NVIDIA L4", "ada-lovelace"),
        ("NVIDIA Device fffe", ""),
        ("AMD Instinct MI300X", "AI"),
        ("AMD Radeon RX 7900 XT/7900 XTX/7900 GRE/7900M", "GC_11_0_0"),
        ("Intel Data Center GPU Flex 170", "Flex_Series"),
        ("Habana Labs Ltd. Gaudi2 AI Training Accelerator", ""),
    ];
    assert_eq!(names, expected);
    assert_eq!(cards[2].memory_bytes, Some(206_141_652_992));
}

#[test]
fn bonded_25g_ports_with_64_virtual_functions() {
    let machine = Machine::small();
    let bond =
        machine.interface("", "bond0", "speed=50000|uevent=DEVTYPE=bond|bonding/mode=802.3ad 4");
    let vlan = machine.interface("", "bond0.7", "uevent=DEVTYPE=vlan|iflink=9");
    machine.link(&format!("{vlan}/lower_bond0"), &bond);
    machine.write("sys/class/net/bonding_masters", "bond0\n");
    for port in 0..2 {
        let device = machine.pci(&format!("0000:3b:00.{port}"), "0200 15b3 1015", "mlx5_core");
        machine.files(&device, "sriov_totalvfs=64|sriov_numvfs=32");
        let files =
            format!("speed=25000|duplex=full|bonding_slave/perm_hwaddr=02:00:00:00:01:0{port}");
        let dir = machine.interface(&device, &format!("ens{port}"), &files);
        machine.link(&format!("{dir}/master"), &bond);
        for index in 0..32 {
            let function =
                machine.pci(&format!("0000:4{port}:{index:02x}.0"), "0200 15b3 1016", "");
            machine.link(&format!("{function}/physfn"), &device);
            machine.interface(&function, &format!("ens{port}v{index}"), "speed=25000");
        }
    }
    let inventory = machine.scan();
    let interfaces = inventory.network.unwrap().interfaces;
    let named = |name: &str| interfaces.iter().find(|interface| interface.name == name).unwrap();
    let ports = interfaces.iter().filter(|interface| interface.physical);
    assert!(ports.map(|port| &port.name).eq(["eno1", "ens0", "ens1"]));
    assert_eq!(interfaces.iter().filter(|interface| interface.kind == "vf").count(), 64);
    let port = named("ens1");
    assert_eq!(
        (port.speed_mbps, port.sriov_num_vfs, port.numa_node),
        (Some(25_000), Some(32), Some(1))
    );
    assert_eq!((&*port.master, &*port.duplex), ("bond0", "full"));
    assert_eq!((&*port.driver, &*port.pci_address), ("mlx5_core", "0000:3b:00.1"));
    assert_eq!(named("ens1v5").parent, "ens1");
    assert_eq!(named("bond0").bond_mode, "802.3ad");
    assert_eq!((&*named("bond0.7").parent, named("bond0.7").vlan_id), ("bond0", Some(7)));
    assert_eq!(inventory.identity.unwrap().mac_addresses["ens1"], "02:00:00:00:01:01");
}

#[test]
fn infiniband_has_a_rate_only_while_active() {
    let machine = Machine::small();
    let device = machine.pci("0000:5e:00.0", "0207 15b3 101b", "mlx5_core") + "/infiniband/mlx5_0";
    machine.files(&format!("{device}/ports/1"), "state=4: ACTIVE|rate=200 Gb/sec (4X HDR)");
    machine.files(&format!("{device}/ports/2"), "state=1: DOWN|rate=10 Gb/sec (4X SDR)");
    machine.link("sys/class/infiniband/mlx5_0", &device);
    let ports = machine.scan().network.unwrap().infiniband_ports;
    let found: Vec<_> = ports.iter().map(|port| (&*port.state, port.rate_mbps)).collect();
    assert_eq!(found, [("ACTIVE", Some(200_000)), ("DOWN", None)]);
    assert_eq!(ports[0].pci_address, "0000:5e:00.0");
}

#[test]
fn speeds_that_mean_unknown() {
    let machine = Machine::small();
    for speed in ["-1", "0", "65535", "4294967295", ""] {
        machine.write(SPEED, speed);
        let port = &machine.scan().network.unwrap().interfaces[0];
        assert_eq!((port.speed_mbps, port.speed_unknown), (None, !speed.is_empty()), "{speed}");
    }
}

#[test]
fn guests_links_and_loop_devices_change_nothing() {
    let machine = Machine::small();
    let bridge = machine.interface("", "docker0", "uevent=DEVTYPE=bridge|operstate=down");
    let before = machine.scan();
    machine.files(&bridge, "operstate=up|speed=10000");
    for (name, files) in [("veth1a2b", ""), ("lxc77", "iflink=7"), ("vm0", "tun_flags=0x1002")] {
        let dir = machine.interface("", name, files);
        machine.link(&format!("{dir}/master"), &bridge);
    }
    machine.disk("sys/devices/virtual", "loop3", "size=8|queue/rotational=0");
    assert_eq!(machine.scan(), before);
}

#[test]
fn disks_of_several_transports() {
    let machine = Machine::small();
    let nvme = machine.pci("0000:5f:00.0", "0108 144d a80a", "nvme") + "/nvme/nvme0";
    machine.files(&nvme, "model=Example PM9A3   |serial=S64|firmware_rev=GDC5");
    machine.disk(&nvme, "nvme0n1", "size=7501476528|queue/rotational=0|queue/zoned=none");
    machine.disk(&nvme, "nvme1c1n1", "size=8|hidden=1");
    machine.disk("sys/devices/virtual/nvme-subsystem/nvme-subsys1", "nvme1n1", "size=8");
    let sas = "sys/devices/pci0000:00/0000:60:00.0/host1/port-1:0/end_device-1:0/1:0:0:0";
    machine.write(&format!("{sas}/vpd_pg80"), b"\0\x80\0\x06  ZA12");
    machine.disk(sas, "sdb", "size=8");
    machine.disk(sas, "sr0", "size=8");
    machine.disk("sys/devices/virtual", "zram0", "size=8|queue/rotational=0");

    let inventory = machine.scan();
    let storage = inventory.storage.unwrap();
    let found: Vec<_> = storage.disks.iter().map(|disk| (&*disk.name, &*disk.transport)).collect();
    assert_eq!(found, [("nvme0n1", "nvme"), ("nvme1n1", "nvme"), ("sda", "sata"), ("sdb", "sas")]);
    assert!(storage.other_devices.iter().map(|device| &device.name).eq(["sr0", "zram0"]));
    let disk = &storage.disks[0];
    assert_eq!((disk.size_bytes, disk.rotational), (Some(3_840_755_982_336), Some(false)));
    assert_eq!((&*disk.model, &*disk.firmware, &*disk.zoned), ("Example PM9A3", "GDC5", "none"));
    assert_eq!(pairs(&inventory.identity.unwrap().disk_serials), "nvme0n1=S64 sdb=ZA12");
}

#[test]
fn boot_areas_and_raw_flash_are_no_disks_and_a_ceph_volume_says_so() {
    let machine = Machine::small();
    for name in ["mmcblk0", "mmcblk0boot0", "mtdblock0", "fd0"] {
        machine.disk("sys/devices/platform/soc", name, "size=8");
    }
    machine.disk("sys/devices/rbd/0", "rbd0", "size=8");
    let storage = machine.scan().storage.unwrap();
    let found: Vec<_> = storage.disks.iter().map(|disk| (&*disk.name, &*disk.transport)).collect();
    assert_eq!(found, [("mmcblk0", "mmc"), ("rbd0", "rbd"), ("sda", "sata")]);
    assert_eq!(storage.other_devices.len(), 3);
}

#[test]
fn an_nvme_volume_on_a_fabric_says_so() {
    let machine = Machine::small();
    let subsystem = "sys/devices/virtual/nvme-subsystem/nvme-subsys1";
    machine.files(&format!("{subsystem}/nvme1"), "transport=tcp");
    machine.disk(subsystem, "nvme1n1", "size=8");
    assert_eq!(machine.scan().storage.unwrap().disks[0].transport, "nvme-tcp");
}

#[test]
fn kernel_config_and_modules() {
    let machine = Machine::small();
    machine.write(&format!("boot/config-{RELEASE}"), "CONFIG_HZ=250\r\n# CONFIG_X is not set\r\n");
    assert_eq!(pairs(&machine.scan().kernel_config.unwrap().options), "HZ=250");

    let mut gzip = GzEncoder::new(Vec::new(), Compression::fast());
    gzip.write_all(b"CONFIG_NO_HZ=y\nCONFIG_CMDLINE=\"a=b\"\n").unwrap();
    machine.write("proc/config.gz", gzip.finish().unwrap());
    machine.write("proc/modules", "rdma_ucm 1 0 - Live 0x0\nib_uverbs 2 1 rdma_ucm, Live 0x0\n");
    machine
        .write(&format!("usr/lib/modules/{RELEASE}/modules.builtin"), "kernel/fs/ext4/ext4.ko\n");
    machine.link("lib", "usr/lib");
    let inventory = machine.scan();
    assert_eq!(pairs(&inventory.kernel_config.unwrap().options), "CMDLINE=a=b NO_HZ=y");
    let modules = inventory.modules.unwrap();
    assert_eq!(modules.loaded, ["ib_uverbs", "rdma_ucm"]);
    assert_eq!((modules.builtin, modules.builtin_known), (vec!["ext4".to_owned()], true));
}

/// An SMBIOS memory device: DDR5-4800, with its size in MiB.
pub fn memory_device(mebibytes: u32, bank: &str) -> Vec<u8> {
    let mut fields = vec![0; 0x28];
    fields[..2].copy_from_slice(&[17, 0x28]);
    fields[0x0c..0x0e].copy_from_slice(&(mebibytes.min(0x7fff) as u16).to_le_bytes());
    fields[0x10..0x1b].copy_from_slice(&[1, 2, 0x22, 0, 0, 0xc0, 0x12, 3, 4, 0, 5]);
    fields[0x1c..0x20].copy_from_slice(&mebibytes.to_le_bytes());
    [fields, format!("DIMM 0\0{bank}\0Maker\0SN-{bank}\0PN  \0\0").into()].concat()
}

#[test]
fn memory_in_all_its_forms() {
    let machine = Machine::small();
    for (node, cpus) in [(2, "0-7"), (10, "")] {
        let files = format!("cpulist={cpus}|meminfo=Node {node} MemTotal:  8 kB");
        machine.files(&format!("sys/devices/system/node/node{node}"), &files);
    }
    let pools = "hugepages-1048576kB/nr_hugepages=4|hugepages-2048kB/nr_hugepages=0";
    machine.files("sys/kernel/mm/hugepages", pools);
    machine.write("proc/swaps", "Filename Type Size\n/swap file 8\n");
    machine.files("sys/bus/nd/devices/dax0.0", "devtype=nd_dax|mode=devdax");
    let mut flash = memory_device(16, "BIOS");
    flash[0x12] = 0x09;
    let table =
        [memory_device(65_536, "A"), memory_device(0, "B"), memory_device(16_384, "C"), flash];
    machine.write("sys/firmware/dmi/tables/DMI", table.concat());

    let inventory = machine.scan();
    let memory = inventory.memory.unwrap();
    assert_eq!((memory.total_bytes, memory.swap_enabled), (Some(16 << 30), Some(true)));
    let nodes = memory.numa_nodes.iter().map(|node| (node.id, &*node.cpus, node.total_bytes));
    assert!(nodes.eq([(2, "0-7", Some(8192)), (10, "", Some(8192))]));
    let pool = |page_bytes, count| HugePages { page_bytes, count };
    assert_eq!(memory.huge_pages, [pool(2 << 20, 0), pool(1 << 30, 4)]);
    assert_eq!(memory.nvdimm_devices[0].devtype, "nd_dax");
    let module = |locator: &str, gibibytes: u64| MemoryModule {
        locator: locator.into(),
        size_bytes: Some(gibibytes << 30),
        r#type: "DDR5".into(),
        speed_mts: Some(4800),
        manufacturer: "Maker".into(),
        part_number: "PN".into(),
    };
    assert_eq!(memory.modules, [module("A DIMM 0", 64), module("C DIMM 0", 16)]);
    assert_eq!(inventory.identity.unwrap().memory_serials["C DIMM 0"], "SN-C");
}

#[test]
fn a_usb_device_of_class_00_has_the_classes_of_its_interfaces() {
    let machine = Machine::small();
    let camera = "idVendor=046d|idProduct=085e|bDeviceClass=00|serial=C1|\
        1-2:1.0/bInterfaceClass=0e|1-2:1.1/bInterfaceClass=0e|1-2:1.2/bInterfaceClass=01";
    machine.files("sys/bus/usb/devices/1-2", camera);
    machine.files("sys/bus/usb/devices/usb1", "idVendor=1d6b|idProduct=0002|bDeviceClass=09");
    let inventory = machine.scan();
    let devices = inventory.usb.unwrap().devices;
    assert_eq!((&*devices[0].vendor_id, &*devices[0].device_id), ("046d", "085e"));
    assert_eq!(devices[0].class_ids, ["01", "0e"]);
    assert_eq!(devices[1].class_ids, ["09"]);
    assert_eq!(pairs(&inventory.identity.unwrap().usb_serials), "1-2=C1");
}
