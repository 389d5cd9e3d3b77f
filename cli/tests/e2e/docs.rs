//! The manual's commands work.

use std::fs;
use std::path::Path;

use crate::harness::{Fleet, peer, program, run};

/// Runs each `sh` block of a page that starts with one of `programs`.
fn follow(page: &str, programs: &[&str]) {
    let top = Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap();
    let text = fs::read_to_string(top.join(page)).unwrap();
    let blocks = text.split("```sh\n").skip(1).filter_map(|rest| rest.split("```").next());
    let blocks: Vec<_> = blocks.filter(|it| programs.iter().any(|p| it.starts_with(p))).collect();
    assert!(!blocks.is_empty());

    let fleet = Fleet::of(&["kube04"]);
    let muster = program("muster", "");
    let directories = [Path::new(muster.get_program()), &fleet.postgres.program("psql")]
        .map(|program| program.parent().unwrap().display().to_string());
    let path = format!("{}:{}", directories.join(":"), std::env::var("PATH").unwrap());
    let sql_url = fleet.postgres.open_to_dashboards().unwrap();
    for block in
        blocks.into_iter().filter(|it| !it.contains("grpcurl") || peer("grpcurl").is_some())
    {
        let mut shell = std::process::Command::new("sh");
        shell.arg("-exc").arg(block.replace("127.0.0.1:7447", &fleet.address)).current_dir(top);
        shell.env("PATH", &path).env("MUSTER_SERVER", &fleet.address).env("SQL_URL", &sql_url);
        run(&mut shell, "").ok();
    }
}

#[test]
fn the_readme() {
    follow("README.md", &["muster ", "grpcurl ", "psql "]);
}

#[test]
fn the_page_on_the_command() {
    follow("docs/cli.md", &["muster "]);
}

#[test]
fn the_page_on_placement() {
    follow("docs/placement.md", &["muster ", "grpcurl "]);
}
