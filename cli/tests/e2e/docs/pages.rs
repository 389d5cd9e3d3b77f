//! The manual's commands work on the demo fleet.

use std::fs;
use std::path::Path;
use std::process::Command;

use muster_postgres::Cluster;

use crate::harness::{Background, Fleet, Up, eventually, free_address, peer, program, run};

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(top().join(page)).unwrap();
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).filter_map(|rest| Some(rest.split("```").next()?.into())).collect()
}

/// A shell for `script`, in which the programs are on PATH and the manual's addresses are `address`.
fn shell(script: &str, address: &str) -> Command {
    let hosts = ["127.0.0.1", "0.0.0.0", "hub", "HOST"];
    let script = hosts
        .iter()
        .fold(script.into(), |it: String, host| it.replace(&format!("{host}:7447"), address));
    let muster = program("muster", "");
    let directory = Path::new(muster.get_program()).parent().unwrap();
    let mut shell = Command::new("sh");
    shell.arg("-exc").arg(script).current_dir(top()).env("MUSTER_SERVER", address);
    shell.env("PATH", format!("{}:{}", directory.display(), std::env::var("PATH").unwrap()));
    shell
}

/// Runs each `sh` block of a page that starts with one of the programs that use a fleet.
fn follow(page: &str) -> Up {
    let mut blocks = blocks(page, "sh");
    blocks.retain(|it| {
        ["muster ", "grpcurl ", "psql ", "jq "].iter().any(|name| it.starts_with(name))
    });
    assert!(!blocks.is_empty());

    let up = Up::demo("");
    let psql = format!("PATH='{}':$PATH", up.psql().parent().unwrap().display());
    for block in blocks {
        if ["grpcurl", "jq"].iter().any(|name| block.contains(name) && peer(name).is_none()) {
            continue;
        }
        let mut shell = shell(&format!("{psql}\n{block}"), up.server.trim_start_matches("http://"));
        run(shell.env("SQL_URL", &up.sql_url), "").ok();
    }
    up
}

#[test]
fn the_readme() {
    follow("README.md");
}

#[test]
fn the_page_on_the_command() {
    follow("docs/cli.md");
}

#[test]
fn the_page_on_the_fleet() {
    follow("docs/fleet.md");
}

#[test]
fn the_page_on_placement() {
    let up = follow("docs/placement.md");
    let found = up.muster_with(
        "place -f - -o name",
        &blocks("docs/placement.md", "yaml")[0]
            .replace("spec:", "spec:\n  tolerations: [{operator: Exists}]"),
    );
    assert!(found.ok().starts_with("gpu"));
}

#[test]
fn the_page_on_rules() {
    let up = follow("docs/rules.md");
    up.muster_with("apply -f - --yes", &blocks("docs/rules.md", "yaml")[0]).ok();
    assert!(
        up.muster("why gpu01 feature.node.kubernetes.io/training").ok().contains("two-large-gpus")
    );
}

#[test]
fn the_pages_on_the_agent_and_on_reliability() {
    let fleet = Fleet::start();
    let start = |line: &str| Background::start(&mut shell(&format!("exec {line}"), &fleet.address));
    let mut watch = start(&blocks("docs/reliability.md", "sh")[0]);
    let [by_agent, by_script] = &blocks("docs/agent.md", "sh")[..] else { panic!("a new block") };
    let (scans, daemon) = by_agent.trim().rsplit_once('\n').unwrap();
    run(&mut shell(scans, &fleet.address), "").ok();
    let _agent = start(daemon);
    watch.wait_for("Ready");
    if peer("grpcurl").is_some() {
        run(&mut shell(by_script, &fleet.address), "").ok();
        watch.wait_for("win01");
    }
}

#[test]
fn the_page_on_security() {
    let (postgres, home) = (Cluster::temporary().unwrap(), tempfile::tempdir().unwrap());
    let address = free_address();
    let at_home = |script: &str| {
        let mut shell = shell(script, &address);
        shell.current_dir(&home).env("HOME", home.path()).env_remove("XDG_CONFIG_HOME");
        shell.env("MUSTER_DATABASE_URL", postgres.url()).env("MUSTER_STATE_DIR", "state");
        shell
    };
    let [set_up, other_client] = &blocks("docs/security.md", "sh")[..] else {
        panic!("a new block")
    };
    let mut daemons = Vec::new();
    for line in set_up.lines().filter(|line| line.starts_with("muster")) {
        if line.starts_with("muster-aggregator --") || line.starts_with("muster-agent run") {
            daemons.push(Background::start(&mut at_home(&format!("exec {line}"))));
            daemons[0].wait_for("serving on");
        } else {
            run(&mut at_home(line), "").ok();
        }
    }
    let list = || run(&mut at_home("muster get nodes -l rack=r7"), "").ok();
    eventually("the machine reports", || list().contains(" Ready"));
    if peer("grpcurl").is_some() {
        assert!(run(&mut at_home(other_client), "").ok().contains("r7"));
    }
}

#[test]
fn each_question_in_sql_has_an_answer() {
    let up = Up::demo("");
    for query in blocks("docs/sql.md", "sql") {
        assert_ne!(up.sql(&query).ok(), "", "{query}");
    }
}
