//! Machines are judged by what was ordered.

use serde_json::{Value, json};

use crate::harness::Fleet;

const TAINT: &str = include_str!("../../../deploy/rules/spec-mismatch.yaml");
const SPEC: &str = "
apiVersion: muster/v1
kind: HardwareSpec
metadata: {name: fast}
spec:
  selector: {pool: fast}
  requirements:
    - name: link
      matchFeatures:
        - feature: network.interface
          matchExpressions:
            speed_mbps: {op: Ge, value: [25000]}
            firmware: {op: Ge, value: [28.39.1002], type: firmware}
";

fn port(speed_mbps: u32, firmware: &str) -> Value {
    json!({"network": {"interfaces": [{"name": "eth0", "physical": true, "hasDevice": true,
        "operstate": "up", "speedMbps": speed_mbps, "firmware": firmware}]}})
}

fn tainted(fleet: &Fleet) -> String {
    fleet.sql("SELECT string_agg(node, ' ' ORDER BY node) FROM muster.node_taints")
}

#[test]
fn only_a_known_shortfall_taints_and_it_follows_labels_hardware_and_the_spec() {
    let fleet = Fleet::start();
    fleet.register(["good"], &port(25_000, "28.100.1 (MT_0000000838)"));
    fleet.register(["old", "spare"], &port(25_000, "28.4.9000"));
    fleet.register(["unread"], &port(25_000, ""));
    fleet.muster("spec report").fails(1, &["no spec selects"]);
    fleet.muster_with("apply -f -", &format!("{SPEC}---\n{TAINT}")).ok();
    fleet.muster("label node good old unread pool=fast").ok();
    assert_eq!(
        fleet.sql("SELECT node, result FROM muster.node_specs ORDER BY 1"),
        "good|met\nold|short\nunread|unknown"
    );
    assert_eq!((&*tainted(&fleet), &*fleet.select("muster/spec-mismatch")), ("old", "old"));
    let report = fleet.muster("spec report").exits(3).stdout;
    for shown in
        [report, fleet.muster("describe node old").ok(), fleet.sql("TABLE muster.spec_mismatches")]
    {
        assert!(shown.contains("at least 28.39.1002") && shown.contains("28.4.9000"), "{shown}");
    }

    fleet.muster_with("apply -f -", &SPEC.replace("28.39.1002", "28.4.1")).ok();
    assert_eq!(tainted(&fleet), "");
    fleet.muster("rollback spec fast").ok();
    assert_eq!(tainted(&fleet), "old");
    fleet.register(["old", "unread"], &port(100_000, "28.39.1002"));
    assert!(fleet.muster("spec report fast").ok().contains("3 machines: 3 met"));
    assert_eq!(fleet.sql("SELECT action FROM muster.changes WHERE node = 'old' AND subject = 'spec' ORDER BY revision DESC LIMIT 1"), "ended");
}

#[test]
fn a_spec_that_much_of_the_fleet_misses_is_guarded_and_then_held_by_the_breaker() {
    let names = ["a", "b", "c", "d", "e", "f", "g", "h"];
    let fleet = Fleet::of(&names);
    fleet.register(names, &port(25_000, "28.39.1002"));
    fleet.muster("label nodes --all pool=fast").ok();
    fleet.muster_with("apply -f -", &format!("{SPEC}---\n{TAINT}")).ok();
    fleet.muster_with("apply -f -", &SPEC.replace("25000", "250000")).fails(1, &["--yes"]);
    assert_eq!(tainted(&fleet), "");

    fleet.register(names, &port(25_000, "28.1.1"));
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.held_taints"), "3");
}

#[test]
fn a_mistake_in_a_spec_is_refused_with_its_line() {
    let fleet = Fleet::of(&["a"]);
    for (right, wrong, cause) in [
        ("  selector: {pool: fast}\n", "", "selector"),
        ("requirements", "requirments", "requirements"),
        ("network.interface", "network.interfaces", "network.interface"),
    ] {
        fleet
            .muster_on(&[("spec.yaml", &SPEC.replace(right, wrong))], "apply -f spec.yaml")
            .fails(1, &["spec.yaml:", cause]);
    }
}

#[test]
fn a_drafted_spec_misses_no_worse_part_and_blames_nothing_unread() {
    let (fleet, good) = (Fleet::start(), muster_simulated::demo::gpu_server("good", "r1"));
    fleet.register(["good"], &good);
    let spec = fleet.muster("spec from good").ok();
    fleet.muster_with("apply -f -", &format!("{spec}---\n{TAINT}")).ok();
    let gpu = good["pci"]["devices"]
        .as_array()
        .unwrap()
        .iter()
        .position(|it| it["classId"] == "0302")
        .unwrap();
    let cases = [
        ("/network/interfaces/0/speedMbps", json!(1000), "short"),
        (&format!("/pci/devices/{gpu}/linkWidth"), json!(4), "short"),
        ("/storage/disks", json!([]), "short"),
        ("/network/interfaces/0/speedMbps", Value::Null, "unknown"),
        ("/memory/totalBytes", Value::Null, "unknown"),
        ("/memory/modules", json!([]), "unknown"),
        ("/storage/disks/0/model", json!(""), "unknown"),
        ("/storage", Value::Null, "unknown"),
        ("/pci", Value::Null, "unknown"),
    ];
    for (number, (path, value, result)) in cases.into_iter().enumerate() {
        let mut inventory = good.clone();
        *inventory.pointer_mut(path).unwrap() = value;
        fleet.register([format!("n{number}")], &inventory);
        assert_eq!(
            fleet.sql(&format!("SELECT result FROM muster.node_specs WHERE node = 'n{number}'")),
            result,
            "{path}"
        );
    }
    assert_eq!(tainted(&fleet), "n0 n1 n2");

    fleet.muster("spec report -l kubernetes.io/hostname=good").ok();
    fleet.register(
        ["good"],
        &json!({"health": {"findings": [{"check": "site/burn-in", "severity": "critical"}]}}),
    );
    assert!(
        fleet
            .muster("spec report -l kubernetes.io/hostname=good")
            .exits(3)
            .stdout
            .contains("1 unwell")
    );
}
