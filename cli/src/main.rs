//! `muster`: operator commands, and `muster up`.
//!
//! Commands are plain blocking functions. Only [`client`] and `muster up` run futures.

#[macro_use]
mod console;

mod client;
mod commands;
mod exit;
mod flags;
mod habits;
mod input;
mod manifests;
mod output;
mod pages;
mod resources;
mod selector;
mod workloads;

use std::process::ExitCode;

use clap::Parser;
use muster_client::connection;

/// Hardware inventory, labels and placement for fleets of unlike machines
#[derive(Parser)]
#[command(
    name = "muster",
    version,
    after_help = "\
Examples:
  muster up                     # run everything on this machine
  muster get nodes -o wide
  muster describe node kube04

Exit codes: 0 done; 1 failed or bad input; 2 wrong usage; 3 some replica fits nowhere, or some node
falls short of its spec."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    connection: connection::Options,
    /// Lets `-n` come anywhere, as in kubectl. Commands that use it declare it again.
    #[arg(short, long, global = true, hide = true)]
    namespace: Option<muster_model::Name>,
}

fn main() -> ExitCode {
    muster_settings::warn_of_unknown_variables();
    let Cli { command, connection, .. } =
        muster_settings::parse().unwrap_or_else(|e| habits::advise(e).exit());
    let outcome = client::Client::new(connection).and_then(|client| command.run(&client));
    outcome.and_then(|code| console::finish().map(|()| code)).unwrap_or_else(|e| exit::report(&e))
}

#[cfg(test)]
mod tests {
    use clap::{Command, CommandFactory};

    use super::Cli;

    fn check_examples(command: &Command, path: &str) {
        let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
        assert!(help.contains(&format!("{path} ")) || help.ends_with(path), "{path} has none");
        let examples = help.lines().filter_map(|line| line.strip_prefix("  "));
        for example in examples.flat_map(|line| line.split(['|', ';'])) {
            let words = shlex::split(example.split(" > ").next().unwrap()).unwrap();
            if words[0] == "muster" {
                Cli::command().try_get_matches_from(words).unwrap();
            }
        }
        for inner in command.get_subcommands().filter(|inner| !inner.is_hide_set()) {
            check_examples(inner, &format!("{path} {}", inner.get_name()));
        }
    }

    #[test]
    fn every_command_is_well_formed_and_has_examples_that_parse() {
        Cli::command().debug_assert();
        check_examples(&Cli::command(), "muster");
    }
}
