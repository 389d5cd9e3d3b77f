//! What prose, tables and the lines that are not run name must exist.

use std::collections::BTreeMap;
use std::process::Command;

use serde_json::Value;

use crate::harness::manual::{Page, top};
use crate::harness::{helps, is_built, peer, program, run};

/// The words of each command that a page has, from its program's name on.
fn commands() -> Vec<(String, Vec<String>)> {
    let mut all = Vec::new();
    for Page { path, blocks, spans, .. } in Page::all() {
        let scripts = blocks.iter().filter(|block| block.language == "sh");
        let lines = scripts.flat_map(|it| it.text.lines()).chain(spans.iter().map(String::as_str));
        for words in lines.filter_map(shlex::split) {
            for command in words.split(|word| word == "|" || word == "&&") {
                let is_prefix = |word: &&String| *word == "sudo" || word.contains('=');
                let command: Vec<_> = command.iter().skip_while(is_prefix).cloned().collect();
                all.extend((!command.is_empty()).then(|| (path.clone(), command)));
            }
        }
    }
    all
}

/// The arguments of each command that runs `name`, from whichever directory.
fn uses_of(name: &str) -> Vec<(String, Vec<String>)> {
    let mut all = commands();
    all.retain(|(_, words)| words[0].rsplit('/').next() == Some(name));
    assert!(!all.is_empty(), "{name}");
    all.into_iter().map(|(page, words)| (page, words[1..].to_vec())).collect()
}

fn check_flags(page: &str, words: &[String], help: &str) {
    let is_flag = |word: &&String| word.starts_with('-') && word.contains(char::is_alphabetic);
    for flag in words.iter().filter(is_flag).filter_map(|word| word.split('=').next()) {
        let is_known = help.split([' ', ',', '[', '\n']).any(|word| word == flag);
        assert!(is_known, "{page} has {flag}, which is no flag, in {words:?}");
    }
}

#[test]
fn every_command_and_flag() {
    let names = ["muster", "muster-agent", "muster-aggregator", "muster-kube", "muster-bench"];
    let built: Vec<_> = names.into_iter().filter(|name| is_built(name)).collect();
    let helps: BTreeMap<_, _> = built.iter().flat_map(|name| helps(name)).collect();
    for name in &built {
        for (page, words) in uses_of(name) {
            let mut command = name.to_string();
            for verb in words.iter().take_while(|word| !word.starts_with('-')) {
                if helps[&command].contains("\nCommands:") {
                    command = format!("{command} {verb}");
                    assert!(helps.contains_key(&command), "{page} has `{command}`");
                }
            }
            check_flags(&page, &words, &helps[&command]);
        }
    }
    if built == names {
        let every_help: String = helps.into_values().collect();
        for (page, words) in commands().iter().filter(|(_, words)| words[0].starts_with("--")) {
            check_flags(page, words, &every_help);
        }
    }
}

#[test]
fn every_benchmarks_arguments() {
    for (page, words) in uses_of("muster-bench").iter().filter(|_| is_built("muster-bench")) {
        let words = words.iter().map(|word| if word == "N" { "1" } else { word });
        let outcome = run(program("muster-bench", "").args(words).arg("--help"), "");
        assert_eq!(outcome.code, Some(0), "{page}: {}", outcome.stderr);
    }
}

#[test]
fn every_make_target() {
    for (page, words) in uses_of("make") {
        let Some(mut make) = peer("make") else { return };
        // `make test ARGS=...` hands its own arguments down in these.
        make.env_remove("MAKEFLAGS").env_remove("ARGS");
        let recipe = run(make.arg("--dry-run").args(&words).current_dir(top()), "").ok();
        if let Some(flags) = recipe.lines().find_map(|line| line.split_once("muster' up")) {
            let flags = shlex::split(flags.1).unwrap();
            check_flags(&page, &flags, &helps("muster up")["muster up"]);
        }
    }
}

#[test]
fn every_cargo_package_and_target() {
    let mut cargo = Command::new(env!("CARGO"));
    cargo.args(["metadata", "--no-deps", "--offline", "--format-version=1"]);
    let metadata = run(&mut cargo, "").json();
    let named = |list: &Value, name: &str| {
        list.as_array().unwrap().iter().find(|it| it["name"] == name).cloned()
    };
    for (page, words) in uses_of("cargo") {
        let mut package = Value::Null;
        for [before, word] in words.windows(2).map(|pair| [&pair[0], &pair[1]]) {
            if word.starts_with("muster") {
                package = named(&metadata["packages"], word).expect(&page);
            } else if before == "--bench" || before == "--test" {
                assert!(named(&package["targets"], word).is_some(), "{page}: {words:?}");
            }
        }
    }
}

#[test]
fn every_path_in_the_repository() {
    for (page, words) in commands() {
        let is_source = |word: &&String| {
            let first = word.split_once('/').map_or("", |(first, _)| first);
            !["", ".", "target", "dist"].contains(&first) && top().join(first).is_dir()
        };
        for path in
            words.iter().filter(is_source).filter(|it| !it.contains('*') && !it.contains("NAME"))
        {
            assert!(top().join(path).exists(), "{page} names {path}");
        }
    }
}
