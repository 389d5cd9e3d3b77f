//! What the program says about itself, with no server.

use std::process::ExitCode;

use anyhow::Result;
use serde_json::json;

use crate::flags::Report;
use crate::output::Table;
use crate::resources;

/// Print this program's version
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster version -o json")]
pub struct VersionArgs {
    /// For scripts written for kubectl.
    #[arg(long, hide = true)]
    client: bool,
    #[command(flatten)]
    report: Report,
}

/// List the types that get, describe and delete take
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster api-resources")]
pub struct ResourcesArgs {}

impl VersionArgs {
    pub fn run(self) -> Result<ExitCode> {
        let version = env!("CARGO_PKG_VERSION");
        self.report.print(&json!({"version": version}), || outln!("muster {version}"))
    }
}

impl ResourcesArgs {
    pub fn run(self) -> Result<ExitCode> {
        let mut table = Table::default();
        table.row(["NAME", "ALSO"]);
        for resource in resources::ALL {
            let others = [&[resource.singular()], &resource.spellings()[2..]].concat();
            table.row([resource.plural(), &others.join(",")]);
        }
        out!("{}", table.take_text(""));
        Ok(ExitCode::SUCCESS)
    }
}
