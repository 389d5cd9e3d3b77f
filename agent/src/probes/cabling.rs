//! The switch at the far end of each port, from lldpd or from `muster-agent lldp`.

use std::collections::BTreeMap;
use std::time::Duration;

use muster_proto::v1::{Cabling, Inventory, Neighbour};
use nix::unistd::{AccessFlags, access};
use prost::Message;
use serde_json::Value;

use super::{has_just_booted, is_word};
use crate::host::{Fault, Look, tidy};
use crate::lldp::{HEARD, MOST_PORTS};
use crate::privileged::program;

/// The state record of the last neighbours.
const KNOWN: &str = "cabling";
const LLDPD_SOCKET: &str = "/run/lldpd.socket";

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let root = look.root();
    let heard =
        look.detail(|| root.parsed(HEARD, |text| serde_json::from_str::<Cabling>(text).ok()));
    let heard = ask_lldpd(look).into_iter().chain(heard.unwrap_or_default().neighbours);
    let known = Cabling::decode(&look.host.state.load(KNOWN)[..]).unwrap_or_default().neighbours;
    let had_any = !known.is_empty();
    let mut ports: BTreeMap<_, _> = known.into_iter().map(|it| (it.port.clone(), it)).collect();
    let port = |name: &str| root.dir(&format!("sys/class/net/{name}"));

    let mut fresh = BTreeMap::new();
    for neighbour in heard
        .filter(|it| is_word(&it.port) && !it.port.contains('/') && !it.switch_name.is_empty())
        .take(2 * MOST_PORTS)
    {
        fresh.entry(neighbour.port.clone()).or_insert(neighbour);
    }
    for (name, neighbour) in fresh {
        let is_own = |dir: &crate::host::Dir| {
            dir.has("device") && !dir.has("device/physfn") || look.host.includes_interface(&name)
        };
        let Some(dir) = port(&name).filter(is_own) else { continue };
        let speed = dir.detail("speed").parse().ok().filter(|speed| (1..u32::MAX).contains(speed));
        let speed_mbps = speed.or_else(|| ports.get(&name)?.speed_mbps);
        ports.insert(name, Neighbour { speed_mbps, ..neighbour });
    }
    ports.retain(|name, _| port(name).is_some() || has_just_booted(look));
    let cabling = Cabling { neighbours: ports.into_values().take(MOST_PORTS).collect() };
    look.host.state.store(KNOWN, cabling.encode_to_vec());
    Ok(Inventory {
        cabling: (had_any || !cabling.neighbours.is_empty()).then_some(cabling),
        ..Inventory::default()
    })
}

fn ask_lldpd(look: &Look) -> Vec<Neighbour> {
    let may_ask = look.host.root.is_live()
        && access(LLDPD_SOCKET, AccessFlags::R_OK | AccessFlags::W_OK).is_ok();
    let Some(client) = may_ask.then(|| program::find(look, "lldpcli")).flatten() else {
        return Vec::new();
    };
    let answer = program::run(
        &client,
        &["-f", "json0", "show", "neighbors", "summary"],
        Duration::from_secs(5),
    );
    match answer
        .and_then(|it| neighbours(&it.output).ok_or(program::first_line(&it.complaint).into()))
    {
        Ok(neighbours) => neighbours,
        Err(why) => {
            look.note(format!("lldpcli has not told the neighbours: {why}"));
            Vec::new()
        }
    }
}

fn neighbours(json: &str) -> Option<Vec<Neighbour>> {
    let answer: Value = serde_json::from_str(json).ok()?;
    let read = |interface: &Value| {
        let text = |path| {
            interface.pointer(path).and_then(Value::as_str).map(tidy).filter(|it| !it.is_empty())
        };
        Some(Neighbour {
            port: text("/name")?,
            switch_name: text("/chassis/0/name/0/value")
                .or_else(|| text("/chassis/0/id/0/value"))?,
            switch_port: text("/port/0/id/0/value")?,
            speed_mbps: None,
        })
    };
    Some(answer["lldp"][0]["interface"].as_array().into_iter().flatten().filter_map(read).collect())
}

#[cfg(test)]
mod tests {
    #[test]
    fn lldpd_names_a_switch_or_else_its_chassis() {
        let json = r#"{"lldp": [{"interface": [
            {"name": "eth0", "chassis": [{"id": [{"value": "aa:bb"}], "name": [{"value": "leaf1"}]}], "port": [{"id": [{"value": "swp7"}]}]},
            {"name": "eth1", "chassis": [{"id": [{"value": "cc:dd"}]}], "port": [{"id": [{"value": "8"}]}]},
            {"name": "eth2"}]}]}"#;
        let found = super::neighbours(json).unwrap().into_iter();
        let found: Vec<_> =
            found.map(|it| [it.port, it.switch_name, it.switch_port].join(" ")).collect();
        assert_eq!(found, ["eth0 leaf1 swp7", "eth1 cc:dd 8"]);
        assert_eq!(super::neighbours(r#"{"lldp": [{}]}"#), Some(Vec::new()));
    }
}
