//! `muster-agent lldp`: hears switches announce themselves. It never sends.
//!
//! Anyone on a link can send these frames, so it runs apart from the checks, with CAP_NET_RAW alone.

mod frame;
mod socket;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use muster_proto::v1::{Cabling, Neighbour};
use sd_notify::NotifyState;

use crate::privileged::hand_in;
use crate::{Error, failed};
use frame::Sender;
use socket::Socket;

pub const HEARD: &str = "run/muster-lldp/neighbours.json";
pub const MOST_PORTS: usize = 256;
const TICK: Duration = Duration::from_secs(1);
const TICKS_BETWEEN_JOINS: u32 = 15;

#[derive(clap::Args)]
pub struct Options {
    /// Write to this tree's run in place of /run
    #[arg(long, env = "MUSTER_ROOT", value_name = "DIR")]
    root: Option<PathBuf>,
    /// Listen on this veth or tap interface too; a final * matches any ending
    #[arg(long, env = "MUSTER_INCLUDE_INTERFACE", value_name = "NAME", value_delimiter = ',')]
    include_interface: Vec<String>,
}

struct Heard {
    sender: Sender,
    at: Instant,
    /// How often its link had gone up or down by then.
    link_changes: String,
}

impl Heard {
    /// Several senders may share a link, and must not take turns.
    fn gives_way_to(&self, new: &Heard) -> bool {
        let (old, is) = (&self.sender, &new.sender);
        (&old.name, &old.port) == (&is.name, &is.port)
            || self.link_changes != new.link_changes
            || new.at.duration_since(self.at) >= old.lifetime
            || is.is_switch && !old.is_switch
    }
}

pub fn run(options: &Options) -> Result<(), Error> {
    let file = options.root.as_deref().unwrap_or(Path::new("/")).join(HEARD);
    let mut socket = Socket::open().map_err(failed("listen for LLDP, which needs CAP_NET_RAW"))?;
    file.parent().map_or(Ok(()), fs::create_dir_all).map_err(failed("make /run/muster-lldp"))?;
    let is_port = |name: &str| {
        let device = Path::new("/sys/class/net").join(name).join("device");
        device.exists() && !device.join("physfn").exists()
            || crate::host::is_included(&options.include_interface, name)
    };
    let (mut ports, mut written) = (BTreeMap::<String, Heard>::new(), Cabling::default());
    for tick in (0..TICKS_BETWEEN_JOINS).cycle() {
        if tick == 0 {
            socket.join(is_port);
        }
        let _ = sd_notify::notify(&[NotifyState::Ready, NotifyState::Watchdog]);
        for (port, sender) in socket.receive_for(TICK) {
            let link_changes = fs::read_to_string(format!("/sys/class/net/{port}/carrier_changes"))
                .unwrap_or_default();
            let new = Heard { sender, at: Instant::now(), link_changes };
            if ports.get(&port).map_or(ports.len() < MOST_PORTS, |old| old.gives_way_to(&new)) {
                ports.insert(port, new);
            }
        }
        let neighbours = ports.iter().map(|(port, Heard { sender, .. })| Neighbour {
            port: port.clone(),
            switch_name: sender.name.clone(),
            switch_port: sender.port.clone(),
            speed_mbps: None,
        });
        let cabling = Cabling { neighbours: neighbours.collect() };
        if cabling != written {
            hand_in(&file, &serde_json::to_vec(&cabling).unwrap_or_default())
                .map_err(failed("write to /run/muster-lldp"))?;
            written = cabling;
        }
    }
    Ok(())
}
