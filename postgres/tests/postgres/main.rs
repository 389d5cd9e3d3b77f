//! Real clusters. Running as another user, and being killed, are tested through `muster up`.
#![allow(clippy::unwrap_used)]

use std::net::TcpListener;
use std::process::{Command, Output};
use std::{fs, thread};

use muster_postgres::{Cluster, Error};

fn psql(cluster: &Cluster, url: &str, sql: &str) -> Output {
    Command::new(cluster.program("psql")).args(["-XAtwc", sql, url]).output().unwrap()
}

#[test]
fn data_and_login_are_kept_in_a_deep_private_directory() {
    let top = tempfile::tempdir().unwrap();
    let directory = top.path().join("it's a long name, ".repeat(10));
    // What an interrupted initdb leaves.
    fs::create_dir_all(directory.join("server/data.new/base")).unwrap();

    let cluster = Cluster::start(&directory).unwrap();
    cluster.sql("CREATE SCHEMA muster; CREATE TABLE muster.kept AS SELECT 7").unwrap();
    let url = cluster.open_to_dashboards().unwrap();
    assert!(matches!(Cluster::start(&directory), Err(Error::InUse(_))));
    drop(cluster);

    let cluster = Cluster::start(&directory).unwrap();
    assert_eq!(cluster.open_to_dashboards().unwrap(), url);
    assert_eq!(psql(&cluster, &url, "TABLE muster.kept").stdout, b"7\n");
    drop(cluster);

    let address = url.split(['@', '/']).nth(3).unwrap();
    let _squatter = TcpListener::bind(address).unwrap();
    let cluster = Cluster::start(&directory).unwrap();
    let moved = cluster.open_to_dashboards().unwrap();
    assert_eq!(psql(&cluster, &moved, "TABLE muster.kept").stdout, b"7\n");
    drop(cluster);

    fs::write(directory.join("server/data/PG_VERSION"), "99\n").unwrap();
    assert!(matches!(Cluster::start(&directory), Err(Error::VersionMissing { version: 99, .. })));
}

#[test]
fn commits_survive_a_crash_and_the_address_stays() {
    let mut cluster = Cluster::temporary().unwrap();
    let url = cluster.url();
    cluster.sql("CREATE TABLE kept AS SELECT 7").unwrap();
    cluster.crash();
    assert!(cluster.check().is_err());
    assert!(cluster.sql("SELECT 1").is_err());
    cluster.restart().unwrap();
    assert_eq!(psql(&cluster, &url, "TABLE kept").stdout, b"7\n");
}

#[test]
fn a_cluster_outlives_the_thread_that_started_it() {
    let mut cluster = thread::spawn(Cluster::temporary).join().unwrap().unwrap();
    assert_eq!(cluster.sql("SELECT 1").unwrap(), "1");
    cluster.check().unwrap();
}

#[test]
fn the_dashboard_login_reads_one_schema_and_nothing_else() {
    let cluster = Cluster::temporary().unwrap();
    let schemas = "CREATE SCHEMA muster; CREATE SCHEMA inner_; CREATE TABLE inner_.t AS SELECT 1 n";
    cluster.sql(schemas).unwrap();
    let url = cluster.open_to_dashboards().unwrap();
    cluster.sql("CREATE VIEW muster.later AS TABLE inner_.t").unwrap();
    assert_eq!(psql(&cluster, &url, "TABLE muster.later").stdout, b"1\n");

    for sql in [
        "TABLE inner_.t",
        "DELETE FROM muster.later",
        "CREATE TABLE public.t ()",
        "CREATE TABLE muster.t ()",
        "CREATE TEMPORARY TABLE t ()",
        "SELECT lo_create(0)",
    ] {
        let refusal = psql(&cluster, &url, &format!("BEGIN READ WRITE; {sql}")).stderr;
        assert!(String::from_utf8_lossy(&refusal).contains("permission denied"), "{sql}");
    }
    let superuser = url.replace("//dashboard", "//postgres");
    assert!(!psql(&cluster, &superuser, "SELECT 1").status.success());
    assert!(!psql(&cluster, &url.replace('@', "0@"), "SELECT 1").status.success());
}
