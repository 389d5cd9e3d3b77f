//! The difference between two inventories of one machine, in words.

use std::collections::{BTreeMap, BTreeSet, HashSet};

use muster_model::diff_maps;
use muster_proto::v1::NodeEvent;

use crate::pairing::pair;
use crate::part::{Kind, Part};
use crate::parts::parts;
use crate::properties::{Properties, Value};
use crate::words::{clean, listed};
use crate::{Machine, fields};

const MOST_PER_SECTION: usize = 40;

/// An event about no one part.
pub fn event(subject: &str, action: &str, description: String) -> NodeEvent {
    NodeEvent {
        subject: subject.into(),
        action: action.into(),
        description,
        ..NodeEvent::default()
    }
}

fn about(part: &Part, action: &str, description: String) -> NodeEvent {
    let (device, serial) = (part.name.clone(), part.serial.clone());
    NodeEvent {
        part: part.kind.as_str().into(),
        device,
        serial,
        ..event(part.kind.section(), action, description)
    }
}

/// What happened between `old` and `new`, section by section.
pub fn events(old: &Machine, new: &Machine) -> Vec<NodeEvent> {
    let mut events = Vec::new();
    let have_serials_changed = old.differs(new, "identity");
    for section in new.kinds() {
        let changed = |description| {
            let part = if matches!(section, "cpu" | "memory") { section } else { "" };
            NodeEvent { part: part.into(), ..event(section, "changed", description) }
        };
        let mut own = Vec::new();
        let is_told_whole = matches!(section, "probes" | "identity" | "health" | "node_features");
        if old.data(section).is_none() && !is_told_whole {
            own.push(changed(format!("{} reported for the first time", spoken(section))));
        } else if old.differs(new, section) {
            if section == "identity" && new.has_booted_since(old) {
                own.push(event(section, "rebooted", "rebooted".into()));
            }
            own.extend(of_section(old, new, section).into_iter().map(changed));
            own.extend(of_devices(old, new, section));
            if own.is_empty() && !is_told_whole && section != "cabling" {
                own.extend(fields::changes(old, new, section).into_iter().map(changed));
            }
        } else if have_serials_changed && section != "pci" {
            own = of_devices(old, new, section);
        }
        if let Some(surplus @ 1..) = own.len().checked_sub(MOST_PER_SECTION) {
            own.truncate(MOST_PER_SECTION);
            own.push(changed(format!("and {surplus} more changes")));
        }
        events.append(&mut own);
    }
    events
}

fn spoken(section: &str) -> String {
    match section {
        "kernel_config" => "kernel build options".into(),
        "local" => "feature files".into(),
        "modules" => "kernel modules".into(),
        "bmc" | "cpu" | "gpu" | "pci" | "usb" => format!("{} details", section.to_uppercase()),
        _ => format!("{section} details"),
    }
}

fn of_section(old: &Machine, new: &Machine, section: &str) -> Vec<String> {
    match section {
        "system" | "cpu" | "memory" | "kernel" | "bmc" => of_properties(old, new, section),
        "modules" => of_modules(old, new),
        "local" => of_feature_files(old, new),
        "node_features" => of_node_features(old, new),
        "identity" => of_identity(old, new),
        "probes" => of_probes(old, new),
        "health" => of_unknown_checks(old, new),
        "cabling" => of_cables(old, new),
        "pci" => of_virtual_functions(old, new),
        _ => Vec::new(),
    }
}

fn of_properties(old: &Machine, new: &Machine, section: &str) -> Vec<String> {
    let [before, after] = [old, new].map(|machine| Properties::of(machine, section));
    let mut sentences = Vec::new();
    // Modules are told of one by one, and the date goes with the version.
    let is_told_elsewhere = |name| {
        name == "memory modules" || (name == "BIOS date" && before.get("BIOS") != after.get("BIOS"))
    };
    for (name, is) in after.0.iter().filter(|(name, _)| !is_told_elsewhere(*name)) {
        let Some(was) = before.get(name).filter(|was| *was != is) else { continue };
        let (lost, gained) = (listed(&was.beside(is)), listed(&is.beside(was)));
        match (was, is) {
            // The kernel sets a little more or less aside at each boot.
            (Value::Memory(was), Value::Memory(is))
                if lost == gained || was.abs_diff(*is) < (was / 200).min(256 << 20) => {}
            (Value::Set(_), _) if *name == "CPU flags" || lost.is_empty() || gained.is_empty() => {
                sentences.extend(said(&format!("{name} lost:"), &lost));
                sentences.extend(said(&format!("{name} gained:"), &gained));
            }
            _ => sentences.push(format!("{name} {lost} -> {gained}")),
        }
    }
    sentences
}

fn said(opening: &str, items: &str) -> Option<String> {
    (!items.is_empty()).then(|| format!("{opening} {items}"))
}

fn of_modules(old: &Machine, new: &Machine) -> Vec<String> {
    let [before, after] = [old, new].map(|machine| {
        machine.modules().iter().flat_map(|modules| &modules.loaded).collect::<BTreeSet<_>>()
    });
    let only = |these: &BTreeSet<&String>, others| {
        listed(&these.difference(others).map(|name| clean(name)).collect::<Vec<_>>())
    };
    let loaded = said("kernel modules loaded:", &only(&after, &before));
    loaded.into_iter().chain(said("kernel modules unloaded:", &only(&before, &after))).collect()
}

/// Each key whose value differs, with the old value and the new.
fn changed_entries(
    old: Option<&BTreeMap<String, String>>,
    new: Option<&BTreeMap<String, String>>,
) -> impl Iterator<Item = (String, Option<String>, Option<String>)> {
    let none = BTreeMap::new();
    let changes = diff_maps(old.unwrap_or(&none), new.unwrap_or(&none)).into_iter();
    changes.map(|it| (clean(&it.key), it.old.as_deref().map(clean), it.new.as_deref().map(clean)))
}

fn of_feature_files(old: &Machine, new: &Machine) -> Vec<String> {
    let [before, after] = [old, new].map(|machine| machine.local().map(|local| &local.features));
    let sentence = |change| match change {
        (key, Some(was), Some(is)) => format!("feature {key} {was} -> {is}"),
        (key, None, Some(is)) => format!("feature {key}={is} added"),
        (key, _, None) => format!("feature {key} removed"),
    };
    changed_entries(before, after).map(sentence).collect()
}

fn of_node_features(old: &Machine, new: &Machine) -> Vec<String> {
    let [before, after] = [old, new].map(|machine| {
        let objects = machine.node_features().into_iter().flat_map(|it| &it.objects);
        objects.map(|it| (format!("{}/{}", it.namespace, it.name), it.version.clone())).collect()
    });
    let sentence = |change| match change {
        (name, Some(_), Some(_)) => format!("NodeFeature {name} changed"),
        (name, None, Some(_)) => format!("NodeFeature {name} added"),
        (name, _, None) => format!("NodeFeature {name} removed"),
    };
    changed_entries(Some(&before), Some(&after)).map(sentence).collect()
}

fn of_probes(old: &Machine, new: &Machine) -> Vec<String> {
    let [before, after] = [old, new].map(|machine| machine.probes().map(|it| &it.failures));
    let sentence = |(probe, _, failure)| match failure {
        Some(why) => format!("{probe} probe failed: {why}"),
        None => format!("{probe} probe works again"),
    };
    changed_entries(before, after).map(sentence).collect()
}

/// Findings are told from the node's own record, which knows what has been accepted.
fn of_unknown_checks(old: &Machine, new: &Machine) -> Vec<String> {
    let [before, after] = [old, new].map(|machine| machine.health().map(|it| &it.unknown));
    let sentence = |(check, _, failure)| match failure {
        Some(why) => format!("the check {check} cannot tell: {why}"),
        None => format!("the check {check} is no longer unknown"),
    };
    changed_entries(before, after).map(sentence).collect()
}

/// A serial that becomes readable or unreadable says something of the agent, not of the machine.
fn of_identity(old: &Machine, new: &Machine) -> Vec<String> {
    let Some((before, after)) = old.identity().zip(new.identity()) else { return Vec::new() };
    let mut changes: Vec<_> = changed_entries(Some(&before.dmi), Some(&after.dmi))
        .filter_map(|(key, was, is)| Some((key.replace('_', " "), was?, is?)))
        .collect();
    changes.push(("host name".into(), clean(&before.hostname), clean(&after.hostname)));
    changes.push(("machine id".into(), clean(&before.machine_id), clean(&after.machine_id)));
    changes.push(("BMC address".into(), clean(&before.bmc_address), clean(&after.bmc_address)));
    changes.retain(|(_, was, is)| was != is && !was.is_empty() && !is.is_empty());
    let changes = changes.iter().map(|(name, was, is)| format!("{name} {was} -> {is}"));
    let addresses = changed_entries(Some(&before.ip_addresses), Some(&after.ip_addresses));
    let addresses = addresses.map(|change| match change {
        (address, Some(was), Some(is)) => format!("address {address} moved from {was} to {is}"),
        (address, None, Some(is)) => format!("address {address} added to {is}"),
        (address, was, None) => {
            format!("address {address} removed from {}", Option::unwrap_or_default(was))
        }
    });
    changes.chain(addresses).collect()
}

fn of_cables(old: &Machine, new: &Machine) -> Vec<String> {
    let [before, after] = [old, new].map(|machine| {
        let neighbours = machine.cabling().into_iter().flat_map(|cabling| &cabling.neighbours);
        neighbours
            .map(|it| (it.port.clone(), format!("{} port {}", it.switch_name, it.switch_port)))
            .collect()
    });
    let sentence = |change| match change {
        (port, Some(was), Some(is)) => format!("the cable of {port} moved from {was} to {is}"),
        (port, None, Some(is)) => format!("{port} is cabled to {is}"),
        (port, was, None) => {
            format!("{port} is no longer cabled to {}", Option::unwrap_or_default(was))
        }
    };
    changed_entries(Some(&before), Some(&after)).map(sentence).collect()
}

fn of_virtual_functions(old: &Machine, new: &Machine) -> Vec<String> {
    let [was, is] = [old, new].map(|machine| {
        let functions = machine.pci().into_iter().flat_map(|pci| &pci.devices);
        functions.filter(|function| !function.physical_function.is_empty()).count()
    });
    (was != is).then(|| format!("virtual functions {was} -> {is}")).into_iter().collect()
}

fn of_devices(old: &Machine, new: &Machine, section: &str) -> Vec<NodeEvent> {
    use Kind::*;
    let kinds = [Pci, Dimm, Gpu, Nic, Infiniband, Disk, Usb].into_iter();
    let mut events = Vec::new();
    for kind in kinds.filter(|kind| kind.section() == section) {
        let Some((before, after)) = parts(old, kind).zip(parts(new, kind)) else { continue };
        let serials: HashSet<_> = after.iter().map(|part| part.serial.as_str()).collect();
        let mut newcomers: Vec<_> = after.iter().map(Some).collect();
        for (was, partner) in before.iter().zip(pair(&before, &after)) {
            match partner.and_then(|index| newcomers[index].take()) {
                None => events.extend(departure(was, new)),
                Some(is) if is_replaced(was, is, &serials) => events.push(NodeEvent {
                    old_serial: was.serial.clone(),
                    ..about(is, "replaced", replacement(was, is))
                }),
                Some(is) => events.extend(of_device(was, is)),
            }
        }
        events.extend(
            newcomers
                .iter()
                .flatten()
                .map(|it| about(it, "added", format!("{} added", it.in_full()))),
        );
    }
    events
}

/// A part may leave its list and still be there, in another role.
fn departure(was: &Part, new: &Machine) -> Option<NodeEvent> {
    let mut interfaces = new.network().into_iter().flat_map(|network| &network.interfaces);
    let mut paths =
        new.joint_storage().into_iter().flat_map(|it| &it.disks).flat_map(|it| &it.paths);
    match was.kind {
        // Its disk tells of one more path.
        Kind::Disk if paths.any(|path| *path == was.name) => return None,
        Kind::Nic => {
            if let Some(is) = interfaces.find(|it| it.name == was.name && !it.role.is_empty()) {
                let (particulars, role) = (was.particulars(), clean(&is.role));
                return Some(about(
                    was,
                    "changed",
                    format!("{}{particulars} is now listed as {role}", was.title()),
                ));
            }
        }
        _ => {}
    }
    Some(about(was, "removed", format!("{} removed", was.in_full())))
}

fn is_replaced(was: &Part, is: &Part, present_serials: &HashSet<&str>) -> bool {
    if !was.serial.is_empty() && !is.serial.is_empty() {
        return !present_serials.contains(was.serial.as_str());
    }
    // A port's model is only its driver.
    was.kind != Kind::Nic && was.is_other_make(is)
}

fn replacement(was: &Part, is: &Part) -> String {
    match was.kind {
        Kind::Disk if was.id() != is.id() => {
            format!("{} replaced by {}{}", was.title(), is.id(), is.particulars())
        }
        _ => format!("{} replaced by {}{}", was.in_full(), is.id(), is.particulars()),
    }
}

fn of_device(was: &Part, is: &Part) -> Vec<NodeEvent> {
    let (title, mut events, mut sentences) = (is.title(), Vec::new(), Vec::new());
    if was.place != is.place && !was.place.is_empty() && !is.place.is_empty() {
        events.push(about(
            is,
            "moved",
            format!("{} moved from {} to {}", is.in_full(), was.place, is.place),
        ));
    }
    if was.name != is.name && was.name != was.place {
        let description = match is.kind {
            Kind::Nic => format!("{} renamed {}", was.name, is.name),
            _ => format!("{title} renamed {} -> {}", was.name, is.name),
        };
        events.push(about(is, "renamed", description));
    }
    if was.build_size().zip(is.build_size()).is_some() && was.size_text() != is.size_text() {
        sentences.push(format!("{title} {} -> {}", was.size_text(), is.size_text()));
    }
    let state = |part: &Part| part.details.iter().find(|it| it.0 == "state").cloned();
    let has_state_changed = state(was) != state(is);
    let link = match (was.rate, is.rate) {
        (Some(from), Some(to)) if from == to => None,
        (Some(from), Some(to)) if is.kind == Kind::Pci => {
            Some(format!("{} PCIe link x{from} -> x{to}", is.in_full()))
        }
        (Some(from), Some(to)) => Some(format!("{title} {from} -> {to} Mb/s")),
        (Some(from), None) if has_state_changed => Some(format!("{title} down from {from} Mb/s")),
        (None, Some(to)) if has_state_changed => Some(format!("{title} up at {to} Mb/s")),
        _ => None,
    };
    for ((name, from), (_, to)) in was.details.iter().zip(&is.details) {
        let is_told = *name == "state" && link.is_some();
        if from != to && !from.is_empty() && !to.is_empty() && !is_told {
            sentences.push(format!("{title} {name} {from} -> {to}"));
        }
    }
    events.extend(sentences.into_iter().chain(link).map(|words| about(is, "changed", words)));
    events
}
