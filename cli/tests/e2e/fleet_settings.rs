//! What acts on the whole fleet is stored once, and no start loses anything by it.

use crate::harness::*;

const OLD_CHANGES: &str =
    "SELECT count(*) FROM muster_store.log WHERE changed_at < now() - interval '100 days'";

fn age_the_log(fleet: &Fleet) -> String {
    fleet.sql("UPDATE muster_store.log SET changed_at = changed_at - interval '200 days'");
    fleet.muster("label nodes --all new=true").ok();
    fleet.sql(OLD_CHANGES)
}

fn setting(fleet: &Fleet, name: &str) -> String {
    fleet.muster("settings -o json").json()["settings"][name].as_str().unwrap().into()
}

/// Starts another aggregator, and gives its log once the first has caught up with it.
fn start_another(fleet: &Fleet, flags: &str) -> (Background, String) {
    let address = free_address();
    let aggregator = start_aggregator(&fleet.postgres, &address, flags);
    fleet.muster("label nodes --all seen=true").ok();
    (aggregator, address)
}

#[test]
fn only_a_confirmed_change_shortens_retention() {
    let fleet = Fleet::with_flags("--retention 1y --grace 5m");
    fleet.register(["a", "b"], &serde_json::json!({"cpu": {"threads": 4}}));
    let old = age_the_log(&fleet);
    let _plain = start_another(&fleet, "");
    let (hasty, address) = start_another(&fleet, "--retention 0");
    assert!(
        hasty.stderr().contains(&format!(
            "deletes {} recorded",
            fleet.sql("SELECT count(*) FROM muster_store.log")
        )),
        "{}",
        hasty.stderr()
    );
    let alarm = || fleet.muster(&format!("get nodes -s {address}")).exits(0).stderr;
    assert!(alarm().contains("muster settings 'retention=0s'"));
    assert_eq!([setting(&fleet, "retention"), setting(&fleet, "grace")], ["1y", "5m"]);

    let loss = format!("deletes {old} recorded changes");
    fleet.muster("settings retention=30d").fails(1, &[&loss, "--yes"]);
    fleet.muster("settings retention=30d --dry-run").fails(0, &[&loss]);
    assert_eq!(fleet.sql(OLD_CHANGES), old);

    assert_eq!(fleet.muster("settings retention=0 --yes").ok(), "setting/retention 1y -> 0s\n");
    eventually("history goes", || fleet.sql(OLD_CHANGES) == "0" && alarm().is_empty());
    let _longer = start_another(&fleet, "--retention 2y");
    assert_eq!(setting(&fleet, "retention"), "2y");
}

#[test]
fn a_database_without_a_stored_retention_keeps_all_until_it_gets_one_that_loses_nothing() {
    let mut fleet = Fleet::of(&["a"]);
    assert_eq!(setting(&fleet, "retention"), "90d");
    fleet.aggregator.kill();
    fleet.sql("DELETE FROM muster_store.objects WHERE kind = 'settings'");
    fleet.restart_aggregator();
    age_the_log(&fleet);
    assert!(fleet.aggregator.stderr().contains("no history is deleted until"));
    let _shorter = start_another(&fleet, "--retention 90d");
    assert!(setting(&fleet, "retention").starts_with("not set"));
    let _hub = start_another(&fleet, "--retention 1y");
    assert_eq!(setting(&fleet, "retention"), "1y");
}

#[test]
fn label_filters_pass_the_guard() {
    let fleet = Fleet::start();
    fleet.register(["a", "b", "c"], &serde_json::json!({"cpu": {"flags": ["AVX2", "SSE2"]}}));
    let having = |flag: &str| fleet.select(&format!("feature.node.kubernetes.io/cpu-cpuid.{flag}"));
    let (mistyped, _) = start_another(&fleet, "--cpuid-whitelist AXV2");
    assert!(mistyped.stderr().contains("-cpu-cpuid.AVX2 on 3 nodes"), "{}", mistyped.stderr());
    fleet.muster("settings label-whitelist=^nothing").fails(1, &["-cpu-cpuid.AVX2", "--yes"]);
    assert_eq!(having("AVX2"), "a b c");

    let _harmless = start_another(&fleet, "--cpuid-whitelist AVX2,SSE2");
    eventually("a flag that only adds is applied", || having("SSE2") == "a b c");
    assert!(fleet.muster("settings cpuid-whitelist- --yes").ok().contains("3 of 3 nodes changed"));
    assert_eq!([having("AVX2"), having("SSE2")], ["a b c", ""]);
}

#[test]
fn a_change_that_the_next_start_would_undo_must_be_confirmed() {
    let fleet = Fleet::with_flags("--breaker-nodes 7");
    fleet.muster("settings breaker-percent=30").ok();
    fleet.muster("settings breaker-nodes=9").fails(1, &["give breaker-nodes=7", "--yes"]);
    fleet.muster("settings breaker-nodes=9 --yes").ok();
    let (restarted, _) = start_another(&fleet, "--breaker-nodes 7");
    assert!(restarted.stderr().contains("breaker-nodes from 9 to 7"), "{}", restarted.stderr());
}

#[test]
fn a_bad_setting_changes_none() {
    let fleet = Fleet::start();
    fleet.muster("settings confirm-above=9 grace=1s").fails(1, &["three times"]);
    fleet.muster("settings confirm-above=9 retension=1y").fails(1, &["did you mean"]);
    fleet.muster("settings confirm-above=9 retention=soon").fails(1, &["such as 10s"]);
    fleet.muster("settings confirm-above=9 pci-classes=gpu").fails(1, &["hex digits"]);
    assert_eq!(setting(&fleet, "confirm-above"), "2");
}
