//! Parts that are virtual, borrowed or unusable, and hardware off the x86 and PCI path.

use muster_proto::v1::Disk;

use crate::hardware::pairs;
use crate::machine::Machine;

const SATA_DISK: &str = "sys/devices/pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0";

fn roles(disks: &[Disk]) -> Vec<(&str, &str)> {
    disks.iter().map(|disk| (&*disk.name, &*disk.role)).collect()
}

fn arm(parts: &[&str]) -> Machine {
    let machine = Machine::small();
    let core = |part| {
        format!(
            "CPU implementer\t: 0x41\nCPU variant\t: 0x2\nCPU part\t: {part}\nCPU revision\t: 1\n\n"
        )
    };
    machine.write("proc/cpuinfo", parts.iter().map(core).collect::<String>());
    machine
}

#[test]
fn a_dpu_has_one_port_and_a_bmcs_devices_are_its_own() {
    let machine = Machine::small();
    let dpu = machine.pci("0000:03:00.0", "0200 15b3 a2dc", "mlx5_core");
    for (name, port_name) in [("p0", "p0"), ("r0", "c1pf0"), ("r1", "pf0sf3")] {
        machine.interface(&dpu, name, &format!("phys_port_name={port_name}"));
    }
    machine.interface(&format!("{dpu}/mlx5_core.sf.2"), "s0", "");
    let hub = machine.pci("0000:00:14.0", "0c03 8086 a1af", "xhci_hcd") + "/usb1/1-1";
    for (port, name, vendor, product) in [(1, "u0", "04b3", "4010"), (2, "u1", "0bda", "8156")] {
        let device = format!("{hub}/1-1.{port}");
        machine.files(&device, &format!("idVendor={vendor}|idProduct={product}"));
        let function = format!("{device}/1-1.{port}:1.0");
        machine.link(&format!("{function}/driver"), "sys/bus/usb/drivers/cdc_ncm");
        machine.interface(&function, name, "");
        machine.disk(&format!("{function}/host9/9:0:0:0"), &format!("sd{name}"), "size=8");
    }
    let inventory = machine.scan();
    let interfaces = inventory.network.unwrap().interfaces;
    let found: Vec<_> = interfaces.iter().map(|it| (&*it.name, &*it.role, it.physical)).collect();
    let expected = [
        ("eno1", "", true),
        ("p0", "", true),
        ("r0", "representor", false),
        ("r1", "representor", false),
        ("s0", "sub-function", false),
        ("u0", "bmc", false),
        ("u1", "", true),
    ];
    assert_eq!(found, expected);
    assert_eq!(
        roles(&inventory.storage.unwrap().disks),
        [("sda", ""), ("sdu0", "bmc"), ("sdu1", "")]
    );
}

#[test]
fn paths_with_one_wwid_are_one_disk_and_volumes_with_one_serial_are_not() {
    let machine = Machine::small();
    for (slot, name, wwid) in [("3b", "sdb", "1"), ("5e", "sdc", "1"), ("5f", "sdd", "2")] {
        let adapter = machine.pci(&format!("0000:{slot}:00.0"), "0107 1000 00e6", "mpt3sas");
        let device = format!("{adapter}/host1/end_device-1:0/1:0:0:0");
        machine.files(&device, &format!("wwid=naa.{wwid}|serial=S"));
        machine.disk(&device, name, "size=8");
    }
    let inventory = machine.scan();
    let storage = inventory.storage.unwrap();
    assert_eq!(roles(&storage.disks), [("sda", ""), ("sdb", ""), ("sdd", "")]);
    assert_eq!(roles(&storage.other_devices), [("sdc", "second-path")]);
    assert_eq!(storage.disks[1].paths, ["sdb", "sdc"]);
    assert_eq!(storage.disks[1].controllers, ["0000:3b:00.0", "0000:5e:00.0"]);
    assert_eq!(pairs(&inventory.identity.unwrap().disk_wwids), "sdb=naa.1 sdc=naa.1 sdd=naa.2");
}

#[test]
fn a_namespace_has_the_controllers_of_its_own_paths_and_one_that_is_going_is_left_out() {
    let machine = Machine::small();
    let subsystem = "sys/devices/virtual/nvme-subsystem/nvme-subsys1";
    for (slot, paths) in [("61", &["nvme1c1n1", "nvme1c1n2"][..]), ("62", &["nvme1c2n1"])] {
        let controller = machine.pci(&format!("0000:{slot}:00.0"), "0108 144d a80a", "nvme");
        paths.iter().for_each(|path| machine.disk(&controller, path, "size=8|hidden=1"));
    }
    for (number, size) in [(1, 8), (2, 8), (3, 0)] {
        machine.disk(
            subsystem,
            &format!("nvme1n{number}"),
            &format!("size={size}|wwid=eui.{number}"),
        );
    }
    let disks = machine.scan().storage.unwrap().disks;
    assert_eq!(roles(&disks), [("nvme1n1", ""), ("nvme1n2", ""), ("sda", "")]);
    assert_eq!(disks[0].controllers, ["0000:61:00.0", "0000:62:00.0"]);
    assert_eq!(disks[0].paths, ["nvme1c1n1", "nvme1c2n1"]);
    assert_eq!((&*disks[1].controllers.join(" "), disks[1].numa_node), ("0000:61:00.0", Some(1)));
}

#[test]
fn a_sata_disks_model_and_firmware_are_whole() {
    let machine = Machine::small();
    machine.files(SATA_DISK, "vendor=ATA     |model=Example SSD 870 |rev=2B6Q");
    let mut page = vec![0; 572];
    let names = format!("SVT02B6Q{:40}", "Example SSD 870 EVO 1TB");
    for (index, byte) in names.bytes().enumerate() {
        page[106 + (index ^ 1)] = byte;
    }
    for (length, expected) in
        [(572, ["Example SSD 870 EVO 1TB", "SVT02B6Q"]), (100, ["Example SSD 870", "2B6Q"])]
    {
        machine.write(&format!("{SATA_DISK}/vpd_pg89"), &page[..length]);
        let disk = &machine.scan().storage.unwrap().disks[0];
        assert_eq!([&disk.model, &disk.firmware], expected);
    }
}

#[test]
fn the_disks_under_the_system_are_found_through_partitions_and_arrays() {
    let machine = Machine::small();
    for number in 0..4 {
        let (name, slot) = (format!("nvme{number}n1"), format!("0000:6{number}:00.0"));
        let controller = machine.pci(&slot, "0108 144d a80a", "nvme");
        machine.disk(&controller, &name, "size=1000000|queue/rotational=0");
        let partition = format!("{controller}/block/{name}/{name}p1");
        machine.files(&partition, "partition=1");
        machine.link(&format!("sys/class/block/{name}p1"), &partition);
        machine.link(&format!("sys/dev/block/259:{number}"), &partition);
        if number < 2 {
            machine.link(&format!("sys/devices/virtual/block/md0/slaves/{name}p1"), &partition);
        }
    }
    machine.files("sys/devices/virtual/block/md0/md0p1", "partition=1");
    machine.link("sys/dev/block/259:9", "sys/devices/virtual/block/md0/md0p1");
    machine.write(
        "proc/self/mountinfo",
        "29 1 259:9 / / rw shared:1 - ext4 /dev/md0p1 rw\n\
         30 29 0:31 / /var rw - btrfs /dev/nvme2n1p1 rw\n\
         31 29 259:3 / /var/library rw - xfs /dev/nvme3n1p1 rw\ngarbled\n",
    );
    let disks = machine.scan().storage.unwrap().disks;
    let system = disks.iter().filter(|disk| disk.holds_system()).map(|disk| &*disk.name);
    assert_eq!(Vec::from_iter(system), ["nvme0n1", "nvme1n1", "nvme2n1"]);
}

#[test]
fn the_file_system_under_var_lib_is_measured_on_a_machine_and_not_in_a_capture() {
    let machine = Machine::small();
    machine.write("var/lib/dpkg/status", "");
    assert_eq!(machine.scan().storage.unwrap().var_lib_bytes, None);

    let has_kubelet = std::path::Path::new("/var/lib/kubelet").is_dir();
    let dir = if has_kubelet { "/var/lib/kubelet" } else { "/var/lib" };
    let df = std::process::Command::new("df").args(["-B1", "--output=size", dir]).output().unwrap();
    let size: u64 =
        str::from_utf8(&df.stdout).unwrap().lines().nth(1).unwrap().trim().parse().unwrap();
    let found = muster_agent::scan(None, None).unwrap().storage.unwrap().var_lib_bytes.unwrap();
    assert!(found.abs_diff(size) <= size / 100, "{found} and {size}");
}

#[test]
fn a_copy_of_sysfs_without_drivers_has_a_driverless_card_only_where_nothing_shows_one() {
    let machine = Machine::small();
    machine.remove("sys/bus/pci");
    let driven = machine.pci("0000:0a:00.0", "0300 1002 731f", "");
    machine.write(&format!("{driven}/drm/card0/dev"), "226:0");
    machine.pci("0000:0b:00.0", "0300 1002 731f", "");
    let cards = machine.scan().gpu.unwrap().devices;
    assert_eq!(Vec::from_iter(cards.iter().map(|card| card.driverless)), [false, true]);
}

#[test]
fn a_card_says_that_it_has_no_driver_or_is_excluded() {
    let machine = Machine::small().with_gpus();
    machine.remove("sys/devices/pci0000:00/0000:11:00.0/driver");
    for (slot, line) in
        [(12, "GPU Excluded:\t Yes"), (13, "Blacklisted:\t Yes"), (14, "GPU Excluded: No")]
    {
        let path = format!("proc/driver/nvidia/gpus/0000:{slot}:00.0/information");
        machine.write(&path, format!("Model: H100\n{line}\n"));
    }
    let cards = machine.scan().gpu.unwrap().devices;
    let found: Vec<_> = cards[..5].iter().map(|card| (card.driverless, card.excluded)).collect();
    assert_eq!(
        found,
        [(false, false), (true, false), (false, true), (false, true), (false, false)]
    );
}

#[test]
fn amds_and_intels_cards_have_their_names_memory_and_partitions() {
    let machine = Machine::small();
    let tiles = "drm/card1/lmem_total_bytes=64|drm/card1/gt/gt0/id=0|drm/card1/gt/gt1/id=1";
    for (index, (ids, files)) in [
        ("0300 1002 744c", "revision=0xc8|mem_info_vram_total=24|mem_info_gtt_total=32"),
        ("0380 1002 1586", "revision=0xc1|mem_info_vram_total=1|mem_info_gtt_total=120"),
        ("1200 1002 75a3", "current_compute_partition=CPX|current_memory_partition=NPS2"),
        ("0380 8086 0bd5", tiles),
        ("0300 8086 e20b", "tile0/physical_vram_size_bytes=0x10"),
        ("0302 10de 3182", ""),
    ]
    .into_iter()
    .enumerate()
    {
        machine.files(&machine.pci(&format!("0000:2{index}:00.0"), ids, "some"), files);
    }
    let cards = machine.scan().gpu.unwrap().devices;
    let found =
        cards.iter().map(|it| (&*it.product, &*it.family, it.memory_bytes, it.shared_memory_bytes));
    let expected = [
        ("AMD Radeon RX 7900 XTX", "GC_11_0_0", Some(24), None),
        ("Radeon 8060S Graphics", "GC_11_5_0", Some(1), Some(120)),
        ("AMD Instinct MI355X", "AI", None, None),
        ("Intel Data Center GPU Max 1550", "Max_Series", Some(128), None),
        ("Intel Arc B580", "B_Series", Some(16), None),
        ("NVIDIA Device 3182", "blackwell", None, None),
    ];
    assert_eq!(Vec::from_iter(found), expected);
    assert_eq!([&cards[2].compute_partition, &cards[2].memory_partition], ["CPX", "NPS2"]);
}

#[test]
fn a_board_has_its_model_every_kind_of_core_one_socket_and_its_gpu() {
    let machine = arm(&["0xd05", "0xd05", "0xd42", "0xd42"]);
    machine.remove("sys/devices/virtual/dmi");
    machine.write("sys/firmware/devicetree/base/model", "Example Board 5\0");
    let gpu = "sys/devices/platform/bus@0/17000000.gpu";
    machine.write(&format!("{gpu}/of_node/compatible"), "example,board-gpu\0nvidia,ga10b\0");
    machine.link(&format!("{gpu}/driver"), "sys/bus/platform/drivers/gk20a");
    machine.link("sys/bus/platform/devices/17000000.gpu", gpu);
    let inventory = machine.scan();
    let cpu = inventory.cpu.unwrap();
    assert_eq!((&*cpu.model_name, cpu.sockets), ("Cortex-A55 + Cortex-A78AE", Some(1)));
    assert_eq!((cpu.model, cpu.variant, cpu.stepping), (Some(0xd05), Some(2), Some(1)));
    assert_eq!(inventory.system.unwrap().device_tree_model, "Example Board 5");
    let [card] = &inventory.gpu.unwrap().devices[..] else { panic!("one GPU") };
    assert_eq!((&*card.product, &*card.driver, card.integrated), ("NVIDIA Orin", "gk20a", true));
    assert_eq!(arm(&["0xd4f"; 4]).scan().cpu.unwrap().sockets, Some(2), "a server keeps its two");
}

#[test]
fn a_node_without_cpus_is_lent_only_if_a_driver_can_have_added_it() {
    let role = |machine: &Machine| {
        for (node, cpus) in [(0, "0-7"), (1, "")] {
            let files = format!("cpulist={cpus}|meminfo=Node {node} MemTotal: 8388608 kB");
            machine.files(&format!("sys/devices/system/node/node{node}"), &files);
        }
        machine.scan().memory.unwrap().numa_nodes[1].role.clone()
    };
    assert_eq!(role(&arm(&["0xd4f"]).with_gpus()), "lent");
    assert_eq!(role(&arm(&["0xd4f"])), "");
    let machine = Machine::small().with_gpus();
    assert_eq!(role(&machine), "");
    machine.files("sys/bus/dax/devices/dax0.0", "target_node=1");
    machine.link("sys/bus/dax/devices/dax0.0/driver", "sys/bus/dax/drivers/kmem");
    assert_eq!(role(&machine), "lent");
}
