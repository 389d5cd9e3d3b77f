//! `label`, `taint`, `cordon`, `uncordon`, `reserve` and `delete node`.

use serde_json::json;

use crate::harness::Fleet;

#[test]
fn labels_are_set_overwritten_and_removed() {
    let fleet = Fleet::of(&["a", "b"]);
    assert_eq!(
        fleet.muster("label node a b size=Large spare=").ok(),
        "node/a labeled\nnode/b labeled\n"
    );
    assert_eq!(fleet.muster("label node/a size=Large").ok(), "node/a unchanged\n");
    fleet.muster("label node a size=Small").fails(1, &["--overwrite"]);
    fleet
        .muster("label nodes -l kubernetes.io/hostname=a size=Small --overwrite --reason why")
        .ok();
    assert_eq!(fleet.select("size=Small,spare="), "a");
    let reason = "SELECT old_value, reason FROM muster.label_changes WHERE new_value = 'Small'";
    assert_eq!(fleet.sql(reason), "Large|why");

    assert_eq!(fleet.muster("label node b size-").ok(), "node/b unlabeled\n");
    assert_eq!(fleet.select("size"), "a");
    fleet.muster("label node a kubernetes.io/arch-").fails(1, &["built-in"]);
}

#[test]
fn a_refused_or_rehearsed_edit_changes_nothing() {
    let fleet = Fleet::of(&["a", "b"]);
    let before = fleet.muster("get nodes -o json").json()["nodes"].take();
    fleet.muster("label node a ghost x=y").fails(1, &["ghost"]);
    fleet.muster("label node a x=y 'z=no spaces'").fails(1, &["no spaces"]);
    fleet.muster("label node a x=y x-").fails(1, &["more than once"]);
    fleet.muster("taint node a k=v").fails(1, &["key=value:Effect"]);
    fleet.muster("taint node a k=v:Never").fails(1, &["NoSchedule"]);
    fleet.muster("taint node a k-").fails(1, &["not found"]);
    fleet.muster("reserve node a cpu=lots").fails(1, &["lots"]);
    assert_eq!(fleet.muster("label node a x=y --dry-run").ok(), "node/a labeled (dry run)\n");
    fleet.muster("cordon --all --dry-run=server").ok();
    fleet.muster("delete nodes --all --dry-run=client").ok();
    assert_eq!(fleet.muster("get nodes -o json").json()["nodes"], before);
}

#[test]
fn taints_cordons_and_reservations_come_and_go() {
    let fleet = Fleet::of(&["a", "b"]);
    let taints = || fleet.muster("get node a -o jsonpath={.taints[*].effect}").ok();
    assert_eq!(fleet.muster("taint node a k=v:NoSchedule k:NoExecute").ok(), "node/a tainted\n");
    fleet.muster("taint node a k:NoExecute-").ok();
    assert_eq!(taints(), "NoSchedule");
    assert_eq!(fleet.muster("taint node a k-").ok(), "node/a untainted\n");
    assert_eq!(taints(), "");

    fleet.muster("cordon node/a").ok();
    assert!(fleet.muster("get node a").ok().contains("Ready,SchedulingDisabled"));
    assert_eq!(
        fleet.muster("uncordon --all").ok(),
        "node/a uncordoned\nnode/b already uncordoned\n"
    );

    fleet.muster("reserve nodes --all cpu=500m").ok();
    assert_eq!(fleet.node("b")["allocatable"]["cpu"], "3500m");
    fleet.muster("reserve node b cpu-").ok();
    assert_eq!(fleet.node("b")["reserved"], json!({}));
}

#[test]
fn deleting_many_nodes_needs_consent() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    assert_eq!(fleet.muster("delete node a").ok(), "node/a deleted\n");
    fleet.muster("delete node a").fails(1, &["not found"]);
    assert_eq!(fleet.muster("delete node a --ignore-not-found").ok(), "");
    fleet.muster("delete nodes --all").fails(1, &["Delete 2 nodes?", "--yes"]);
    fleet.muster("delete nodes -l kubernetes.io/hostname=b --yes").ok();
    assert_eq!(fleet.select(""), "c");
}
