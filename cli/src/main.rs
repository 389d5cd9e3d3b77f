//! `muster`: operator commands, and `muster up`.
//!
//! Commands are plain blocking functions. Only [`client`] and `muster up` run futures.

#[macro_use]
mod console;

mod client;
mod commands;
mod exit;
mod flags;
mod input;
mod manifests;
mod moment;
mod output;
mod resources;
mod workloads;

use std::process::ExitCode;

use clap::Parser;
use muster_client::{connection, login};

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

Exit codes: 0 done; 1 failed or bad input; 2 wrong usage; 3 some replica fits nowhere."
)]
struct Cli {
    #[command(subcommand)]
    command: commands::Command,
    #[command(flatten)]
    connection: connection::Options,
}

fn main() -> ExitCode {
    muster_settings::warn_of_unknown_variables();
    let Cli { command, connection } =
        Cli::try_parse().unwrap_or_else(|e| muster_settings::name_the_variable(e).exit());
    let outcome = client::Client::new(connection).and_then(|client| command.run(&client));
    outcome.and_then(|code| console::finish().map(|()| code)).unwrap_or_else(|e| exit::report(&e))
}

#[cfg(test)]
mod tests {
    use clap::CommandFactory;

    #[test]
    fn every_command_is_well_formed_and_has_an_example() {
        let cli = super::Cli::command();
        for command in cli.get_subcommands().filter(|command| !command.is_hide_set()) {
            let help = command.get_after_help().map(ToString::to_string).unwrap_or_default();
            assert!(help.contains(&format!("muster {}", command.get_name())), "{command}");
        }
        cli.debug_assert();
    }
}
