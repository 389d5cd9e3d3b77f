//! Which machine this is: its name, and a fingerprint that tells it from a clone of its image.

use muster_proto::section::digest;
use muster_proto::v1::Hello;

use crate::Error;
use crate::host::{Host, Look, Memory};
use crate::probes::{hostname, permanent_address};

const LONGEST_NAME: usize = 253;
/// The state record of the hardware address that the fingerprint rests on.
const ANCHOR: &str = "anchor-address";
/// What firmware says when nobody has filled in a UUID, less those of one repeated digit.
const STOCK_UUIDS: &[&str] = &[
    "03000200-0400-0500-0006-000700080009",
    "00020003-0004-0005-0006-000700080009",
    "12345678-1234-5678-90ab-cddeefaabbcc",
    "4c4c4544-0000-2010-8020-80c04f202020",
];

pub struct Machine {
    /// What its host name makes of a node's name.
    pub name: Option<String>,
    pub fingerprint: String,
}

impl Machine {
    pub fn of(host: &Host) -> Self {
        let look = Look::new(host, Memory::default());
        let hash = digest(marks(&look).join("\n").as_bytes());
        Self {
            name: hostname(&look).and_then(|name| valid_name(&name)),
            fingerprint: hash[..16].iter().map(|byte| format!("{byte:02x}")).collect(),
        }
    }

    /// A new board alone, or a new host name alone, leaves it the same node.
    pub fn is_clone_of(&self, other: &Self) -> bool {
        self.fingerprint != other.fingerprint && self.name != other.name
    }
}

pub fn hello(host: &Host, name: Option<String>) -> Result<Hello, Error> {
    let machine = Machine::of(host);
    Ok(Hello {
        name: name.or(machine.name).ok_or(Error::Nameless)?,
        fingerprint: machine.fingerprint,
        boot_id: Look::new(host, Memory::default()).root().detail("proc/sys/kernel/random/boot_id"),
        agent_version: env!("CARGO_PKG_VERSION").into(),
    })
}

/// The nearest lower-case DNS subdomain, if anything is left of the name.
pub fn valid_name(name: &str) -> Option<String> {
    let is_invalid = |c: char| !c.is_ascii_alphanumeric() && c != '.';
    let mut name = name.to_ascii_lowercase().replace(is_invalid, "-");
    name.truncate(LONGEST_NAME);
    let parts = name.split('.').map(|part| part.trim_matches('-')).filter(|part| !part.is_empty());
    Some(parts.collect::<Vec<_>>().join(".")).filter(|name| !name.is_empty())
}

/// The most lasting facts that a copy of the disk does not carry along.
fn marks(look: &Look) -> Vec<String> {
    let root = look.root();
    let dmi = |name| root.detail(&format!("sys/class/dmi/id/{name}"));
    let uuid = dmi("product_uuid").to_ascii_lowercase();
    if is_varied(&uuid) && !STOCK_UUIDS.contains(&uuid.as_str()) {
        // Some makers give a whole batch one UUID.
        return vec![uuid, dmi("product_serial"), dmi("board_serial")];
    }
    let serial = root.detail("sys/firmware/devicetree/base/serial-number");
    if is_varied(&serial) {
        return vec![serial];
    }
    let marks = vec![root.detail("etc/machine-id"), anchor_address(look)];
    if marks.iter().all(String::is_empty) { hostname(look).into_iter().collect() } else { marks }
}

fn is_varied(id: &str) -> bool {
    let mut digits = id.chars().filter(|c| *c != '-');
    digits.next().is_some_and(|first| digits.any(|digit| digit != first))
}

/// The address of the port chosen earlier if it is still there, or else of the first built-in one.
fn anchor_address(look: &Look) -> String {
    let mut ports: Vec<_> = (look.root().children("sys/class/net", "").iter())
        .filter_map(|port| {
            let device = port.dir("device").filter(|device| device.link("physfn").is_none())?;
            Some((device.path.contains("/usb"), device.path, permanent_address(port)?))
        })
        .collect();
    ports.sort();
    let earlier = look.host.state.load(ANCHOR);
    let chosen =
        ports.iter().find(|(_, _, address)| address.as_bytes() == earlier).or(ports.first());
    let address = chosen.map(|(_, _, address)| address.clone()).unwrap_or_default();
    look.host.state.store(ANCHOR, address.clone().into());
    address
}
