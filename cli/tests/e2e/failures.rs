//! When something is missing, the error says what to do.

use std::net::TcpListener;

use muster_postgres::Cluster;
use nix::sys::signal::Signal;

use crate::harness::{Fleet, eventually, free_address, offline, on_terminal, program, run};

#[test]
fn a_missing_aggregator() {
    offline("get nodes", "").fails(1, &["127.0.0.1:", "refused", "muster up", "--server"]);
    offline("get nodes --server ftp://localhost", "").fails(1, &["http://HOST:PORT"]);
}

#[test]
fn a_missing_database_and_a_port_in_use() {
    let aggregator = |url: &str, address: &str| {
        run(program("muster-aggregator", "--listen").args([address, "--database-url", url]), "")
    };
    let nowhere = format!("postgres://{}/muster", free_address());
    aggregator(&nowhere, &free_address()).fails(1, &["start Postgres", "--database-url"]);

    let postgres = Cluster::temporary().unwrap();
    let absent = postgres.url().replace("///postgres", "///absent");
    aggregator(&absent, &free_address()).fails(1, &["createdb", "absent"]);

    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = taken.local_addr().unwrap().to_string();
    aggregator(&postgres.url(), &address).fails(1, &[&address, "--listen"]);
}

#[test]
fn a_frozen_aggregator_times_out_or_is_passed_over() {
    let fleet = Fleet::of(&["a"]);
    let other = free_address();
    let _other = fleet.start_aggregator_at(&other);
    fleet.aggregator.signal(Signal::SIGSTOP);
    fleet.muster("get nodes --request-timeout 200ms").fails(1, &["no answer in 200ms"]);
    let servers = format!("{},{},{other}", free_address(), fleet.address);
    assert_eq!(
        fleet.muster(&format!("label node a x=y --server {servers}")).ok(),
        "node/a labeled\n"
    );
}

#[test]
fn without_its_database_the_fleet_is_read_with_a_warning() {
    let mut fleet = Fleet::of(&["a"]);
    fleet.postgres.crash();
    eventually("reads warn", || fleet.muster("get nodes").exits(0).stderr.contains("out of date"));
    fleet.muster("cordon a").fails(1, &["database"]);
    fleet.postgres.restart().unwrap();
    eventually("writes work again", || fleet.muster("cordon a").code == Some(0));
}

#[test]
fn a_slow_answer_shows_progress_only_on_a_terminal() {
    let silent = TcpListener::bind("127.0.0.1:0").unwrap();
    let line = format!("get nodes --request-timeout 2500ms -s {}", silent.local_addr().unwrap());
    assert!(!offline(&line, "").exits(1).stderr.contains("Waiting"));
    let Some(mut terminal) = on_terminal(&line) else { return };
    let shown = run(&mut terminal, "").stdout;
    assert!(shown.contains("Waiting for the aggregator") && shown.contains("\r\x1b[K"), "{shown}");
}
