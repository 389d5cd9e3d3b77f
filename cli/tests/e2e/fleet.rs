//! Agents report, and nothing is lost.

use std::fs;
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Fleet, Machine, eventually, run, shared};

#[test]
fn killing_the_aggregator_or_an_agent_loses_nothing_and_makes_no_diff() {
    let mut fleet = Fleet::with_flags("--heartbeat 200ms");
    let mut agent = fleet.join("a", &Machine::new().nic("eth0", 1000).disk("sda", 1 << 40));
    for edit in ["label node a size=Large", "taint node a k=v:NoSchedule", "cordon a"] {
        fleet.muster(edit).ok();
    }
    let state = |fleet: &Fleet| {
        let mut node = fleet.node("a");
        node["lastSeenTime"].take();
        let changes =
            "SELECT count(*) FROM muster.label_changes; SELECT count(*) FROM muster.taint_changes";
        (node, fleet.sql(changes))
    };
    let heard_again = |fleet: &Fleet| {
        for _ in 0..3 {
            let last_seen = fleet.node("a")["lastSeenTime"].take();
            eventually("the agent is heard", || fleet.node("a")["lastSeenTime"] != last_seen);
        }
    };
    let before = state(&fleet);
    fleet.restart_aggregator();
    heard_again(&fleet);
    assert_eq!(state(&fleet), before);
    agent.restart();
    heard_again(&fleet);
    assert_eq!(state(&fleet), before);
}

#[test]
fn every_captured_machine_appears_with_its_facts() {
    let Some(machines) = shared("hardware/machines") else { return };
    let fleet = Fleet::start();
    let captures: Vec<_> = fs::read_dir(machines).unwrap().map(|it| it.unwrap().path()).collect();
    for capture in &captures {
        let name = capture.file_name().unwrap().to_str().unwrap();
        let root = tempfile::tempdir().unwrap();
        let mut tar = Command::new("tar");
        run(tar.arg("-xf").arg(capture.join("root.tar.gz")).arg("-C").arg(root.path()), "").ok();
        let _agent = fleet.join_tree(name, root.path());

        let expected = fs::read(capture.join("expected.json")).unwrap();
        let expected: Value = serde_json::from_slice(&expected).unwrap();
        let node = fleet.node(name);
        let inventory = &node["inventory"];
        let memory =
            inventory["memory"]["totalBytes"].as_str().map(|it| it.parse::<u64>().unwrap());
        let facts = json!({
            "cpu.sockets": inventory["cpu"]["sockets"],
            "cpu.cores": inventory["cpu"]["cores"],
            "cpu.threads": inventory["cpu"]["threads"],
            "numa.nodes": inventory["memory"]["numaNodes"].as_array().map(Vec::len),
            "memory.bytes": memory,
        });
        for (fact, value) in expected["facts"].as_object().unwrap() {
            assert_eq!(&facts[fact], value, "{name}: {fact}");
        }
        for (key, value) in expected["nfd_labels"].as_object().into_iter().flatten() {
            assert_eq!(&node["labels"][key], value, "{name}: {key}");
        }
        if let Some(disks) = expected["disks"].as_array() {
            let count =
                fleet.sql(&format!("SELECT count(*) FROM muster.disks WHERE node = '{name}'"));
            assert_eq!(count, disks.len().to_string(), "{name}: disks");
        }
        fleet.muster(&format!("describe node {name}")).ok();
    }
    assert_eq!(fleet.muster("get nodes -o wide --no-headers").ok().lines().count(), captures.len());
}
