//! The agent against an aggregator that restarts, refuses, fails and freezes.

use std::os::unix::net::UnixDatagram;
use std::time::Duration;

use muster_proto::section::KINDS;
use muster_proto::v1::Inventory;
use tonic::Status;

use crate::aggregator::Aggregator;
use crate::machine::Machine;
use crate::process::{Agent, run};

pub const SPEED: &str = "sys/devices/pci0000:00/0000:01:00.0/net/eno1/speed";

pub fn has_speed(speed: u32) -> impl Fn(&Inventory) -> bool {
    move |inventory| inventory.network.as_ref().unwrap().interfaces[0].speed_mbps == Some(speed)
}

fn kinds_when_well() -> Vec<&'static str> {
    KINDS
        .iter()
        .copied()
        .filter(|kind| !["health", "cabling", "bmc", "node_features"].contains(kind))
        .collect()
}

#[test]
fn the_first_report_is_whole_and_later_ones_hold_only_changes() {
    let (machine, aggregator) = (Machine::small(), Aggregator::start());
    let _agent = Agent::start(&machine, &aggregator.address);
    assert_eq!(aggregator.inventory(), machine.scan());
    assert_eq!(aggregator.reported(), [kinds_when_well()]);
    assert_eq!(aggregator.state().hellos[0].name, "rack-1.example");

    machine.write(SPEED, "2500\n");
    aggregator.inventory_when("the new speed", has_speed(2500));
    aggregator.settle();
    assert_eq!(aggregator.reported()[1..], [["network"]]);
    assert_eq!(aggregator.state().reports[1].sequence, 2);
}

#[test]
fn a_restart_of_either_side_sends_only_what_changed_meanwhile() {
    let (machine, mut aggregator) = (Machine::small(), Aggregator::start());
    let agent = Agent::start(&machine, &aggregator.address);
    aggregator.inventory();
    assert!(agent.terminate().success());
    let agent = Agent::start(&machine, &aggregator.address);
    agent.wait_for_log("attached to");
    aggregator.settle();
    assert_eq!(aggregator.reported().len(), 1);

    aggregator.stop();
    agent.wait_for_log("Start one there with `muster up`");
    machine.write(SPEED, "100\n");
    aggregator.resume();
    aggregator.inventory_when("the change", has_speed(100));
    assert_eq!(aggregator.reported()[1..], [["network"]]);
}

#[test]
fn a_taken_name_is_logged_and_tried_again() {
    let (machine, aggregator) = (Machine::small(), Aggregator::start());
    aggregator.state().refusal = Some(Status::already_exists("another machine holds the name"));
    let agent = Agent::start(&machine, &aggregator.address);
    agent.wait_for_log("another machine holds the name");
    aggregator.state().refusal = None;
    assert_eq!(aggregator.inventory(), machine.scan());
}

#[test]
fn a_dead_or_frozen_aggregator_is_left_for_the_next() {
    let (mut dead, living) = (Aggregator::start(), [Aggregator::start(), Aggregator::start()]);
    dead.stop();
    let machine = Machine::small();
    let urls = format!("{},http://{}/", dead.address, living[0].address);
    let agent = Agent::spawn(run(&machine, &urls).args(["--aggregator", &living[1].address]));
    agent.wait_for_log("attached to");
    let chosen = usize::from(living[0].state().hellos.is_empty());
    let (first, second) = (&living[chosen], &living[1 - chosen]);
    first.inventory();
    assert!(second.state().hellos.is_empty());
    first.state().frozen = true;
    assert_eq!(second.inventory(), machine.scan());
}

#[test]
fn agents_with_one_list_spread_over_its_aggregators() {
    let (machine, aggregators) = (Machine::small(), [Aggregator::start(), Aggregator::start()]);
    let urls = format!("{},{}", aggregators[0].address, aggregators[1].address);
    let are_spread = (0..40).any(|_| {
        Agent::start(&machine, &urls).wait_for_log("attached to");
        aggregators.iter().all(|aggregator| !aggregator.state().hellos.is_empty())
    });
    assert!(are_spread);
}

#[test]
fn a_failed_report_is_sent_again_and_an_ended_attachment_is_renewed() {
    let (machine, aggregator) = (Machine::small(), Aggregator::start());
    aggregator.state().report_error = Some(Status::unavailable("no database"));
    let _agent = Agent::start(&machine, &aggregator.address);
    aggregator.wait("a second report", |state| state.reports.len() == 2);
    assert_eq!(aggregator.reported(), [kinds_when_well(), kinds_when_well()]);
    assert_eq!(aggregator.state().hellos.len(), 1);

    aggregator.state().report_error = Some(Status::failed_precondition("attach again"));
    machine.write(SPEED, "10\n");
    aggregator.wait("a second hello", |state| state.hellos.len() == 2);
}

fn fingerprint(machine: &Machine, keeps_state: bool) -> String {
    let aggregator = Aggregator::start();
    let mut command = run(machine, &aggregator.address);
    if keeps_state {
        command.env("MUSTER_STATE_DIR", machine.path("state"));
    }
    let _agent = Agent::spawn(&mut command);
    aggregator.inventory();
    aggregator.state().hellos[0].fingerprint.clone()
}

#[test]
fn without_dmi_the_fingerprint_rests_on_a_port() {
    const PORT: &str = "sys/devices/pci0000:00/0000:01:00.0/net/eno1";
    let (machine, clone) = (Machine::small(), Machine::small());
    for machine in [&machine, &clone] {
        machine.files(
            "sys/devices/virtual/dmi/id",
            "product_uuid=03000200-0400-0500-0006-000700080009",
        );
    }
    clone.files(PORT, "address=02:00:00:00:00:02");
    let original = fingerprint(&machine, true);
    assert_ne!(fingerprint(&clone, false), original);

    machine.files(PORT, "address=02:00:00:00:00:99|bonding_slave/perm_hwaddr=02:00:00:00:00:01");
    assert_eq!(fingerprint(&machine, false), original, "joining a bond changes nothing");
    let earlier_slot = machine.pci("0000:00:02.0", "0200 8086 1521", "igb");
    machine.interface(&earlier_slot, "ens2", "address=02:00:00:00:00:03");
    assert_eq!(fingerprint(&machine, true), original, "nor does a new card");
}

#[test]
fn with_dmi_the_fingerprint_survives_new_ports_and_a_new_image() {
    let machine = Machine::small();
    let set_uuid =
        |uuid| machine.files("sys/devices/virtual/dmi/id", &format!("product_uuid={uuid}"));
    set_uuid("5c1e0a52-7d1b-4c0e-9a57-000000000001");
    let original = fingerprint(&machine, false);
    machine.remove("sys/class/net/eno1");
    machine.write("etc/machine-id", "fedcba9876543210fedcba9876543210\n");
    assert_eq!(fingerprint(&machine, false), original);
    set_uuid("5c1e0a52-7d1b-4c0e-9a57-000000000002");
    assert_ne!(fingerprint(&machine, false), original);
}

#[test]
fn systemd_hears_ready_and_the_watchdog_without_any_aggregator() {
    let (machine, mut aggregator) = (Machine::small(), Aggregator::start());
    aggregator.stop();
    let systemd = UnixDatagram::bind(machine.path("notify")).unwrap();
    systemd.set_read_timeout(Some(Duration::from_secs(30))).unwrap();
    let agent = run(&machine, &aggregator.address);
    // Only the shell that becomes the agent knows the process id beforehand.
    let mut command = std::process::Command::new("sh");
    command.args(["-c", r#"WATCHDOG_PID=$$ exec "$@""#, "sh"]).arg(agent.get_program());
    command.args(agent.get_args());
    command.env("NOTIFY_SOCKET", machine.path("notify")).env("WATCHDOG_USEC", "150000");
    let _agent = Agent::spawn(&mut command);
    for expected in ["READY=1", "STATUS=cannot attach", "WATCHDOG=1", "WATCHDOG=1"] {
        let mut message = [0; 512];
        let mut messages = (0..600).map(|_| systemd.recv(&mut message).map(|_| message).unwrap());
        assert!(messages.any(|message| message.starts_with(expected.as_bytes())), "{expected}");
    }
}
