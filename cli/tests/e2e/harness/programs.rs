//! Finds the programs under test, and their peers.

use std::env;
use std::path::PathBuf;
use std::process::Command;
use std::sync::LazyLock;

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

/// One of Muster's programs, with `arguments` split as a shell would.
pub fn program(name: &str, arguments: &str) -> Command {
    let mut command = Command::new(DIRECTORY.join(name));
    command.args(shlex::split(arguments).unwrap());
    remove_variables(
        &mut command,
        &["MUSTER_SERVER", "MUSTER_TOKEN", "MUSTER_LISTEN", "MUSTER_DATA", "PG"],
    );
    command
}

/// A program such as grpcurl, or None if the check must be skipped.
pub fn peer(name: &str) -> Option<Command> {
    let found = env::split_paths(&env::var_os("PATH")?).any(|place| place.join(name).is_file());
    if !found {
        println!("skipped: {name} is not on PATH");
    }
    found.then(|| Command::new(name))
}

/// `muster ARGUMENTS` on a terminal, whose screen is its standard output, or None as for [`peer`].
pub fn on_terminal(arguments: &str) -> Option<Command> {
    let mut script = peer("script")?;
    let line = format!("'{}' {arguments}", DIRECTORY.join("muster").display());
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
