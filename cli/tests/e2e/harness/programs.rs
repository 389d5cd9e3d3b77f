//! Finds the programs under test, and their peers.

use std::collections::BTreeMap;
use std::env;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::LazyLock;

use super::{peer, run};

/// Cargo builds only a package's own binary for its tests, so the others are built here.
static DIRECTORY: LazyLock<PathBuf> = LazyLock::new(|| {
    if let Some(directory) = env::var_os("MUSTER_TEST_BIN") {
        return directory.into();
    }
    let test = env::current_exe().unwrap();
    let directory = test.ancestors().nth(2).unwrap();
    let profile = directory.file_name().unwrap();
    let mut cargo = Command::new(env!("CARGO"));
    // Selecting `muster` too keeps its dependencies' features, so they are not compiled again.
    cargo.args(["build", "--quiet", "-pmuster", "-pmuster-agent", "-pmuster-aggregator"]);
    // The bridge's tests share this harness.
    cargo.args(option_env!("CARGO_BIN_EXE_muster").is_none().then_some("--bin=muster"));
    cargo.args(["--bin=muster-agent", "--bin=muster-aggregator", "--profile"]);
    cargo.arg(if profile == "debug" { "dev".as_ref() } else { profile });
    cargo.arg("--target-dir").arg(directory.parent().unwrap());
    // Build scripts that watch these would run again.
    remove_variables(&mut cargo, &["CARGO_PKG_", "CARGO_MANIFEST_"]);
    assert!(cargo.status().unwrap().success(), "cannot build the agent and the aggregator");
    directory.into()
});

pub fn directory() -> &'static Path {
    &DIRECTORY
}

/// One of Muster's programs, with `arguments` split as a shell would.
pub fn program(name: &str, arguments: &str) -> Command {
    let mut command = without_settings(Command::new(DIRECTORY.join(name)));
    command.args(shlex::split(arguments).unwrap());
    command
}

/// Keeps a command from the fleet of whoever runs the tests.
pub fn without_settings(mut command: Command) -> Command {
    let settings = ["MUSTER_SERVER", "MUSTER_TOKEN", "MUSTER_LISTEN", "MUSTER_DATA", "PG"];
    remove_variables(&mut command, &settings);
    command
}

/// For the programs that only a build of the whole workspace makes. Without one, a check is skipped.
pub fn is_built(name: &str) -> bool {
    let found = DIRECTORY.join(name).is_file();
    if !found {
        muster_testing::skip(&format!("{name} is not built"));
    }
    found
}

/// The help of a command, such as `muster`, and of each under it, such as `muster token create`.
pub fn helps(command: &str) -> BTreeMap<String, String> {
    let (name, verbs) = command.split_once(' ').unwrap_or((command, ""));
    let help = run(&mut program(name, &format!("{verbs} --help")), "").ok();
    let listed = help.lines().skip_while(|line| *line != "Commands:").skip(1);
    let listed = listed.map_while(|line| line.split_whitespace().next()).filter(|it| *it != "help");
    let mut all: BTreeMap<_, _> = listed.flat_map(|it| helps(&format!("{command} {it}"))).collect();
    all.insert(command.into(), help);
    all
}

/// `muster ARGUMENTS` on a terminal, whose screen is its standard output, or None as for [`peer`].
pub fn on_terminal(arguments: &str) -> Option<Command> {
    program_on_terminal("muster", arguments)
}

pub fn program_on_terminal(name: &str, arguments: &str) -> Option<Command> {
    let mut script = peer("script")?;
    let line = format!("'{}' {arguments}", DIRECTORY.join(name).display());
    remove_variables(&mut script, &["MUSTER_SERVER", "MUSTER_TOKEN", "CLICOLOR", "NO_COLOR"]);
    script.args(["-qc", &line, "/dev/null"]).env("TERM", "xterm");
    Some(script)
}

fn remove_variables(command: &mut Command, prefixes: &[&str]) {
    for (name, _) in env::vars_os() {
        if prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)) {
            command.env_remove(name);
        }
    }
}
