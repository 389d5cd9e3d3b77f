//! An API server that misbehaves on cue.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::{Duration, Instant};

use nix::sys::signal::Signal;
use serde_json::json;

use crate::fake::Fake;
use crate::harness::{Background, eventually, free_address};
use crate::site::{Site, taints};

fn fetch(address: &str, path: &str) -> String {
    let (mut stream, mut page) = (TcpStream::connect(address).unwrap(), String::new());
    write!(stream, "GET {path} HTTP/1.0\r\n\r\n").unwrap();
    stream.read_to_string(&mut page).unwrap();
    page
}

#[test]
fn a_conflict_keeps_the_other_writers_taint_and_an_expired_watch_lists_again() {
    let fake = Fake::start();
    let site = Site::new(&fake.kubernetes, "n", 1);
    let _bridge = site.sync("");
    fake.with(|store| store.is_silent = true);
    fake.kubernetes
        .patch("n-0", json!({"spec": {"taints": [{"key": "theirs", "effect": "NoExecute"}]}}));
    site.muster("taint node n-0 ours:NoSchedule");
    eventually("both are there", || taints(&fake.kubernetes.node("n-0")) == ["ours", "theirs"]);

    fake.kubernetes.patch("n-0", json!({"metadata": {"labels": {"muster/cpu-cores": null}}}));
    fake.with(|store| store.expire_watches());
    site.await_count("muster/cpu-cores", 1);
}

#[test]
fn too_many_requests_waits_as_told_and_other_failures_are_tried_again() {
    let fake = Fake::start();
    let site = Site::new(&fake.kubernetes, "n", 1);
    fake.with(|store| store.patch_failures = [403, 429].into());
    site.run("sync --once").fails(1, &["cannot write node/n-0", "rbac.yaml"]);
    let start = Instant::now();
    site.run("sync --once").ok();
    assert!(start.elapsed() >= Duration::from_secs(1));
    assert_eq!(fake.with(|store| store.patches), 3);

    let bridge = site.sync("");
    fake.with(|store| store.patch_failures = [500, 422].into());
    site.muster("label node n-0 size=L");
    site.await_count("size", 1);
    assert_eq!(bridge.stderr().matches("will try again").count(), 2);
}

#[test]
fn half_a_list_writes_nothing_and_shows_in_the_metrics() {
    let fake = Fake::start();
    let (site, address) = (Site::new(&fake.kubernetes, "n", 2), free_address());
    fake.with(|store| store.breaks_lists = true);
    for arguments in ["sync --once", "prune"] {
        site.run(arguments).fails(1, &["cannot list the nodes of the cluster", "410"]);
    }
    let mut bridge = Background::start(&mut site.command(&format!("sync --metrics {address}")));
    bridge.wait_for("cannot watch the cluster");
    bridge.wait_for("watching Muster");
    assert!(
        fetch(&address, "/readyz").contains("503") && fetch(&address, "/livez").contains("200")
    );
    assert_eq!(fake.with(|store| store.patches), 0);

    fake.with(|store| store.breaks_lists = false);
    eventually("both are synced", || {
        fetch(&address, "/metrics").contains("muster_kube_nodes{state=\"synced\"} 2")
    });
    assert!(fetch(&address, "/readyz").contains("200"));
    let (metrics, alerts) =
        (fetch(&address, "/metrics"), include_str!("../../../deploy/prometheus/kube-alerts.yaml"));
    for metric in alerts.split([' ', '{']).filter(|word| word.starts_with("muster_kube_")) {
        assert!(metrics.contains(metric), "{metric}");
    }
    bridge.signal(Signal::SIGTERM);
    bridge.wait().ok();
}

#[test]
fn a_node_that_leaves_the_selector_is_left_alone_and_a_deleted_one_is_withdrawn() {
    let fake = Fake::start();
    let site = Site::new(&fake.kubernetes, "n", 3);
    site.muster("label nodes --all pool=a");
    let _bridge = site.sync("-l pool=a");
    site.muster("label node n-0 pool=b --overwrite");
    site.muster("delete node n-1");
    let pool = |name| fake.kubernetes.node(name)["metadata"]["labels"]["pool"].clone();
    eventually("the deleted node is withdrawn", || pool("n-1").is_null());
    assert_eq!(pool("n-0"), "a");
}
