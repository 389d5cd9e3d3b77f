//! The manual's commands work on the demo fleet.

use std::fs;
use std::path::Path;
use std::process::Command;

use crate::harness::{Up, peer, program, run};

fn top() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn blocks(page: &str, language: &str) -> Vec<String> {
    let text = fs::read_to_string(top().join(page)).unwrap();
    let fence = format!("```{language}\n");
    text.split(&fence).skip(1).filter_map(|rest| Some(rest.split("```").next()?.into())).collect()
}

/// Runs each `sh` block of a page that starts with one of the programs that use a fleet.
fn follow(page: &str) -> Up {
    let mut blocks = blocks(page, "sh");
    blocks.retain(|it| {
        ["muster ", "grpcurl ", "psql ", "jq "].iter().any(|name| it.starts_with(name))
    });
    assert!(!blocks.is_empty());

    let up = Up::demo("");
    let muster = program("muster", "");
    let directories = [Path::new(muster.get_program()), up.psql()]
        .map(|program| program.parent().unwrap().display().to_string());
    let path = format!("{}:{}", directories.join(":"), std::env::var("PATH").unwrap());
    for block in blocks {
        if ["grpcurl", "jq"].iter().any(|name| block.contains(name) && peer(name).is_none()) {
            continue;
        }
        let mut shell = Command::new("sh");
        let address = up.server.trim_start_matches("http://");
        shell.arg("-exc").arg(block.replace("127.0.0.1:7447", address)).current_dir(top());
        shell.env("PATH", &path).env("MUSTER_SERVER", &up.server).env("SQL_URL", &up.sql_url);
        run(&mut shell, "").ok();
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
fn each_question_in_sql_has_an_answer() {
    let up = Up::demo("");
    for query in blocks("docs/sql.md", "sql") {
        assert_ne!(up.sql(&query).ok(), "", "{query}");
    }
}
