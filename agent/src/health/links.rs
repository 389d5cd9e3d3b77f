//! Ethernet and InfiniBand ports, and bonds.

use std::collections::BTreeMap;
use std::time::Duration;

use super::{CRITICAL, Exam, Part, WARNING};
use crate::host::Dir;
use crate::probes::{network_probe, permanent_address, word};

const DOWN: &str = "link-down";
const FLAPPING: &str = "link-flapping";
const ERRORS: &str = "link-errors";
const BOND: &str = "bond-degraded";

/// The state record of the ports that have been up, each with the last boot in which it was.
const WERE_UP: &str = "links";
const MOST_REMEMBERED: usize = 1024;
/// How long a port may take to come up after a boot.
const BOOT_TIME: Duration = Duration::from_secs(300);
/// InfiniBand's count of symbol errors stops here.
const SATURATED: u64 = 0xffff;

enum Link {
    Up,
    /// Somebody has switched it off.
    Off,
    Down(&'static str),
    Unknown,
}

struct Port<'a> {
    name: String,
    serial: String,
    dir: Dir<'a>,
    is_ethernet: bool,
    link: Link,
    losses: Option<u64>,
    errors: Option<u64>,
}

pub fn examine(exam: &mut Exam) {
    let (root, state) = (exam.look.root(), &exam.look.host.state);
    let mut ports = Vec::new();
    for dir in root.children("sys/class/net", "") {
        if dir.path.contains("/devices/virtual/") {
            examine_bond(exam, &dir);
        } else if dir.link("device/physfn").is_none() && dir.number::<u32>("type") == Some(1) {
            ports.push(ethernet_port(exam, dir));
        }
    }
    for device in root.children("sys/class/infiniband", "") {
        if device.link("device/physfn").is_none() && !device.path.contains(".sf.") {
            let is_infiniband = |port: &Dir| port.detail("link_layer") != "Ethernet";
            let dirs = device.children("ports", "").into_iter().filter(is_infiniband);
            ports.extend(dirs.map(|dir| infiniband_port(exam, &device, dir)));
        }
    }

    let before: BTreeMap<String, u64> =
        serde_json::from_slice(&state.load(WERE_UP)).unwrap_or_default();
    let (mut were_up, boot) = (before.clone(), exam.boot());
    if were_up.len() > MOST_REMEMBERED {
        were_up.retain(|key, _| ports.iter().any(|port| port.key() == *key));
    }
    for port in &ports {
        examine_link(exam, port, (&mut were_up, boot));
        examine_counts(exam, port);
    }
    if were_up != before {
        state.store(WERE_UP, serde_json::to_vec(&were_up).unwrap_or_default());
    }
}

impl Port<'_> {
    /// Names change, and a card that replaces another has never been up.
    fn key(&self) -> String {
        match self.serial.as_str() {
            "" => self.name.clone(),
            address if self.is_ethernet => address.into(),
            guid => format!("{guid}/{}", self.dir.name),
        }
    }

    fn raise(&self, exam: &mut Exam, check: &str, severity: &str, message: &str) {
        let is_own = |exam: &Exam| {
            let interfaces = exam.inventory(network_probe)?.network?.interfaces;
            let port = interfaces.into_iter().find(|it| it.name == self.name)?;
            Some(port.physical && port.kind == "ethernet" && port.usb_id.is_empty())
        };
        match if self.is_ethernet { is_own(exam) } else { Some(true) } {
            Some(true) => {
                let part = Part::at(exam.look, &self.name, &self.dir).with_serial(&self.serial);
                exam.found(check, severity, part, message);
            }
            Some(false) => {}
            None => exam.cannot_tell(&[check, &self.name]),
        }
    }
}

fn ethernet_link(dir: &Dir) -> Link {
    let flags = u32::from_str_radix(dir.detail("flags").trim_start_matches("0x"), 16);
    match dir.detail("operstate").as_str() {
        "up" => Link::Up,
        _ if flags.is_ok_and(|flags| flags & nix::libc::IFF_UP as u32 == 0) => Link::Off,
        "down" | "lowerlayerdown" => Link::Down("it was up, and has no link"),
        _ => Link::Unknown,
    }
}

fn ethernet_port<'a>(exam: &mut Exam, dir: Dir<'a>) -> Port<'a> {
    let name = dir.name.clone();
    let losses = || {
        dir.number("carrier_down_count").or_else(|| Some(dir.number::<u64>("carrier_changes")? / 2))
    };
    Port {
        serial: permanent_address(&dir).unwrap_or_default(),
        is_ethernet: true,
        link: ethernet_link(&dir),
        losses: exam.read(&[FLAPPING, &name], losses),
        errors: exam.read(&[ERRORS, &name], || dir.number("statistics/rx_crc_errors")),
        name,
        dir,
    }
}

fn infiniband_port<'a>(exam: &mut Exam, device: &Dir, dir: Dir<'a>) -> Port<'a> {
    let name = format!("{}/{}", device.name, dir.name);
    // Such as "4: ACTIVE".
    let state = |file| dir.detail(file).rsplit(' ').next().and_then(word).unwrap_or_default();
    let link = match state("state").as_str() {
        "ACTIVE" | "ACTIVE_DEFER" => Link::Up,
        "DOWN" if state("phys_state") == "Disabled" => Link::Off,
        "DOWN" => Link::Down("it was active, and has no link"),
        "INIT" | "ARMED" => Link::Down("it was active, and no subnet manager brings it up"),
        _ => Link::Unknown,
    };
    let errors = exam.read(&[ERRORS, &name], || dir.number("counters/symbol_error"));
    if errors == Some(SATURATED) {
        exam.cannot_tell(&[ERRORS, &name]);
    }
    let losses = exam.read(&[FLAPPING, &name], || dir.number("counters/link_downed"));
    Port { name, serial: device.detail("node_guid"), dir, is_ethernet: false, link, losses, errors }
}

fn examine_link(exam: &mut Exam, port: &Port, (were_up, boot): (&mut BTreeMap<String, u64>, u64)) {
    let scope = [DOWN, &port.name, &port.serial];
    let last_up = were_up.get(&port.key()).copied();
    let is_booting =
        |exam: &Exam| last_up != Some(boot) && exam.uptime().is_some_and(|it| it < BOOT_TIME);
    match port.link {
        Link::Up => drop(were_up.insert(port.key(), boot)),
        Link::Off if !is_booting(exam) => drop(were_up.remove(&port.key())),
        Link::Down(message) if last_up.is_some() && !is_booting(exam) => {
            if exam.has_lasted(&scope, exam.thresholds.link_down_after) {
                let is_backed_up =
                    port.dir.has("master/bonding") && port.dir.detail("master/operstate") == "up";
                port.raise(exam, DOWN, if is_backed_up { WARNING } else { CRITICAL }, message);
            }
        }
        _ => exam.cannot_tell(&scope),
    }
}

/// A link counts errors and losses while it trains, so those from before the first look do not count.
fn examine_counts(exam: &mut Exam, port: &Port) {
    let errors = if port.is_ethernet { "CRC errors" } else { "symbol errors" };
    for (check, count, rate, things) in [
        (FLAPPING, port.losses, exam.thresholds.link_flaps, "losses of its link"),
        (ERRORS, port.errors, exam.thresholds.link_errors, errors),
    ] {
        if count.is_some_and(|count| exam.rises(&[check, &port.name], count, rate)) {
            port.raise(exam, check, WARNING, &rate.in_words(things));
        }
    }
}

fn examine_bond(exam: &mut Exam, bond: &Dir) {
    let members = bond.detail("bonding/slaves");
    if members.is_empty() || matches!(ethernet_link(bond), Link::Off) {
        return;
    }
    let is_down = |name: &&str| {
        let member = exam.look.root().dir(&format!("sys/class/net/{name}"));
        member.is_some_and(|it| {
            it.detail("bonding_slave/mii_status") == "down"
                || matches!(ethernet_link(&it), Link::Off | Link::Down(_))
        })
    };
    let down: Vec<_> = members.split_whitespace().filter(is_down).collect();
    let is_booting = exam.uptime().is_some_and(|uptime| uptime < BOOT_TIME);
    if !down.is_empty() && exam.has_lasted(&[BOND, &bond.name], exam.thresholds.link_down_after) {
        let is_dead = down.len() == members.split_whitespace().count() && !is_booting;
        let message = format!("these of its ports are down: {}", down.join(", "));
        exam.found(
            BOND,
            if is_dead { CRITICAL } else { WARNING },
            Part::named(&bond.name),
            &message,
        );
    }
}
