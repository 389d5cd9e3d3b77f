//! The names of all features, for catching misspellings.

use muster_model::text::{did_you_mean, quoted};

pub(super) const DMI_FIELDS: &str = "bios_date bios_vendor bios_version board_asset_tag \
    board_name board_vendor board_version chassis_asset_tag chassis_type chassis_vendor \
    chassis_version product_family product_name product_sku product_version sys_vendor";

/// Stands for the elements of a feature that can have any.
const OPEN: &str = "";

/// Each feature with its elements, separated by spaces.
pub(crate) const FEATURES: &[(&str, &str)] = &[
    ("cpu.coprocessor", "nx_gzip"),
    ("cpu.cpuid", OPEN),
    ("cpu.cstate", "enabled"),
    (
        "cpu.info",
        "architecture model_name stepping microcode microcode_revision sockets cores threads \
         x86_64_level l1_cache_bytes l2_cache_bytes l3_cache_bytes",
    ),
    ("cpu.model", "vendor_id family id hypervisor"),
    ("cpu.pstate", "status turbo scaling_governor"),
    ("cpu.rdt", "RDTMON RDTCMT RDTMBM RDTL3CA RDTL2CA RDTMBA RDTL3CA_NUM_CLOSID"),
    (
        "cpu.security",
        "sgx.enabled sgx.epc tdx.enabled tdx.protected tdx.total_keys sev.enabled sev.es.enabled \
         sev.snp.enabled sev.asids sev.encrypted_state_ids se.enabled",
    ),
    ("cpu.sst", "bf.enabled"),
    ("cpu.topology", "hardware_multithreading socket_count"),
    (
        "gpu.device",
        "address class vendor device vendor_name product family driver driver_version \
         compute_capability memory_bytes memory_mib memory_gib numa_node usable integrated \
         shared_memory_bytes shared_memory_gib compute_partition memory_partition vbios",
    ),
    ("gpu.info", "count present_count"),
    ("hardware.drift", "cpu memory gpu nic disk link pcie"),
    ("hardware.finding", "check device severity message"),
    ("hardware.info", "class drift"),
    ("hardware.mismatch", "spec requirement"),
    ("kernel.config", OPEN),
    ("kernel.enabledmodule", OPEN),
    ("kernel.kvm", "enabled"),
    ("kernel.loadedmodule", OPEN),
    ("kernel.selinux", "enabled"),
    ("kernel.version", "full major minor revision"),
    ("local.feature", OPEN),
    ("local.label", OPEN),
    ("memory.hugepages", OPEN),
    ("memory.info", "total_bytes total_gib lent_bytes"),
    ("memory.module", "locator size_bytes type speed_mts manufacturer part_number"),
    ("memory.numa", "is_numa node_count"),
    ("memory.nv", "name devtype mode"),
    ("memory.swap", "enabled"),
    ("network.device", "name operstate speed mtu sriov_numvfs sriov_totalvfs"),
    ("network.info", "port_count speed_mbps infiniband_speed_mbps"),
    (
        "network.interface",
        "name kind physical operstate speed_mbps max_speed_mbps duplex mtu driver pci_address \
         numa_node master parent vlan_id bond_mode role firmware",
    ),
    ("network.rdma", "device port state link_layer rate_mbps pci_address firmware"),
    ("network.virtual", "name operstate speed mtu"),
    (
        "pci.device",
        "class vendor device subsystem_vendor subsystem_device sriov_totalvfs iommu_group/type \
         iommu/intel-iommu/version",
    ),
    (
        "pci.function",
        "address class vendor device vendor_name device_name driver numa_node link_width \
         max_link_width max_link_speed_mts virtual",
    ),
    ("rule.matched", OPEN),
    ("storage.block", "name dax rotational nr_zones zoned"),
    (
        "storage.disk",
        "name size_bytes size_gb rotational transport model vendor firmware removable role \
         path_count numa_node",
    ),
    ("storage.info", "disk_count total_bytes"),
    ("system.bmc", "firmware"),
    ("system.dmiid", DMI_FIELDS),
    ("system.name", "nodename"),
    ("system.osrelease", OPEN),
    ("usb.device", "class vendor device serial"),
];

/// Whether a name is no slip for one of these, and so may be meant for a `NodeFeature`'s feature.
pub(crate) fn is_a_vendors(name: &str) -> bool {
    let names = FEATURES.iter().map(|(name, _)| *name);
    let domain = |name| str::split_once(name, '.').map(|(domain, _)| domain);
    domain(name).is_some()
        && names.clone().all(|known| domain(known) != domain(name))
        && did_you_mean(name, names).is_empty()
}

/// Says what is wrong with a feature's name, if no agent can report it.
pub(crate) fn check_feature(name: &str) -> Result<(), String> {
    let names = FEATURES.iter().map(|(name, _)| *name);
    if names.clone().any(|known| known == name) {
        return Ok(());
    }
    Err(format!("no agent reports a feature {}{}", quoted(name), did_you_mean(name, names)))
}

/// Says what is wrong with an element's name, if `feature` never has it.
pub(crate) fn check_element(feature: &str, element: &str) -> Result<(), String> {
    let elements = FEATURES.iter().find(|(name, _)| *name == feature).map_or(OPEN, |entry| entry.1);
    if elements == OPEN || elements.split(' ').any(|known| known == element) {
        return Ok(());
    }
    let mut hint = did_you_mean(element, elements.split(' '));
    if hint.is_empty() {
        hint = format!("; it has {}", elements.replace(' ', ", "));
    }
    Err(format!("{feature} has no {}{hint}", quoted(element)))
}
