//! `muster up`.

use std::fs;
use std::net::{TcpListener, TcpStream};
use std::os::unix::fs::chown;
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::Command;

use nix::sys::signal::{Signal, kill};
use nix::unistd::{Pid, User, geteuid};
use serde_json::json;

use crate::harness::{Up, eventually, peer, program, run};

/// The entries of a sysfs class that a device backs.
fn devices(class: &str) -> Vec<String> {
    let entries = fs::read_dir(class).into_iter().flatten().map(|entry| entry.unwrap());
    let real = entries.filter(|entry| entry.path().join("device").exists());
    real.map(|entry| entry.file_name().into_string().unwrap()).collect()
}

#[test]
fn this_machine_shows_in_the_cli_in_grpcurl_and_in_psql() {
    let data = tempfile::tempdir().unwrap();
    let up = Up::start(&mut Up::command(data.path(), ""));
    let name = up.muster("get nodes -o name").ok().trim().to_owned();
    let inventory = up.muster(&format!("get node {name} -o json")).json()["inventory"].take();
    let page = up.muster(&format!("describe node {name}")).ok();

    let psql = |query: &str| up.sql(query);
    let column = |query| psql(query).ok().lines().map(String::from).collect::<Vec<_>>();
    #[cfg(target_arch = "x86_64")]
    for (flag, present) in [
        ("AVX2", is_x86_feature_detected!("avx2")),
        ("AVX512F", is_x86_feature_detected!("avx512f")),
    ] {
        assert_eq!(inventory["cpu"]["flags"].as_array().unwrap().contains(&json!(flag)), present);
        assert_eq!(column("SELECT unnest(flags) FROM muster.cpus").contains(&flag.into()), present);
    }
    let nics = column("SELECT name FROM muster.nics");
    assert!(devices("/sys/class/net").iter().all(|nic| nics.contains(nic) && page.contains(nic)));
    let disks = column("SELECT name FROM muster.disks");
    assert_eq!(disks.is_empty(), devices("/sys/block").is_empty());
    assert!(
        disks.iter().all(|disk| Path::new("/sys/block").join(disk).exists() && page.contains(disk))
    );

    for view in column("SELECT viewname FROM pg_views WHERE schemaname = 'muster'") {
        psql(&format!("TABLE muster.{view}")).ok();
    }
    psql("TABLE muster_store.nodes").fails(1, &["permission denied"]);

    if let Some(mut grpcurl) = peer("grpcurl") {
        grpcurl.args(["-plaintext", "-emit-defaults", "-d", &json!({"name": name}).to_string()]);
        grpcurl.args([&up.server["http://".len()..], "muster.v1.NodeService/GetNode"]);
        let answer = run(&mut grpcurl, "").json();
        for facts in ["/cpu/flags", "/network/interfaces/0/name", "/storage/disks/0/sizeBytes"] {
            assert_eq!(answer["node"]["inventory"].pointer(facts), inventory.pointer(facts));
        }
    }
    up.stop(Signal::SIGINT).ok();
}

#[test]
fn data_outlasts_every_way_of_dying() {
    let data = tempfile::tempdir().unwrap();
    let mut first = Up::start(&mut Up::command(data.path(), ""));
    first.muster("label nodes --all size=Large").ok();
    run(&mut Up::command(data.path(), ""), "").fails(1, &["in use", "--data-dir"]);

    for child in first.children() {
        kill(Pid::from_raw(child), Signal::SIGKILL).unwrap();
    }
    first.process.wait_for("Postgres has stopped");
    first.process.wait_for("the agent has stopped");
    eventually("writes work again", || first.muster("label nodes --all x=y").code == Some(0));

    first.process.signal(Signal::SIGKILL);
    let second = Up::start(&mut Up::command(data.path(), ""));
    assert_eq!(second.sql_url, first.sql_url);
    assert_eq!(second.muster("get nodes -l size=Large,x=y -o name").ok().lines().count(), 1);
    assert_eq!(second.stop(Signal::SIGKILL).code, None);
}

#[test]
fn a_lone_binary_works_for_a_plain_user() {
    let home = tempfile::tempdir().unwrap();
    let binary = home.path().join("muster");
    // Copied by another process, since a file that this one has open for writing cannot be run.
    run(Command::new("cp").arg(program("muster", "").get_program()).arg(&binary), "").ok();
    let mut command = Command::new(binary);
    command.args(["up", "--listen=127.0.0.1:0"]).current_dir(&home).env("HOME", home.path());
    command.env_remove("XDG_DATA_HOME").env_remove("MUSTER_DATA_DIR");
    if geteuid().is_root() {
        let User { uid, gid, .. } = User::from_name("nobody").unwrap().unwrap();
        chown(&home, Some(uid.as_raw()), Some(gid.as_raw())).unwrap();
        command.uid(uid.as_raw()).gid(gid.as_raw());
    }
    let up = Up::start(&mut command);
    assert_eq!(up.muster("get nodes -o name").ok().lines().count(), 1);
    let sql_address = up.sql_url.split(['@', '/']).nth(3).unwrap().to_owned();
    up.stop(Signal::SIGTERM).ok();
    assert!(TcpStream::connect(sql_address).is_err());
    let log = fs::read_to_string(home.path().join(".local/share/muster/postgres/postgres.log"));
    assert!(log.unwrap().contains("database system is shut down"));
}

#[test]
fn without_an_agent_the_fleet_is_empty() {
    let data = tempfile::tempdir().unwrap();
    let up = Up::start(&mut Up::command(data.path(), "--no-agent"));
    assert_eq!((up.children().len(), up.muster("get nodes").ok()), (1, String::new()));
    up.stop(Signal::SIGTERM).ok();
}

#[test]
fn what_cannot_work_is_refused_before_any_data_is_made() {
    let data = tempfile::tempdir().unwrap();
    let taken = TcpListener::bind("127.0.0.1:0").unwrap();
    let listen = format!("--listen {}", taken.local_addr().unwrap());
    run(&mut Up::command(data.path(), &listen), "").fails(1, &["in use", "--listen"]);
    run(&mut Up::command(data.path(), "--listen 0.0.0.0:0"), "").fails(1, &["--insecure"]);
    run(Up::command(data.path(), "").env("MUSTER_POSTGRES_BIN", data.path()), "")
        .fails(1, &["initdb"]);
    assert_eq!(fs::read_dir(&data).unwrap().count(), 0);
}
