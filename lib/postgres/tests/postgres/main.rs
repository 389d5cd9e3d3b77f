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

#[test]
fn a_managed_services_admin_can_make_the_dashboard_login() {
    let cluster = Cluster::temporary().unwrap();
    cluster.sql("CREATE ROLE admin LOGIN CREATEROLE; CREATE ROLE nobody LOGIN").unwrap();
    let run = |user: &str, sql: &str| {
        let output = psql(&cluster, &format!("{}&user={user}", cluster.url()), sql);
        let text = if output.status.success() { output.stdout } else { output.stderr };
        String::from_utf8(text).unwrap().trim().trim_start_matches("DO\n").to_owned()
    };
    run("admin", "CREATE ROLE muster LOGIN");
    cluster.sql("CREATE SCHEMA muster AUTHORIZATION muster").unwrap();
    run("muster", "CREATE VIEW muster.early AS SELECT 1");

    let script = include_str!("../../../../deploy/sql/dashboard-login.sql");
    let (first, second) = (run("admin", script), run("admin", script));
    assert!(first.len() == 32 && second.len() == 32 && first != second, "{first} {second}");
    run("muster", "CREATE VIEW muster.later AS SELECT 2");
    assert_eq!(run("dashboard", "SELECT * FROM early, later"), "1|2");
    assert!(run("admin", "SET ROLE muster").contains("permission denied"), "it has left the role");
    assert!(run("nobody", script).contains("permission denied"));
}

#[test]
fn a_standby_follows_and_can_take_over() {
    let mut primary = Cluster::temporary().unwrap();
    let standby = primary.standby().unwrap();
    primary.wait_for_standby_from_now_on().unwrap();
    primary.sql("CREATE TABLE kept AS SELECT 7 AS n").unwrap();
    assert!(standby.sql("CREATE TABLE refused ()").is_err());
    primary.crash();
    standby.promote().unwrap();
    assert_eq!(standby.sql("UPDATE kept SET n = n + 1 RETURNING n").unwrap(), "8");
}
