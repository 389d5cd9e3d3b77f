//! A simulated machine behind the real agent's uplink.

use std::sync::Arc;

use fastrand::Rng;
use muster_agent::uplink::{Address, Encoded, Event, Greeter, Snapshot, Uplink};
use muster_proto::section::KINDS;
use muster_proto::v1::Hello;
use parking_lot::Mutex;
use serde_json::Value;
use tokio::sync::watch;
use tokio::task::JoinSet;

use super::system::System;
use crate::fleet::Machine;

/// Dropping it switches the machine off.
pub struct Agent {
    machine: Mutex<Machine>,
    snapshots: watch::Sender<Snapshot>,
    _uplink: JoinSet<()>,
}

impl Agent {
    pub fn start(
        machine: Machine,
        system: &System,
        rng: Rng,
        observe: impl Fn(&str, &Event<'_>) + Send + 'static,
    ) -> Self {
        let Machine { name, fingerprint, .. } = machine.clone();
        let who = format!("{name} ({fingerprint:.8})");
        let hello = Hello { name: name.clone(), fingerprint, ..Hello::default() };
        let (snapshots, changes) = watch::channel(snapshot(&machine));
        let logbook = system.logbook.clone();
        let greeter = Greeter::new(hello, true, &logbook.directory);
        let addresses = system.members.iter().map(|member| member.agents_address.clone()).collect();
        let observe = move |address: &Address, event: Event<'_>| {
            match &event {
                Event::Attached { .. } => logbook.note(format_args!("{who} attached to {address}")),
                _ => event.trouble().into_iter().for_each(|why| {
                    logbook.note(format_args!(
                        "{who} at {address}: {:?}: {}",
                        why.code(),
                        why.message()
                    ));
                }),
            }
            observe(&name, &event);
        };
        let mut _uplink = JoinSet::new();
        _uplink.spawn(Uplink::new(addresses, greeter, changes).run(rng, observe));
        Self { machine: machine.into(), snapshots, _uplink }
    }

    /// Replaces the sections that `inventory` has.
    pub fn change(&self, inventory: Value) {
        let mut machine = self.machine.lock();
        machine.change(inventory);
        self.snapshots.send_replace(snapshot(&machine));
    }
}

fn snapshot(machine: &Machine) -> Snapshot {
    let sections = machine.sections.iter().filter_map(|encoded| {
        let kind =
            KINDS.iter().find(|kind| **kind == encoded.section.kind && **kind != "probes")?;
        let data = Arc::from(&encoded.section.data[..]);
        Some(Encoded { kind, data, digest: encoded.digest, gaps: Vec::new() })
    });
    Snapshot { sections: sections.collect(), ..Snapshot::default() }
}
