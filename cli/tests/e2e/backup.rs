//! `muster-database`, whose failures leave all that was there.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use muster_postgres::Cluster;
use tempfile::TempDir;

use crate::harness::manual::top;
use crate::harness::{Background, eventually, free_address, program, run};

#[test]
fn a_failed_backup_or_restore_loses_nothing_and_a_restore_revives_no_token() {
    let (postgres, home, address) =
        (Cluster::temporary().unwrap(), TempDir::new().unwrap(), free_address());
    postgres.sql("CREATE DATABASE muster").unwrap();
    let url = postgres.url().replace("///postgres", "///muster");
    let command = |name: &str, arguments: &str| {
        let mut command = program(name, arguments);
        command.env("MUSTER_DATABASE_URL", &url).env("MUSTER_SERVER", format!("https://{address}"));
        command.env("MUSTER_TOKEN_FILE", "admin.token").current_dir(&home);
        command
    };
    let muster = |arguments: &str| run(&mut command("muster", arguments), "");
    let script = |database: &str, arguments: &str| {
        let mut script = Command::new(top().join("deploy/muster-database"));
        let tools = postgres.program("psql").with_file_name("");
        script.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()));
        for (name, value) in url.split(['?', '&']).filter_map(|pair| pair.split_once('=')) {
            script.env(format!("PG{}", name.to_uppercase()), value);
        }
        run(script.env("PGDATABASE", database).args(arguments.split(' ')).current_dir(&home), "")
    };
    run(&mut command("muster-aggregator", "init --token-file admin.token"), "").ok();
    let mut aggregator =
        Background::start(&mut command("muster-aggregator", &format!("--listen {address}")));
    aggregator.wait_for("serving on");
    muster("token create leaked --role viewer").ok();

    let file = |name: &str| home.path().join(name);
    fs::write(file("muster.dump"), "older").unwrap();
    script("muster", "dashboard-login password").ok();
    script("muster", "backup muster.dump").ok();
    let dump = fs::read(file("muster.dump")).unwrap();
    script("absent", "backup muster.dump").fails(1, &["muster.dump is as it was"]);
    assert_eq!(fs::read(file("muster.dump")).unwrap(), dump);
    let modes =
        fs::read_dir(&home).unwrap().map(|it| it.unwrap().metadata().unwrap().permissions().mode());
    assert_eq!(modes.map(|mode| mode & 0o777).collect::<Vec<_>>(), [0o600; 3]);

    muster("settings confirm-above=7").ok();
    muster("token revoke leaked").ok();
    muster("token create later --role viewer").ok();
    let guard = || muster("settings -o json").json()["settings"]["confirm-above"].take();
    fs::write(file("cut.dump"), &dump[..dump.len() - 9000]).unwrap();
    fs::write(file("empty.dump"), "").unwrap();
    script("postgres", "backup foreign.dump").ok();
    for name in ["cut", "empty", "foreign", "absent"] {
        script("muster", &format!("restore {name}.dump")).fails(1, &["nothing was changed"]);
    }
    assert_eq!(guard(), "7");
    let databases =
        || postgres.sql("SELECT count(*) FROM pg_database WHERE datname LIKE 'muster%'").unwrap();
    assert_eq!(databases(), "1");

    script("muster", "restore muster.dump")
        .fails(0, &["The database that was replaced is muster_until_"]);
    eventually("the running aggregator follows", || guard() == "2");
    assert_eq!(
        (muster("token list -o name").ok(), databases()),
        ("admin\nlater\n".into(), "2".into())
    );
}
