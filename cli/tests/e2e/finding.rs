//! Parts, and the past of the whole fleet.

use serde_json::{Value, json};

use crate::harness::{Background, Fleet};

fn with_disk(serial: &str, address: &str) -> Value {
    json!({
        "storage": {"disks": [{"name": "sda", "sizeBytes": "1000000000000", "model": "=cmd|' /C calc'!A0"}]},
        "identity": {"diskSerials": {"sda": serial}, "ipAddresses": {address: "eth0"},
            "macAddresses": {"eth0": format!("0c:42:a1:b2:c3:{}", &address[address.len() - 2..])}},
    })
}

#[test]
fn a_part_is_found_however_it_is_typed_and_wherever_it_has_been() {
    let mut fleet = Fleet::start();
    fleet.register(["a"], &with_disk("S4X9NE0M702113", "10.0.0.12"));
    fleet.register(["b"], &with_disk("OTHER", "10.0.0.123"));
    let nodes = |fleet: &Fleet, text: &str| {
        let answer = fleet.muster(&format!("find {text} -o json")).json();
        Vec::from_iter(
            answer["stays"].as_array().unwrap().iter().map(|it| it["node"].as_str().unwrap()),
        )
        .join(" ")
    };
    for text in ["s4x9ne0m702113", "702113", "10.0.0.12", "0C42.A1B2.C312", "0c-42-a1-b2-c3-12"] {
        assert_eq!(nodes(&fleet, text), "a", "{text}");
    }
    fleet.muster("find 10.0.0.1").fails(1, &["No serial"]);

    fleet.register(["a"], &with_disk("SPARE", "10.0.0.12"));
    fleet.register(["b"], &with_disk("S4X9NE0M702113", "10.0.0.123"));
    assert!(fleet.muster("find 702113").ok().contains("disk S4X9NE0M702113 moved from a to b"));
    let replaced = "SELECT node, device, old_serial, serial FROM muster.changes WHERE part = 'disk' AND action = 'replaced' ORDER BY 1";
    assert_eq!(fleet.sql(replaced), "a|sda|S4X9NE0M702113|SPARE\nb|sda|OTHER|S4X9NE0M702113");
    assert!(fleet.muster("describe node a").ok().contains("SPARE"));

    // The upgrade reads the same moves from a log that has no table beside it.
    let (moves, migration) = (
        "SELECT * FROM muster.part_moves ORDER BY revision, id",
        include_str!("../../../migrations/0015_estate.sql"),
    );
    let (recorded, backfill) =
        (fleet.sql(moves), migration.split(";\n").find(|it| it.contains("WITH sides")).unwrap());
    assert_eq!(
        fleet.sql(&format!("TRUNCATE muster_store.part_moves; {backfill}; {moves}")),
        recorded
    );
    assert_eq!(fleet.sql("SELECT * FROM muster.ip_addresses WHERE node = 'a'"), "a|10.0.0.12|eth0");

    fleet.muster("delete node b").ok();
    assert_eq!(nodes(&fleet, "S4X9NE0M702113"), "a b");
    fleet.restart_aggregator();
    assert_eq!([nodes(&fleet, "10.0.0.123"), nodes(&fleet, "spare")], ["b", "a"]);
}

#[test]
fn every_list_is_a_table_that_a_spreadsheet_will_not_run() {
    let fleet = Fleet::start();
    fleet.register(["a"], &with_disk("@SUM(1)", "10.0.0.12"));
    let disks = fleet.muster("get disks -o csv").ok();
    assert!(disks.contains(",'=cmd|") && disks.contains(",'@SUM(1)"), "{disks}");
    let types = fleet.muster("api-resources").ok();
    let types = types.lines().skip(1).map(|row| format!("get {}", row.split(' ').next().unwrap()));
    for list in types.chain(["history", "find 10.0.0.12", "outliers"].map(String::from)) {
        let outcome = fleet.muster(&format!("{list} -o csv"));
        if !outcome.stderr.contains("not secured") {
            let table = outcome.ok();
            assert!(table.lines().next().is_some_and(|it| it.contains(',')), "{list}: {table}");
        }
    }
}

#[test]
fn the_fleet_s_past_is_selected_and_followed() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    fleet.muster("label node a c pool=old").ok();
    let then = fleet.sql("SELECT to_json(clock_timestamp()) #>> '{}'");
    fleet.muster("label node a pool=new --overwrite").ok();
    fleet.muster("label node b pool=old").ok();
    fleet.muster("delete node c").ok();
    assert_eq!(fleet.muster(&format!("get nodes -o name -l pool=old --at {then}")).ok(), "a\nc\n");

    let nodes = |flags: &str| {
        let answer = fleet.muster(&format!("history {flags} -o json")).json();
        let mut nodes = Vec::from_iter(
            answer["changes"].as_array().unwrap().iter().map(|it| it["node"].to_string()),
        );
        nodes.sort();
        nodes.concat().replace('"', "")
    };
    assert_eq!([nodes(&format!("--since {then}")), nodes("-l pool=new")], ["abc", "aaa"]);

    let mut watch = Background::start(&mut fleet.command("history -w -l pool=old"));
    watch.wait_for("pool");
    fleet.muster("label node a unseen=1").ok();
    fleet.muster("label node b seen=1").ok();
    watch.wait_for("seen=1");
    assert!(!watch.stdout().contains("unseen"));
    fleet.muster("label node b pool=gone --overwrite").ok();
    watch.wait_for("old -> gone");
}

#[test]
fn a_misspelt_selector_gets_a_hint_everywhere() {
    let fleet = Fleet::of(&["a"]);
    fleet.muster("label node a pool=hypervisors").ok();
    for command in [
        "get nodes",
        "get disks",
        "get nodes --at 0s",
        "spec from a",
        "describe nodes",
        "history",
        "outliers",
        "get classes",
        "cpu-baseline",
        "get drift",
        "get findings",
        "get capacity",
        "export ansible",
        "cordon --dry-run",
        "drain --dry-run",
        "topology",
    ] {
        for (selector, meant) in [("pool=hypervisor", "hypervisors"), ("pol!=x", "pool")] {
            let said = fleet.muster(&format!("{command} -l '{selector}'")).stderr;
            assert!(
                said.contains("did you mean") && said.contains(meant),
                "{command} -l {selector}: {said}"
            );
        }
    }
}
