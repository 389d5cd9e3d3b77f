//! Baselines that release 0.1.0 stored, and agents that come to see parts otherwise.

use muster_hardware::events;
use muster_proto::v1::{NetworkInterface, NumaNode};
use serde_json::{Value, json};

use crate::server::*;

/// An entry as that release wrote it.
fn stored(server: Server, part: Value, present_as: Option<&str>, loss: Option<&str>) -> Watched {
    let loss = loss.map(|kind| {
        json!({"kind": kind, "message": "lost", "since": "2026-01-01T00:00:00Z", "certain": true})
    });
    let mut node = Watched::new(server);
    let entry = json!({"expected": part, "present_as": present_as, "loss": loss});
    node.baseline = serde_json::from_value(json!([entry])).unwrap();
    node
}

fn set_memory(s: &mut Server, own: u64, without_cpus: u64) {
    let node = |id, cpus: &str, bytes| NumaNode {
        id,
        cpus: cpus.into(),
        total_bytes: Some(bytes),
        ..NumaNode::default()
    };
    s.memory().total_bytes = Some(own + without_cpus);
    s.memory().numa_nodes = vec![node(0, "0-63", own), node(1, "", without_cpus)];
}

fn superchip(lent: u64) -> Server {
    Server::with(|s| {
        s.cpu().architecture = "arm64".into();
        set_memory(s, 240 * GIB, lent);
    })
}

fn total_memory() -> Value {
    json!({"kind": "memory", "name": "memory", "role": "memory", "size": 336 * GIB + 4096})
}

#[test]
fn a_stored_total_that_held_a_gpus_memory_is_no_loss_and_still_shows_a_true_one() {
    let mut node = stored(superchip(96 * GIB), total_memory(), Some("memory"), None);
    assert_eq!(node.after(|s| s.identity().boot_id = "first".into()), NONE);
    assert_eq!(node.after(|s| set_memory(s, 240 * GIB, 0)), NONE);
    assert_eq!(node.after(|s| set_memory(s, 240 * GIB, 96 * GIB)), NONE);
    let losses = node.after(|s| set_memory(s, 200 * GIB, 96 * GIB));
    assert_eq!(losses, ["memory: memory is 200 GiB, down from 240 GiB"]);
}

#[test]
fn a_stored_loss_of_a_gpus_memory_ends_when_the_driver_is_back() {
    let mut node = stored(superchip(0), total_memory(), Some("memory"), Some("memory"));
    assert_eq!(node.after(|s| set_memory(s, 240 * GIB, 96 * GIB)), NONE);
}

#[test]
fn a_node_without_cpus_is_missed_unless_it_turns_out_to_be_lent() {
    let expander = Server::with(|s| set_memory(s, 240 * GIB, 96 * GIB));
    let unplug = |s: &mut Server| set_memory(s, 240 * GIB, 0);
    let losses = Watched::new(expander.clone()).after(unplug);
    assert_eq!(losses, ["memory: memory is 240 GiB, down from 336 GiB"]);

    let mut node = Watched::new(expander);
    assert_eq!(node.after(|s| s.memory().numa_nodes[1].role = "lent".into()), NONE);
    assert_eq!(node.after(unplug), NONE);
}

#[test]
fn stored_losses_of_what_was_never_the_machines_own_end_with_the_next_agent() {
    for (kind, role, name, model) in [
        ("nic", "network", "sf0", "mlx5_core.sf"),
        ("disk", "storage", "nvme5n1", "Amazon Elastic Block Store"),
    ] {
        let part = json!({"kind": kind, "role": role, "name": name, "model": model});
        let mut node = stored(Server::default(), part, None, Some(kind));
        assert_eq!(node.later(0).len(), 1);
        assert_eq!(node.after(|s| *s = Server::placed()), NONE, "{model}");
    }
}

#[test]
fn a_stored_true_loss_stands() {
    let part = json!({"kind": "disk", "role": "storage", "name": "sdz", "serial": "Z", "size": TB});
    let mut node = stored(Server::default(), part, None, Some("disk"));
    assert_eq!(node.after(|s| *s = Server::placed()), ["disk: disk Z (sdz, 1 TB) is missing"]);
}

#[test]
fn an_agent_that_sees_more_loses_and_replaces_nothing() {
    let old = Server::with(|s| {
        let stand_in = NetworkInterface { name: "ens1f0r".into(), ..s.ports()[0].clone() };
        s.ports().push(stand_in);
        let mut path = s.disks()[3].clone();
        path.name = "sdc".into();
        s.disks().push(path);
        s.disks()[2].model = "Example SSD 870".into();
        s.identity().disk_serials.clear();
    });
    let mut new = old.clone();
    (new.ports()[2].kind, new.ports()[2].physical) = ("representor".into(), false);
    new.disks()[2].model = "Example SSD 870 EVO 1TB".into();
    new.identity().disk_wwids = ["sdb", "sdc"].map(|name| (name.into(), "naa.5".into())).into();

    let mut node = Watched::new(old.clone());
    assert_eq!(node.after(|s| *s = new.clone()), NONE);
    assert!(node.baseline.is_empty(), "{:?}", node.baseline);
    let told = events(&old.encoded().machine(), &new.encoded().machine());
    let told: Vec<_> = told.iter().map(|event| &event.description).collect();
    assert_eq!(
        told,
        ["ens1f0r (ice, 0000:01:00.0) is now listed as representor", "disk sdb paths 1 -> 2"]
    );
}
