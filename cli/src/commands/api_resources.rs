use std::process::ExitCode;

use crate::output::Table;
use crate::resources;

/// List the types that get, describe and delete take
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster api-resources")]
pub struct Args {}

impl Args {
    pub fn run(self) -> anyhow::Result<ExitCode> {
        let mut table = Table::default();
        table.row(["NAME", "ALSO"]);
        for resource in resources::all() {
            let others = [&[resource.singular()], &resource.spellings()[2..]].concat();
            table.row([resource.plural(), &others.join(",")]);
        }
        out!("{}", table.take_text(""));
        Ok(ExitCode::SUCCESS)
    }
}
