//! Nodes' labels, annotations and taints from files.

use serde_json::json;

use crate::harness::{Background, Fleet, Machine};

const RULE: &str = include_str!("../../../deploy/rules/nic-speed.yaml");

fn apply(fleet: &Fleet, table: &str, flags: &str) -> String {
    fleet.muster_on(&[("racks.csv", table)], &format!("apply -f racks.csv {flags}")).ok()
}

#[test]
fn a_source_withdraws_only_what_it_alone_had_set() {
    let fleet = Fleet::of(&["a", "b"]);
    fleet.muster("label node a own=1 shared=1").ok();
    apply(&fleet, "name,rack,row,shared\na,r1,x,1\nb,r2,y,\n", "");
    fleet.muster_on(&[("rows.csv", "node,row\na,x\n")], "apply -f rows.csv").ok();
    assert_eq!(fleet.node("a")["declaredBy"], json!(["racks.csv", "rows.csv"]));

    apply(&fleet, "name,pool\na,p\n", "--reason moved");
    assert_eq!(fleet.select("own=1,shared=1,row=x,pool=p,!rack"), "a");
    assert_eq!(fleet.select("rack=r2,row=y"), "b");
    assert!(fleet.muster("history a").ok().contains("moved"));

    apply(&fleet, "name,pool\na,p\n", "--prune");
    assert_eq!(fleet.select("!rack,!row"), "b");
}

#[test]
fn diff_exits_as_diff_does_and_prune_deletes_a_source_s_own_rules() {
    let fleet = Fleet::of(&["a"]);
    let node = "{apiVersion: v1, kind: Node, metadata: {name: A, labels: {spare: true}, annotations: {note: 'a b'}},
        spec: {taints: [{key: new, effect: NoSchedule}]}}";
    let (both, alone) = ([("node.yaml", node), ("rule.yaml", RULE)], [("node.yaml", node)]);
    fleet.muster_with("apply -f -", &RULE.replace("name: nic-speed", "name: other")).ok();
    let shown = fleet.muster_on(&both, "diff -f . --source git").exits(1).stdout;
    assert!(
        shown.contains("+label spare=true") && shown.contains("+annotation note=a b"),
        "{shown}"
    );
    assert_eq!(fleet.select("spare"), "");

    fleet.muster_on(&both, "apply -f . --source git").ok();
    assert_eq!(fleet.node("a")["taints"][0]["key"], "new");
    assert_eq!(fleet.muster_on(&both, "diff -f . --source git --prune").ok(), "");
    fleet.muster("annotate node a note=other --overwrite").ok();
    assert!(
        fleet
            .muster_on(&both, "diff -f . --source git")
            .exits(1)
            .stdout
            .contains("-annotation note=other")
    );
    fleet.muster_on(&[("node.yaml", "kind: Node")], "diff -f .").fails(2, &["node.yaml:1"]);
    fleet.muster_on(&[], "diff -f absent.yaml").fails(2, &["absent.yaml"]);

    fleet.muster_on(&alone, "apply -f . --source git").ok();
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.rules"), "2");
    assert!(
        fleet
            .muster_on(&alone, "diff -f . --source git --prune")
            .exits(1)
            .stdout
            .contains("deleted")
    );
    fleet.muster_on(&alone, "apply -f . --source git --prune").ok();
    assert_eq!(fleet.sql("SELECT name FROM muster.rules"), "other");
}

#[test]
fn a_change_is_whole_or_absent_and_a_wide_loss_needs_confirming() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    let files = [("racks.csv", "name,rack\na,r1\nb,r 2\n"), ("rule.yaml", RULE)];
    fleet.muster_on(&files, "apply -f .").fails(1, &["racks.csv:3", "rack"]);
    let twice = [("racks.csv", "name,rack\na,r1\nA,r2\n"), ("rule.yaml", RULE)];
    fleet.muster_on(&twice, "apply -f .").fails(1, &["listed twice"]);
    assert_eq!((&*fleet.select("rack"), &*fleet.sql("TABLE muster.rules")), ("", ""));

    apply(&fleet, "name,rack\na,r1\nb,r1\nc,r1\n", "");
    let emptied = [("racks.csv", "name,rack\n")];
    fleet.muster_on(&emptied, "apply -f racks.csv --prune").fails(1, &["--yes"]);
    assert_eq!(fleet.select("rack"), "a b c");
    fleet.muster_on(&emptied, "apply -f racks.csv --prune --yes").ok();
    assert_eq!(fleet.select("rack"), "");
}

#[test]
fn an_awaited_machine_is_no_node_until_it_reports() {
    let mut fleet = Fleet::of(&["old"]);
    let mut watch = Background::start(&mut fleet.command("get nodes -w --show-labels"));
    watch.wait_for("old");
    apply(&fleet, "name,serial,rack\nnew,,r1\n,sn-77,r2\nnever,,r3\n", "");
    fleet.restart_aggregator();
    assert_eq!(fleet.muster("get awaited -l rack=r1 -o name").ok(), "new\n");
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.awaited_nodes"), "3");
    assert_eq!((&*fleet.select(""), &*fleet.sql("SELECT name FROM muster.nodes")), ("old", "old"));
    fleet.muster_with("place -f -", "spec: {nodeSelector: {rack: r1}}").fails(3, &[]);

    let machine = Machine::new();
    machine.write("sys/devices/virtual/dmi/id/product_serial", "SN-77");
    let _agent = fleet.join("unnamed", &machine);
    fleet.register(["new"], &json!({"system": {"os": "linux"}}));
    assert_eq!((&*fleet.select("rack=r1"), &*fleet.select("rack=r2")), ("new", "unnamed"));
    watch.wait_for("rack=r1");
    assert!(watch.stdout().lines().all(|row| !row.starts_with("new") || row.contains("rack=r1")));
    assert!(!watch.stdout().contains("never"));

    fleet.muster("delete node new").ok();
    fleet.muster("delete awaited never").ok();
    assert_eq!(fleet.muster("get awaited -o name").ok(), "new\n");
    fleet.register(["new"], &json!({"system": {"os": "linux"}}));
    assert_eq!(fleet.select("rack=r1"), "new");
}

#[test]
fn a_deleted_machine_is_awaited_by_what_declared_it() {
    let fleet = Fleet::start();
    let with_serial = |serial: &str| json!({"identity": {"dmi": {"product_serial": serial}}});
    fleet.register(["q1"], &with_serial("QQ1111"));
    apply(&fleet, "serial,rack\nQQ1111,r2\n", "");
    apply(&fleet, "name,role\nq1,head\n", "--source roles");
    fleet.muster("delete node q1").ok();
    fleet.register(["q1"], &with_serial("OTHER22"));
    fleet.register(["renamed"], &with_serial("QQ1111"));
    assert_eq!([fleet.select("rack"), fleet.select("role")], ["renamed", "q1"]);
}

#[test]
fn a_likely_slip_in_a_table_gets_a_warning() {
    let fleet = Fleet::of(&["a"]);
    apply(&fleet, "name,rack\na,r1\n", "");
    let table =
        [("racks.csv", "name,Rack,kubernetes.io/arch\na,r1,arm64\n"), ("~$racks.csv", "locked")];
    let warnings = [
        "another than rack",
        "kubernetes.io/arch hides",
        "withdraws all that the source racks.csv",
    ];
    fleet.muster_on(&table, "diff -f . --source racks.csv").fails(1, &warnings);
}
