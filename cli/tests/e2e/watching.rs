//! `get nodes -w`.

use nix::sys::signal::Signal;

use crate::harness::{Background, Fleet, eventually, free_address, run};

const WATCH: &str = "get nodes -w -l '!hidden' --output-watch-events --no-headers \
                     -o custom-columns=NAME:.name,STEP:.labels.step";

#[track_caller]
fn expect(watch: &Background, events: &[&str]) {
    eventually("the events arrive", || watch.stdout().lines().count() >= events.len());
    let words = |line: &str| line.split_whitespace().collect::<Vec<_>>().join(" ");
    assert_eq!(watch.stdout().lines().map(words).collect::<Vec<_>>(), events);
}

#[test]
fn a_watch_moves_to_another_aggregator_and_misses_nothing() {
    let mut fleet = Fleet::of(&["a", "b"]);
    let other = free_address();
    let _other = fleet.start_aggregator_at(&other);
    let servers = format!("{},{other}", fleet.address);
    let mut watch = Background::start(fleet.command(WATCH).env("MUSTER_SERVER", &servers));
    watch.wait_for("b ");
    fleet.muster("label node a step=1").ok();
    watch.wait_for("MODIFIED");

    watch.signal(Signal::SIGSTOP);
    fleet.aggregator.kill();
    for edit in ["label node a step=2 --overwrite", "label node b hidden="] {
        run(fleet.command(edit).env("MUSTER_SERVER", &servers), "").ok();
    }
    watch.signal(Signal::SIGCONT);
    let opening = ["ADDED a <none>", "ADDED b <none>"];
    expect(&watch, &[&opening[..], &["MODIFIED a 1", "MODIFIED a 2", "DELETED b <none>"]].concat());
}

#[test]
fn a_watch_whose_history_is_gone_prints_what_differs() {
    let mut fleet = Fleet::with_flags("--watch-history 1");
    fleet.register(["a", "b", "c"], &serde_json::json!({"system": {}}));
    let mut watch = Background::start(&mut fleet.command(WATCH));
    watch.wait_for("c ");

    watch.signal(Signal::SIGSTOP);
    fleet.restart_aggregator();
    fleet.muster("delete node b").ok();
    fleet.muster("label node a step=0").ok();
    fleet.muster("label node a step=1 --overwrite").ok();
    watch.signal(Signal::SIGCONT);
    let opening = ["ADDED a <none>", "ADDED b <none>", "ADDED c <none>"];
    expect(&watch, &[&opening[..], &["MODIFIED a 1", "DELETED b <none>"]].concat());
}

#[test]
fn watch_only_leaves_out_the_list() {
    let fleet = Fleet::of(&["a", "b"]);
    let watch = Background::start(&mut fleet.command("get nodes --watch-only -o name"));
    let mut round = 0;
    crate::harness::eventually("a change is shown", || {
        round += 1;
        fleet.muster(&format!("label node b round={round} --overwrite")).ok();
        !watch.stdout().is_empty()
    });
    assert!(!watch.stdout().contains('a'));
}
