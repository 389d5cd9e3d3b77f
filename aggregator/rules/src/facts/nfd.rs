//! NFD's features, with exactly NFD's attributes: one more would change what a template or a
//! `matchName` finds.

use muster_proto::v1::{
    Cpu, Disk, Inventory, Kernel, Memory, Modules, Network, NetworkInterface, PciDevice, System,
    UsbDevice,
};

use super::catalog::DMI_FIELDS;
use super::{Feature, Fields};

pub(super) fn features(inventory: &Inventory) -> Vec<Feature> {
    let mut all = Vec::new();
    all.extend(inventory.cpu.iter().flat_map(cpu));
    all.extend(inventory.memory.iter().flat_map(memory));
    all.extend(inventory.network.iter().flat_map(network));
    all.extend(inventory.kernel.iter().flat_map(kernel));
    all.extend(inventory.modules.iter().flat_map(modules));
    all.extend(inventory.system.iter().flat_map(system));
    if let Some(pci) = &inventory.pci {
        all.push(Feature::of_devices("pci.device", pci.devices.iter().filter_map(pci_device)));
    }
    if let Some(usb) = &inventory.usb {
        all.push(Feature::of_devices("usb.device", usb.devices.iter().flat_map(usb_device)));
    }
    if let Some(storage) = &inventory.storage {
        let mut blocks: Vec<_> = storage.disks.iter().chain(&storage.other_devices).collect();
        blocks.sort_by_key(|block| &block.name);
        all.push(Feature::of_devices("storage.block", blocks.into_iter().map(block)));
    }
    if let Some(config) = inventory.kernel_config.as_ref().filter(|c| !c.options.is_empty()) {
        all.push(Feature::of_attributes("kernel.config", config.options.iter().collect()));
    }
    if let Some(local) = &inventory.local {
        all.push(Feature::of_attributes("local.label", local.labels.iter().collect()));
        all.push(Feature::of_attributes("local.feature", local.features.iter().collect()));
    }
    all
}

fn cpu(cpu: &Cpu) -> Vec<Feature> {
    let avx10 = Fields::default().known("AVX10_VERSION", cpu.avx10_version.filter(|v| *v > 0));
    let cpuid = Feature {
        attributes: Some(avx10.0.into_iter().collect()),
        ..Feature::of_flags("cpu.cpuid", &cpu.flags)
    };
    let model = match (cpu.identification.as_str(), arm64_model(cpu)) {
        (_, Some(model)) => model,
        ("", None) => numbers(cpu).known("family", cpu.family),
        (identification, None) => numbers(cpu).set("family", identification),
    };
    let model = model.text("hypervisor", &cpu.hypervisor);
    let topology = Fields::default()
        .known("hardware_multithreading", cpu.multithreading)
        .known("socket_count", cpu.sockets);
    vec![
        cpuid,
        Feature::of_attributes("cpu.model", model),
        Feature::of_attributes("cpu.topology", topology),
        Feature::of_attributes("cpu.cstate", cpu.cstate.iter().collect()),
        Feature::of_attributes("cpu.pstate", cpu.pstate.iter().collect()),
        Feature::of_attributes("cpu.rdt", cpu.rdt.iter().collect()),
        Feature::of_attributes("cpu.security", cpu.security.iter().collect()),
        Feature::of_attributes("cpu.sst", cpu.sst.iter().collect()),
        Feature::of_attributes("cpu.coprocessor", cpu.coprocessor.iter().collect()),
    ]
}

fn numbers(cpu: &Cpu) -> Fields {
    Fields::default().text("vendor_id", &cpu.vendor).known("id", cpu.model)
}

/// NFD cuts the main id register in its own way, and knows fewer makers. Where a report has
/// only some of the register, the numbers stay as they are reported.
fn arm64_model(cpu: &Cpu) -> Option<Fields> {
    const LARGEST_PART: u32 = 0xfff;
    let part = cpu.model.filter(|part| cpu.architecture == "arm64" && *part <= LARGEST_PART)?;
    let (variant, revision) = cpu.variant.zip(cpu.stepping)?;
    let is_known = !matches!(&*cpu.vendor, "Apple" | "HiSilicon");
    let fields = Fields::default()
        .text("vendor_id", if is_known { &cpu.vendor } else { "VendorUnknown" })
        .set("family", (variant & 0xf) << 4 | 0xf)
        .set("id", part << 4 | revision & 0xf);
    Some(fields)
}

fn memory(memory: &Memory) -> Vec<Feature> {
    let pools = memory.huge_pages.iter();
    let huge_pages = pools
        .clone()
        .map(|pool| (page_size_name(pool.page_bytes), pool.count.to_string()))
        .collect::<Fields>()
        .set("enabled", pools.clone().any(|pool| pool.count > 0));
    let nvdimms = memory.nvdimm_devices.iter().map(|device| {
        let fields = Fields::default().text("name", &device.name);
        fields.text("devtype", &device.devtype).text("mode", &device.mode)
    });
    let mut all = vec![
        Feature::of_attributes("memory.hugepages", huge_pages),
        Feature::of_devices("memory.nv", nvdimms),
    ];
    if let count @ 1.. = memory.numa_nodes.len() {
        let numa = Fields::default().set("node_count", count).set("is_numa", count > 1);
        all.push(Feature::of_attributes("memory.numa", numa));
    }
    all.extend(switch("memory.swap", memory.swap_enabled));
    all
}

/// Such as `hugepages-2Mi`, in the largest unit that is exact.
pub(crate) fn page_size_name(bytes: u64) -> String {
    let power = (bytes.trailing_zeros() / 10).min(4);
    format!("hugepages-{}{}", bytes >> (10 * power), ["", "Ki", "Mi", "Gi", "Ti"][power as usize])
}

fn switch(name: &str, is_on: Option<bool>) -> Option<Feature> {
    Some(Feature::of_attributes(name, Fields::default().set("enabled", is_on?)))
}

fn network(network: &Network) -> [Feature; 2] {
    let fields = |interface: &NetworkInterface| {
        let speed = interface.speed_mbps.map(i64::from).or(interface.speed_unknown.then_some(-1));
        Fields::default()
            .text("name", &interface.name)
            .text("operstate", &interface.operstate)
            .known("speed", speed)
            .known("mtu", interface.mtu)
            .known("sriov_numvfs", interface.sriov_num_vfs)
            .known("sriov_totalvfs", interface.sriov_total_vfs)
    };
    let (backed, others): (Vec<_>, Vec<_>) =
        network.interfaces.iter().partition(|interface| interface.has_device || interface.physical);
    [
        Feature::of_devices("network.device", backed.into_iter().map(fields)),
        Feature::of_devices("network.virtual", others.into_iter().map(fields)),
    ]
}

fn kernel(kernel: &Kernel) -> Vec<Feature> {
    let version = Some(&kernel.release)
        .filter(|release| !release.is_empty())
        .map(|release| Feature::of_attributes("kernel.version", kernel_version(release)));
    let selinux = switch("kernel.selinux", kernel.selinux_enforcing);
    [version, selinux, switch("kernel.kvm", kernel.kvm)].into_iter().flatten().collect()
}

fn kernel_version(release: &str) -> Fields {
    let full = release.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_");
    let full = full.trim_matches(['-', '_', '.']);
    let mut fields = Fields::default().set("full", full);
    let parts: Vec<_> = full.split('-').next().unwrap_or(full).split('.').collect();
    if parts.len() <= 3 && parts.iter().all(|part| is_number(part)) {
        for (index, name) in ["major", "minor", "revision"].into_iter().enumerate() {
            fields = fields.set(name, parts.get(index).unwrap_or(&""));
        }
    }
    fields
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

fn modules(modules: &Modules) -> Vec<Feature> {
    let mut all = vec![Feature::of_flags("kernel.loadedmodule", &modules.loaded)];
    if modules.builtin_known {
        let enabled = modules.loaded.iter().chain(&modules.builtin);
        all.push(Feature::of_flags("kernel.enabledmodule", enabled));
    }
    all
}

fn system(system: &System) -> Vec<Feature> {
    let dmi = system.dmi.iter().filter(|(key, _)| DMI_FIELDS.split(' ').any(|known| known == *key));
    let mut all = vec![Feature::of_attributes("system.dmiid", dmi.collect())];
    if !system.os_release.is_empty() {
        let version = system.os_release.get("VERSION_ID").map_or("", String::as_str);
        let mut numbers = version.split('.').take_while(|part| is_number(part));
        let release = Fields::from_iter(&system.os_release)
            .known("VERSION_ID.major", numbers.next())
            .known("VERSION_ID.minor", numbers.next());
        all.push(Feature::of_attributes("system.osrelease", release));
    }
    all
}

fn pci_device(device: &PciDevice) -> Option<Fields> {
    let ids = [
        ("class", &device.class_id),
        ("vendor", &device.vendor_id),
        ("device", &device.device_id),
        ("subsystem_vendor", &device.subsystem_vendor_id),
        ("subsystem_device", &device.subsystem_device_id),
    ];
    ids.iter().all(|(_, id)| !id.is_empty()).then(|| {
        Fields::from_iter(ids)
            .known("sriov_totalvfs", device.sriov_total_vfs)
            .text("iommu_group/type", &device.iommu_group_type)
            .text("iommu/intel-iommu/version", &device.intel_iommu_version)
    })
}

/// NFD lists a device once for each of these.
pub(super) fn usb_classes(device: &UsbDevice) -> impl Iterator<Item = &String> {
    device.class_ids.iter()
}

fn usb_device(device: &UsbDevice) -> impl Iterator<Item = Fields> {
    usb_classes(device).map(|class| {
        let fields = Fields::default().text("class", class);
        fields.text("vendor", &device.vendor_id).text("device", &device.device_id)
    })
}

fn block(disk: &Disk) -> Fields {
    Fields::default()
        .text("name", &disk.name)
        .known("dax", disk.dax.map(u8::from))
        .known("rotational", disk.rotational.map(u8::from))
        .known("nr_zones", disk.zone_count)
        .text("zoned", &disk.zoned)
}
