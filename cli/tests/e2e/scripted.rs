//! Machines without an agent, and the script for Windows.

use serde_json::json;

use crate::harness::manual::top;
use crate::harness::{Fleet, Outcome, Secured, eventually, peer, run};

/// Runs the script with invented answers from CIM.
fn send(site: &Secured, flags: &str) -> Option<Outcome> {
    let mut shell = peer("grpcurl").and(peer("pwsh"))?;
    let line = format!(
        ". '{}'; & '{}' -Server {} -CaFile muster/ca.crt {flags}",
        top().join("cli/tests/e2e/cim.ps1").display(),
        top().join("deploy/windows/Send-MusterReport.ps1").display(),
        site.address
    );
    shell.args(["-NoProfile", "-NonInteractive", "-Command", &line]).current_dir(&site.home);
    shell.envs([("POWERSHELL_TELEMETRY_OPTOUT", "1"), ("POWERSHELL_UPDATECHECK", "Off")]);
    Some(run(shell.env("HOME", site.home.path()), ""))
}

#[test]
fn a_windows_host_reports_to_a_secured_fleet_for_itself_alone() {
    let site = Secured::start("");
    site.token("--role reporter --node win01 --save win01.token");
    let Some(outcome) = send(&site, "-Name WIN01 -TokenFile win01.token") else { return };
    outcome.ok();
    let node = site.muster("get node win01 -o json").json();
    for (key, value) in [
        ("kubernetes.io/os", "windows"),
        ("kubernetes.io/arch", "amd64"),
        ("muster/cpu-cores", "32"),
        ("muster/memory-gib", "63"),
        ("muster/nic-speed-mbps", "25000"),
        ("muster/gpu-count", "1"),
    ] {
        assert_eq!(node["labels"][key], value, "{key}");
    }
    assert_eq!(node["inventory"]["network"]["interfaces"][1]["name"], "Réseau 2");
    assert_eq!(node["inventory"]["storage"]["disks"].as_array().unwrap().len(), 1);
    assert!(node["reportDueTime"].is_string() && node["unmonitored"] != true);
    for serial in ["7XK2Q93", "S64GNE0R500123", "0c:42:a1:00:00:01", "4B1D22F0"] {
        assert!(site.muster(&format!("find {serial}")).ok().contains("win01"), "{serial}");
    }

    send(&site, "-Name win02 -TokenFile win01.token").unwrap().fails(1, &["PermissionDenied"]);
    site.with_token(&site.read("win01.token"), "get nodes").fails(1, &["role"]);
}

#[test]
fn a_broken_promise_makes_a_node_unreachable_and_none_leaves_it_unmonitored() {
    let fleet = Fleet::of(&["silent"]);
    fleet.promise("WIN_01", 1, &json!({"system": {"os": "windows"}}));
    eventually("it is overdue", || fleet.node("win-01")["ready"] != true);
    assert_eq!(fleet.node("win-01")["taints"][0]["key"], "node.kubernetes.io/unreachable");
    assert!(fleet.muster("get node silent").ok().contains("Unmonitored("));
    assert_eq!(fleet.muster("place --request cpu=1 -o name").ok(), "silent\n");

    fleet.promise("win-01", 3600, &json!({"system": {"os": "windows"}}));
    assert_eq!(
        fleet.sql("SELECT ready FROM muster.nodes UNION ALL SELECT false FROM muster.node_taints"),
        "t\nt"
    );
    assert!(!fleet.muster("get node win-01").ok().contains("Unmonitored"));
}
