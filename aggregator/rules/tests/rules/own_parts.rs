//! Labels and capacity of parts that are present, but not usable or not the machine's own.

use muster_model::Derived;
use serde_json::{Value, json};

use crate::fixture::*;

const GB: u64 = 1_000_000_000;

fn label<'a>(derived: &'a Derived, key: &str) -> &'a str {
    derived.label(key).or(derived.label(&format!("{PREFIX}{key}"))).map_or("-", |it| it.as_str())
}

/// The value of a feature's attribute.
fn attribute(inventory: &Value, name: &str) -> String {
    let derived = run_on(inventory, &object(&format!("{{name: r, labels: {{it: '@{name}'}}}}")));
    label(&derived, "it").into()
}

fn with(mut part: Value, fields: Value) -> Value {
    part.as_object_mut().unwrap().extend(fields.as_object().unwrap().clone());
    part
}

#[test]
fn a_card_that_cannot_work_is_not_offered_but_keeps_its_name_and_its_taint() {
    let dedicated = include_str!("../../../../deploy/rules/gpu-dedicated.yaml");
    for (state, usable) in [
        (json!({}), 1),
        (json!({"driver": "nvidia"}), 1),
        (json!({"driverless": true}), 0),
        (json!({"driver": "nvidia", "excluded": true}), 0),
        (json!({"driver": "nvidia", "error": "it cannot be opened"}), 0),
        (json!({"driver": "nouveau"}), 0),
        (json!({"driver": "vfio-pci"}), 0),
        (json!({"driver": "nvgrace_gpu_vfio_pci"}), 0),
    ] {
        let machine = json!({"gpu": {"devices": [with(gpu(1, "2330", "H100", 81559), state)]}});
        let derived = run_on(&machine, dedicated);
        assert_eq!(derived.allocatable("nvidia.com/gpu").units(), usable, "{machine}");
        let count = usable.to_string();
        assert_eq!(
            ["present", "product", "count"]
                .map(|it| label(&derived, &format!("nvidia.com/gpu.{it}"))),
            ["true", "H100", &count]
        );
        assert_eq!((label(&derived, "muster/gpu-count"), derived.taints.len()), (&*count, 1));
        let rule = "{name: r, labels: {it: x}, matchFeatures: [{feature: gpu.device, \
                    matchExpressions: {usable: {op: IsTrue}}}]}";
        assert_eq!(label(&run_on(&machine, &object(rule)), "it") == "x", usable == 1);
    }
}

#[test]
fn each_vendors_cards_are_offered_as_its_plugin_offers_them() {
    for (ids, more, resource, count) in [
        ("1200 1002 74a1", json!({"computePartition": "CPX"}), "amd.com/gpu", 8),
        ("1200 1002 74a0", json!({"computePartition": "CPX"}), "amd.com/gpu", 6),
        ("1200 1002 75a3", json!({"computePartition": "DPX"}), "amd.com/gpu", 2),
        (
            "1200 1002 74a1",
            json!({"computePartition": "CPX", "driverless": true}),
            "amd.com/gpu",
            0,
        ),
        ("1200 1da3 1020", json!({}), "habana.ai/gaudi", 1),
        ("1200 1da3 1020", json!({"driver": "vfio-pci"}), "habana.ai/gaudi", 0),
        ("0300 8086 7d55", json!({"driver": "i915"}), "gpu.intel.com/i915", 1),
        ("0300 8086 b08f", json!({"driver": "xe"}), "gpu.intel.com/xe", 1),
        ("1200 8086 b03e", json!({"driver": "intel_vpu"}), "npu.intel.com/accel", 1),
    ] {
        let card = json!({"classId": &ids[..4], "vendorId": &ids[5..9], "deviceId": &ids[10..]});
        let derived = run_on(&json!({"gpu": {"devices": [with(card, more)]}}), "");
        assert_eq!(derived.allocatable(resource).units(), count, "{ids}");
        assert_eq!(derived.capacity.len(), if count > 0 { 2 } else { 1 }, "beside pods");
    }
}

#[test]
fn vendors_labels_tell_of_partitions_and_new_families_and_leave_an_npu_out() {
    let cards = json!({"gpu": {"devices": [
        {"vendorId": "1002", "deviceId": "75a3", "computePartition": "CPX", "memoryPartition": "NPS2"},
        {"vendorId": "10de", "deviceId": "3182"},
        {"vendorId": "8086", "deviceId": "7d55", "classId": "0300", "vendor": "Intel", "product": "Intel Intel Arc"},
        {"vendorId": "8086", "deviceId": "7d1d", "classId": "1200"},
    ]}});
    let derived = run_on(&cards, "");
    for (key, value) in [
        ("amd.com/gpu.compute-memory-partition", "cpx_nps2"),
        ("amd.com/gpu.family", "AI"),
        ("nvidia.com/gpu.family", "blackwell"),
        ("gpu.intel.com/product", "Intel-Arc"),
        ("gpu.intel.com/device.count", "1"),
        ("gpu.intel.com/mixed", "-"),
        ("gpu.intel.com/device-id.1200-7d1d.present", "-"),
    ] {
        assert_eq!(label(&derived, key), value, "{key}");
    }
    let newest = json!({"gpu": {"devices": [{"vendorId": "10de", "computeCapability": "13.0"}]}});
    assert_eq!(label(&run_on(&newest, ""), "nvidia.com/gpu.family"), "rubin");
}

#[test]
fn only_own_disks_are_counted_and_offered() {
    let local =
        json!({"name": "sda", "sizeBytes": 240 * GB, "transport": "sata", "rotational": true});
    for other in [
        json!({"transport": "iscsi"}),
        json!({"transport": "fc"}),
        json!({"transport": "nvme-tcp"}),
        json!({"name": "rbd0"}),
        json!({"transport": "nvme", "model": "Amazon Elastic Block Store"}),
        json!({"transport": "usb", "vendor": "iDRAC", "model": "MAS022"}),
        json!({"transport": "usb", "usbId": "046b:ff31"}),
        json!({"transport": "usb", "sizeBytes": 0}),
    ] {
        let other =
            with(json!({"name": "sdb", "sizeBytes": 2000 * GB, "rotational": false}), other);
        let machine = json!({"storage": {"disks": [local, other]}});
        let derived = run_on(&machine, "");
        assert_eq!(derived.allocatable("ephemeral-storage").to_string(), "240G", "{other}");
        assert_eq!(label(&derived, "storage-nonrotationaldisk"), "-", "{other}");
        assert_eq!(attribute(&machine, "storage.info.disk_count"), "1", "{other}");
    }
}

#[test]
fn scratch_space_is_the_file_system_or_else_the_largest_own_disk() {
    let offered = |storage: Value| {
        run_on(&json!({"storage": storage}), "").allocatable("ephemeral-storage").to_string()
    };
    let volume =
        |name, gb: u64| json!({"name": name, "sizeBytes": gb * GB, "model": "PersistentDisk"});
    let big = json!([{"name": "sda", "sizeBytes": 18_000 * GB}]);
    assert_eq!(offered(json!({"disks": big, "varLibBytes": 230 * GB})), "230G");
    assert_eq!(offered(json!({"disks": big})), "18T");
    assert_eq!(offered(json!({"disks": [volume("sda", 100), volume("sdb", 2000)]})), "100G");
}

#[test]
fn only_own_ports_are_counted_and_give_the_speed() {
    let port = |name, speed| json!({"name": name, "physical": true, "kind": "ethernet", "operstate": "up", "speedMbps": speed});
    for (other, is_own) in [
        (json!({"driver": "mlx5_core.sf"}), false),
        (json!({"name": "pf0hpf"}), false),
        (json!({"driver": "mlx5_core", "master": "eth0"}), false),
        (json!({"driver": "cdc_ether", "speedMbps": 425}), false),
        (json!({"driver": "cdc_ncm", "usbId": "413c:a102", "speedMbps": 1000}), false),
        (json!({"driver": "cdc_ncm", "usbId": "0bda:8156"}), true),
        (json!({"driver": "r8152"}), true),
        (json!({"driver": "ice", "master": "bond0"}), true),
    ] {
        let other = with(port("eth1", 2500), other);
        let machine = json!({"network": {"interfaces": [port("eth0", 100), other]}});
        let found = ["port_count", "speed_mbps"]
            .map(|it| attribute(&machine, &format!("network.info.{it}")));
        assert_eq!(found, if is_own { ["2", "2500"] } else { ["1", "100"] }, "{other}");
    }
}

#[test]
fn infiniband_has_a_label_of_its_own() {
    let port = |layer, state, rate| json!({"linkLayer": layer, "state": state, "rateMbps": rate});
    let ports = [
        port("InfiniBand", "ACTIVE", 400_000),
        port("InfiniBand", "DOWN", 800_000),
        port("Ethernet", "ACTIVE", 800_000),
    ];
    let derived = run_on(&json!({"network": {"infinibandPorts": ports}}), "");
    assert_eq!(label(&derived, "muster/infiniband-speed-mbps"), "400000");
    assert_eq!(label(&derived, "muster/nic-speed-mbps"), "-");
}

#[test]
fn dax_needs_a_namespace_in_that_mode() {
    for (namespace, device, expected) in [
        ("raw", "none", "-"),
        ("safe", "", "-"),
        ("dax", "pmem", "true"),
        ("memory", "none", "true"),
    ] {
        let devices = json!([
            {"name": "dax0.0", "devtype": "nd_dax", "mode": device},
            {"name": "namespace0.0", "devtype": "nd_namespace_io", "mode": namespace},
        ]);
        let derived = run_on(&json!({"memory": {"nvdimmDevices": devices}}), "");
        assert_eq!(label(&derived, "memory-nv.dax"), expected, "{namespace}");
    }
}

#[test]
fn arm_processors_are_numbered_as_nfd_numbers_them() {
    for (cpu, expected) in [
        (
            json!({"vendor": "ARM", "model": 0xd08, "variant": 0, "stepping": 3}),
            ["ARM", "15", "53379"],
        ),
        (
            json!({"vendor": "ARM", "model": 0xd0c, "variant": 3, "stepping": 1}),
            ["ARM", "63", "53441"],
        ),
        (
            json!({"vendor": "HiSilicon", "model": 0xd01, "variant": 1, "stepping": 0}),
            ["VendorUnknown", "31", "53264"],
        ),
        (json!({"vendor": "ARM", "model": 0xd0c, "stepping": 1}), ["ARM", "8", "3340"]),
    ] {
        let cpu = with(json!({"architecture": "arm64", "family": 8}), cpu);
        let derived = run_on(&json!({"cpu": cpu}), "");
        let found =
            ["vendor_id", "family", "id"].map(|it| label(&derived, &format!("cpu-model.{it}")));
        assert_eq!(found, expected);
    }
}

#[test]
fn a_board_without_dmi_has_its_device_trees_model_and_a_class_by_it() {
    let board = |model| {
        let cpu = json!({"cores": 4});
        run_on(
            &json!({"cpu": cpu, "memory": {"totalBytes": GB}, "system": {"deviceTreeModel": model}}),
            "",
        )
    };
    let (first, second) = (board("Board 5 Rev 1.0"), board("Module 5"));
    assert_eq!(label(&first, "node.kubernetes.io/instance-type"), "Board-5-Rev-1.0");
    assert_ne!(label(&first, "muster/hardware-class"), label(&second, "muster/hardware-class"));
}
