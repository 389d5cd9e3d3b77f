//! The tables that are written from the code. Each stands in its page between `<!--generated:NAME-->`
//! and `<!--/generated-->`, and `make docs` writes them anew.

use std::collections::BTreeSet;
use std::fs;

use crate::harness::manual::{Page, top};
use crate::harness::{Fleet, is_built, program, run};

#[allow(dead_code)]
#[path = "../../../../aggregator/rules/src/facts/catalog.rs"]
mod catalog;

const START: &str = "\n<!--generated:";
const END: &str = "<!--/generated-->";
/// The heading under which the aggregator's help lists the settings that are stored.
const STORED: &str = "The fleet's settings";

#[test]
fn the_tables_are_fresh() {
    for Versions { path, old, fresh } in pages() {
        let difference = similar::TextDiff::from_lines(&old, &fresh).unified_diff().to_string();
        assert!(old == fresh, "{path} is stale; run `make docs`:\n{difference}");
    }
}

#[test]
#[ignore = "changes the manual; `make docs` runs it"]
fn rewrite_the_tables() {
    for Versions { path, fresh, .. } in pages().filter(|page| page.old != page.fresh) {
        fs::write(top().join(path), fresh).unwrap();
    }
}

struct Versions {
    path: String,
    old: String,
    fresh: String,
}

fn pages() -> impl Iterator<Item = Versions> {
    Page::all().into_iter().map(|Page { path, .. }| {
        let old = fs::read_to_string(top().join(&path)).unwrap();
        let mut pieces = old.split(START).map(String::from).collect::<Vec<_>>();
        for piece in &mut pieces[1..] {
            let (name, rest) = piece.split_once("-->").expect(&path);
            let (_, after) = rest.split_once(END).expect(&path);
            if let Some(table) = generate(name) {
                *piece = format!("{name}-->\n\n{table}\n{END}{after}");
            }
        }
        Versions { path, old, fresh: pieces.join(START) }
    })
}

/// None if the program that it describes is not built.
fn generate(name: &str) -> Option<String> {
    let is_own = |heading: &str| !heading.starts_with(STORED);
    Some(match name {
        "aggregator" => settings(&["muster-aggregator"], is_own),
        "fleet" => settings(&["muster-aggregator"], |heading| heading.starts_with(STORED)),
        "agent" => {
            settings(&["muster-agent run", "muster-agent checks", "muster-agent lldp"], is_own)
        }
        "command" => settings(&["muster"], is_own),
        "bridge" if !is_built("muster-kube") => return None,
        "bridge" => settings(&["muster-kube sync"], |heading| heading != "Connection:"),
        "views" => commented("View", VIEWS),
        "functions" => commented("Function", FUNCTIONS),
        "features" => features(),
        _ => panic!("nothing generates {name:?}"),
    })
}

/// Leaves out a column that is empty throughout.
fn table<const N: usize>(headings: [&str; N], rows: Vec<[String; N]>) -> String {
    assert!(!rows.is_empty(), "no row has {headings:?}");
    let used: Vec<_> = (0..N).filter(|&at| rows.iter().any(|row| !row[at].is_empty())).collect();
    let line = |cells: &[String; N]| {
        let cells: Vec<_> = used.iter().map(|&at| cells[at].replace('|', "\\|")).collect();
        format!("|{}|\n", cells.join("|"))
    };
    let head = [headings, ["---"; N]].map(|cells| cells.map(String::from));
    head.iter().chain(&rows).map(line).collect()
}

/// The flags that have a variable, from those headings of the commands' help that are wanted.
fn settings(commands: &[&str], is_wanted: impl Fn(&str) -> bool) -> String {
    let (mut rows, mut seen) = (Vec::new(), BTreeSet::new());
    for command in commands {
        let (name, verb) = command.split_once(' ').unwrap_or((command, ""));
        let help = run(&mut program(name, &format!("{verb} -h")), "").ok();
        // A long flag has its text on the next line.
        let help = help.replace("\n          ", "  ");
        for section in help.split("\n\n").filter(|it| it.lines().next().is_some_and(&is_wanted)) {
            let all = section.lines().filter_map(setting);
            rows.extend(all.filter(|[variable, ..]| seen.insert(variable.clone())));
        }
    }
    table(["Variable", "Flag", "Default", "Meaning"], rows)
}

/// Reads a line such as `--listen <ADDR>  Where to serve [env: MUSTER_LISTEN=] [default: :7447]`.
fn setting(line: &str) -> Option<[String; 4]> {
    let note = |name: &str| line.split_once(&format!("[{name}: "))?.1.split(']').next();
    let variable = note("env")?.split('=').next()?;
    let (usage, text) = line.trim().split_once("  ")?;
    let flag = usage.split([' ', '[']).find(|word| word.starts_with("--"))?;
    let meaning = text.split("[env: ").next()?.split("[default: ").next()?.trim();
    let default = note("default").unwrap_or_default();
    Some([format!("`{variable}`"), format!("`{flag}`"), default.into(), meaning.into()])
}

const VIEWS: &str = "
    SELECT relname, obj_description(oid, 'pg_class') FROM pg_class
    WHERE relnamespace = 'muster'::regnamespace ORDER BY relname";
const FUNCTIONS: &str = "
    SELECT proname || '(' || array_to_string(proargnames[:pronargs], ', ') || ')',
        obj_description(oid, 'pg_proc')
    FROM pg_proc WHERE pronamespace = 'muster'::regnamespace ORDER BY proname";

/// What a query lists, each with its comment in the database.
fn commented(heading: &str, query: &str) -> String {
    let row = |line: &str| {
        let (name, comment) = line.split_once('|').unwrap();
        assert!(!comment.is_empty(), "{name} needs a COMMENT");
        [format!("`{name}`"), comment.replace("One row for each", "Each")]
    };
    table([heading, "Rows"], Fleet::start().sql(query).lines().map(row).collect())
}

fn features() -> String {
    let row = |(feature, names): &(&str, &str)| {
        let names: Vec<_> = names.split_whitespace().map(|name| format!("`{name}`")).collect();
        [format!("`{feature}`"), if names.is_empty() { "Any".into() } else { names.join(", ") }]
    };
    table(["Feature", "Names"], catalog::FEATURES.iter().map(row).collect())
}
