//! The operating system, DMI and the BIOS.

use std::collections::BTreeMap;

use muster_proto::v1::{Identity, Inventory, System};

use super::known;
use crate::host::{Fault, Look, line, tidy};

const DMI_STRINGS: &str = "bios_date bios_vendor bios_version board_asset_tag board_name \
    board_vendor board_version chassis_asset_tag chassis_type chassis_vendor chassis_version \
    product_family product_name product_sku product_version sys_vendor";
const DMI_SERIALS: &str = "board_serial chassis_serial product_serial product_uuid";

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let root = look.root();
    let mut system =
        System { os: "linux".into(), os_release: os_release(look), ..System::default() };
    let mut identity = Identity {
        hostname: hostname(look).unwrap_or_default(),
        machine_id: root.detail("etc/machine-id"),
        boot_id: root.detail("proc/sys/kernel/random/boot_id"),
        ..Identity::default()
    };
    let dmi = root.dir("sys/devices/virtual/dmi/id").or_else(|| root.dir("sys/class/dmi/id"));
    look.still("/sys/class/dmi/id", dmi.is_some())?;
    if let Some(dmi) = dmi {
        let strings = DMI_STRINGS.split(' ');
        system.dmi =
            strings.filter_map(|name| Some((name.into(), dmi.lasting(name, line)?))).collect();
        let serials = DMI_SERIALS.split(' ');
        identity.dmi = serials.filter_map(|name| known(name, dmi.detail(name))).collect();
    }
    if !system.dmi.contains_key("product_name") {
        let model = root.lasting("sys/firmware/devicetree/base/model", line);
        system.device_tree_model = model.unwrap_or_default();
    }
    Ok(Inventory { system: Some(system), identity: Some(identity), ..Inventory::default() })
}

pub fn hostname(look: &Look) -> Option<String> {
    let names = ["proc/sys/kernel/hostname", "etc/hostname"].into_iter();
    names.map(|path| look.root().detail(path)).find(|name| !name.is_empty())
}

fn os_release(look: &Look) -> BTreeMap<String, String> {
    let root = look.root();
    let entries = match !root.has("etc/os-release") && root.has("usr/lib/os-release") {
        true => root.required("usr/lib/os-release", parse_os_release),
        false => root.required("etc/os-release", parse_os_release),
    };
    entries.unwrap_or_default()
}

fn parse_os_release(text: &str) -> Option<BTreeMap<String, String>> {
    let is_key = |key: &str| {
        !key.is_empty() && key.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_')
    };
    let entries: BTreeMap<_, _> = text
        .lines()
        .filter_map(|line| line.trim().split_once('='))
        .filter(|(key, value)| is_key(key) && !value.is_empty())
        .map(|(key, value)| (key.to_owned(), tidy(value.trim_matches(['"', '\'']))))
        .collect();
    (!entries.is_empty()).then_some(entries)
}
