//! Real link events, in a network namespace.

use std::process::Command;

use muster_proto::v1::Inventory;

use crate::aggregator::Aggregator;
use crate::process::{Agent, command};

const INSIDE: &str = "MUSTER_TEST_INSIDE_NAMESPACE";

fn in_namespace(script: &str) -> Command {
    let mut command = Command::new("unshare");
    let setup = "mount -t sysfs sysfs /sys && mount -t tmpfs tmpfs /run && ip link set lo up";
    command.args(["-Urnm", "sh", "-c", &format!("{setup} && {script}")]);
    command
}

pub fn ip(arguments: &str) {
    assert!(Command::new("ip").args(arguments.split(' ')).status().unwrap().success());
}

#[test]
fn link_changes_arrive_without_a_poll() {
    again_in_a_namespace("events::link_changes_arrive_without_a_poll", watch_links);
}

/// Runs the test `name` again inside a namespace, where this calls `body`.
pub fn again_in_a_namespace(name: &str, body: fn()) {
    if std::env::var_os(INSIDE).is_some() {
        return body();
    }
    if !in_namespace("ip link add type veth").output().is_ok_and(|trial| trial.status.success()) {
        return muster_testing::skip("cannot make a veth in a network namespace");
    }
    let mut test = in_namespace(&format!(r#""$0" --exact {name}"#));
    let output = test.arg(std::env::current_exe().unwrap()).env(INSIDE, "1").output().unwrap();
    let report = String::from_utf8_lossy(&output.stdout);
    assert!(report.contains("1 passed"), "{report}");
}

fn watch_links() {
    let aggregator = Aggregator::start();
    let mut run = command();
    run.args(["run", "--name=a", "--interval=1h", "--include-interface=port*", "--aggregator"]);
    let _agent = Agent::spawn(run.arg(&aggregator.address));
    let state_is = |state: &'static str| {
        move |inventory: &Inventory| {
            let interfaces = &inventory.network.as_ref().unwrap().interfaces;
            interfaces.iter().any(|port| port.name == "port0" && port.operstate == state)
        }
    };
    aggregator.inventory();
    ip("link add port0 type veth peer name far0");
    aggregator.inventory_when("the new link", state_is("down"));
    ip("link set far0 up");
    ip("link set port0 up");
    let inventory = aggregator.inventory_when("the link to come up", state_is("up"));
    assert!(inventory.network.unwrap().interfaces.iter().all(|port| port.name != "far0"));

    let network_reports =
        || aggregator.reported().concat().iter().filter(|k| *k == "network").count();
    aggregator.settle();
    let before = network_reports();
    for _ in 0..10 {
        ip("link add guest0 type veth peer name guest1");
        ip("link set guest0 up");
        ip("link del guest0");
    }
    aggregator.settle();
    assert_eq!(network_reports(), before, "containers' links send nothing");

    let is_flapping = |inventory: &Inventory| {
        inventory
            .probes
            .as_ref()
            .unwrap()
            .notes
            .iter()
            .any(|note| note.contains("port0 is flapping"))
    };
    aggregator.inventory_when("damping", |inventory| {
        ip(if state_is("up")(inventory) { "link set far0 down" } else { "link set far0 up" });
        is_flapping(inventory)
    });
    ip("link set port0 down");
    aggregator
        .inventory_when("the last state", |found| state_is("down")(found) && !is_flapping(found));
}
