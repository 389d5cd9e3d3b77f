//! `history`, `get node --at`, drift and like machines, with real agents.

use std::fs;

use serde_json::json;

use crate::harness::{Fleet, Machine, eventually, offline, program, run};

const DRIFT_RULE: &str = include_str!("../../../deploy/rules/hardware-drift.yaml");

#[test]
fn history_tells_of_a_faster_link_and_the_past_can_be_seen() {
    let (fleet, machine) = (Fleet::start(), Machine::new().nic("eth0", 1000));
    let _agent = fleet.join("a", &machine);
    let before = fleet.sql("SELECT now()");
    machine.set_speed("eth0", 2500);
    eventually("the link is faster", || fleet.select("muster/nic-speed-mbps=2500") == "a");
    fleet.muster("cordon a --reason dusting").ok();

    let history = fleet.muster(&format!("history node/a --since '{before}'")).ok();
    let lines: Vec<_> = history.lines().filter_map(|line| line.strip_prefix("    ")).collect();
    let expected =
        ["eth0 1000 -> 2500 Mb/s", "label muster/nic-speed-mbps: 1000 -> 2500", "cordoned"];
    assert_eq!(lines, expected);
    assert!(history.contains(": dusting\n"), "{history}");
    assert!(fleet.muster("history a").ok().contains("    registered, with "));
    assert_eq!(
        fleet.muster("history a --limit 1 -o json").json()["changes"][0]["reason"],
        "dusting"
    );
    assert!(fleet.muster("describe node a").ok().contains(expected[0]));

    let then = fleet.muster(&format!("get node a --at '{before}' -o json")).json();
    assert_eq!(then["labels"]["muster/nic-speed-mbps"], "1000");
    assert_eq!(then["inventory"]["network"]["interfaces"][0]["speedMbps"], 1000);
    fleet.muster("get node a --at 2001-01-01").fails(1, &["did not exist"]);
    assert_eq!(fleet.muster("get nodes --at 1h -o name").ok(), "");
    fleet.muster("history a --since soon").fails(2, &["12h"]);
    fleet.muster("history ghost").fails(1, &["not found"]);
}

#[test]
fn a_lost_gpu_taints_its_node_through_a_reboot_until_it_is_accepted() {
    let machine = Machine::new().pci("0302", "10de", "2330").pci("0302", "10de", "2330");
    let mut fleet = Fleet::start();
    fleet.muster_with("apply -f -", DRIFT_RULE).ok();
    let mut agent = fleet.join("a", &machine);
    assert_eq!(fleet.node("a")["taints"], json!([]));

    fs::remove_file(machine.root().join("sys/bus/pci/devices/0000:00:02.0")).unwrap();
    eventually("the GPU is missed", || fleet.select("muster/hardware-drift=true") == "a");
    agent.restart();
    fleet.restart_aggregator();
    let node = fleet.node("a");
    assert_eq!(node["taints"][0]["effect"], "NoSchedule");
    assert!(node["conditions"][0]["message"].as_str().unwrap().starts_with("GPU 0000:00:02.0"));
    assert!(fleet.muster("get drift a").ok().contains("is missing"));
    assert_eq!(fleet.muster("get drift -o name").ok(), "a\n");

    fleet.muster("accept").fails(2, &["--all"]);
    let loss = "  GPU 0000:00:02.0 (NVIDIA H100 SXM5 80GB) is missing\n";
    let (trial, accepted) = ("accept a --dry-run", "accept -l muster/hardware-drift");
    assert_eq!(fleet.muster(trial).ok(), format!("node/a accepted (dry run)\n{loss}"));
    assert_eq!(fleet.muster(accepted).ok(), format!("node/a accepted\n{loss}"));
    assert_eq!(fleet.node("a")["taints"], json!([]));
    assert_eq!(fleet.muster("accept a").ok(), "node/a has nothing to accept\n");
}

#[test]
fn eval_gives_the_class_that_the_aggregator_does() {
    let (fleet, machine) = (Fleet::start(), Machine::new().nic("eth0", 1000));
    let _agent = fleet.join("a", &machine);
    let scan = run(program("muster-agent", "scan -o json --root").arg(machine.root()), "").ok();
    let evaluated = offline("eval --node - -o json", &scan).json();
    let class = evaluated["labels"]["muster/hardware-class"].as_str().unwrap();
    assert_eq!(fleet.muster("get classes -o name").ok().trim(), class);
    assert!(fleet.muster(&format!("get class {class}")).ok().contains("Test CPU"));
}

#[test]
fn the_odd_host_of_a_pool_is_found_and_compared() {
    let host = |bios, level, flags: &[&str]| {
        json!({
            "cpu": {"vendor": "AMD", "modelName": "E1", "x8664Level": level, "flags": flags},
            "system": {"dmi": {"bios_version": bios}},
        })
    };
    let fleet = Fleet::start();
    fleet.register(["a", "b", "c"], &host("2.19", 3, &["AVX", "AVX2"]));
    fleet.register(["odd"], &host("2.14", 2, &["AVX"]));
    let words =
        |command| fleet.muster(command).ok().split_whitespace().collect::<Vec<_>>().join(" ");

    assert_eq!(
        words("compare a odd"),
        "PROPERTY a odd BIOS 2.19 2.14 x86-64 level 3 2 CPU flags AVX2 <none>"
    );
    assert_eq!(words("compare a b"), "");
    assert!(words("outliers").contains("odd BIOS 2.14 2.19 3 of 4"));
    assert_eq!(words("outliers -l kubernetes.io/hostname!=odd"), "");
    let baseline = words("cpu-baseline");
    assert!(baseline.contains("Level: x86-64-v2 Flags: AVX Held back by: odd"), "{baseline}");
    assert!(words("cpu-baseline --from a").contains("Compatible: b c Incompatible: odd"));
    fleet.muster("cpu-baseline -l none=such").fails(1, &["no selected node"]);
}
