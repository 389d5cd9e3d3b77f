//! NFD's built-in labels.

use super::{Label, LabelList};
use crate::LabelSettings;
use crate::facts::{Device, Feature};
use crate::settings::{PCI_FIELDS, USB_FIELDS};

const SECURITY_NUMBERS: [&str; 4] =
    ["sgx.epc", "tdx.total_keys", "sev.asids", "sev.encrypted_state_ids"];
const OS_RELEASE_FIELDS: [&str; 4] = ["ID", "VERSION_ID", "VERSION_ID.major", "VERSION_ID.minor"];

/// The labels that one feature gives.
pub(crate) fn feature_labels(feature: &Feature, settings: &LabelSettings) -> Vec<Label> {
    let mut labels = LabelList::default();
    if settings.has_source(feature.name.split('.').next().unwrap_or_default()) {
        from_own_source(&mut labels, feature, settings);
    }
    if settings.has_source("custom") {
        match feature.name.as_str() {
            "pci.device" => labels.flag("rdma.capable", any(feature, "vendor", |id| id == "15b3")),
            "kernel.loadedmodule" => {
                let is_loaded = feature.has_flag("ib_uverbs") && feature.has_flag("rdma_ucm");
                labels.flag("rdma.available", is_loaded);
            }
            _ => {}
        }
    }
    labels.0
}

fn from_own_source(labels: &mut LabelList, feature: &Feature, settings: &LabelSettings) {
    let is_true = |name| feature.attribute(name).is_some_and(|value| value == "true");
    let mut copy = |prefix: &str, is_published: &dyn Fn(&str) -> bool| {
        for (name, value) in feature.attributes.iter().flatten() {
            labels.known(&format!("{prefix}{name}"), is_published(name).then_some(value));
        }
    };
    match feature.name.as_str() {
        "cpu.cpuid" => {
            copy("cpu-cpuid.", &|_| true);
            for flag in feature.flags.iter().flatten() {
                let is_in = |list: &[String]| list.iter().any(|listed| flag == listed);
                let is_published = match settings.cpuid_whitelist.as_slice() {
                    [] => !is_in(&settings.cpuid_blacklist),
                    whitelist => is_in(whitelist),
                };
                labels.flag(&format!("cpu-cpuid.{flag}"), is_published);
            }
        }
        name @ ("cpu.model" | "cpu.cstate" | "cpu.pstate" | "cpu.coprocessor"
        | "kernel.version") => copy(&format!("{}.", name.replace('.', "-")), &|_| true),
        "cpu.security" => copy("cpu-security.", &|name| !SECURITY_NUMBERS.contains(&name)),
        "cpu.sst" => copy("cpu-power.sst_", &|_| true),
        "cpu.topology" => copy("cpu-", &|name| name == "hardware_multithreading"),
        "system.osrelease" => copy("system-os_release.", &|name| OS_RELEASE_FIELDS.contains(&name)),
        "kernel.config" => {
            for option in &settings.kconfig_options {
                let value = feature.attribute(option).map(|value| match value.as_str() {
                    "y" | "m" => "true",
                    other => other,
                });
                labels.known(&format!("kernel-config.{option}"), value);
            }
        }
        "kernel.selinux" => labels.flag("kernel-selinux.enabled", is_true("enabled")),
        "memory.numa" => labels.flag("memory-numa", is_true("is_numa")),
        "memory.swap" => labels.flag("memory-swap", is_true("enabled")),
        "memory.nv" => {
            labels.flag("memory-nv.present", !feature.devices.is_empty());
            labels.flag("memory-nv.dax", has_dax_namespace(feature));
        }
        "network.device" => {
            labels.flag("network-sriov.capable", any(feature, "sriov_totalvfs", |n| n != "0"));
            labels.flag("network-sriov.configured", any(feature, "sriov_numvfs", |n| n != "0"));
        }
        // Not storage.block, where zram and the like would count as solid-state disks.
        "storage.disk" => {
            let is_own = |disk: &&Device| is(disk, "role", &["own"]);
            // A machine without a disk of its own runs from a volume.
            let has_own = feature.devices.iter().any(|disk| is_own(&disk));
            let mut disks = feature.devices.iter().filter(|disk| !has_own || is_own(disk));
            let is_solid = disks.any(|disk| is(disk, "rotational", &["false"]));
            labels.flag("storage-nonrotationaldisk", is_solid);
        }
        "pci.device" => {
            for device in of_classes(feature, &settings.pci_classes) {
                let name = device_name(device, &PCI_FIELDS, &settings.pci_label_fields);
                labels.flag(&format!("pci-{name}.present"), true);
                let has_sriov = device.get("sriov_totalvfs").is_some();
                labels.flag(&format!("pci-{name}.sriov.capable"), has_sriov);
            }
        }
        "usb.device" => {
            for device in of_classes(feature, &settings.usb_classes) {
                let name = device_name(device, &USB_FIELDS, &settings.usb_label_fields);
                labels.flag(&format!("usb-{name}.present"), true);
            }
        }
        _ => {}
    }
}

/// Each region has an idle `nd_dax` device from which to make the next, so that alone shows nothing.
fn has_dax_namespace(feature: &Feature) -> bool {
    let is_namespace =
        |it: &&Device| it.get("devtype").is_some_and(|kind| kind.starts_with("nd_namespace"));
    let mut namespaces = feature.devices.iter().filter(is_namespace);
    let are_modes_known = namespaces.clone().any(|it| it.get("mode").is_some());
    let is_in_use = |dax: &Device| dax.get("mode").map_or(!are_modes_known, |mode| mode != "none");
    namespaces.any(|it| is(it, "mode", &["dax", "devdax", "memory", "fsdax"]))
        || feature.devices.iter().any(|it| is(it, "devtype", &["nd_dax"]) && is_in_use(it))
}

fn is(device: &Device, attribute: &str, values: &[&str]) -> bool {
    device.get(attribute).is_some_and(|value| values.contains(&value.as_str()))
}

fn any(feature: &Feature, attribute: &str, test: impl Fn(&str) -> bool) -> bool {
    feature.devices.iter().filter_map(|device| device.get(attribute)).any(|value| test(value))
}

fn of_classes<'a>(feature: &'a Feature, prefixes: &[String]) -> impl Iterator<Item = &'a Device> {
    feature.devices.iter().filter(move |device| {
        let class = device.get("class").map_or("", |class| class.as_str());
        prefixes.iter().any(|prefix| class.starts_with(&prefix.to_ascii_lowercase()))
    })
}

fn device_name(device: &Device, in_order: &[&str], chosen: &[String]) -> String {
    let fields = in_order.iter().filter(|field| chosen.iter().any(|wanted| wanted == *field));
    let values = fields.map(|field| device.get(field).map_or("", |value| value.as_str()));
    values.collect::<Vec<_>>().join("_")
}
