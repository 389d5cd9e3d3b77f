use std::process::ExitCode;

use muster_model::text::printable;
use serde::Serialize;

use crate::client::Client;
use crate::console;
use crate::flags::Report;

/// Print the versions of this program and of the aggregator
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  muster version\n  muster version --client -o json")]
pub struct Args {
    /// Do not ask the aggregator
    #[arg(long)]
    client: bool,
    #[command(flatten)]
    report: Report,
}

#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
struct Versions {
    version: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    aggregator_version: Option<String>,
}

impl Args {
    pub fn run(self, client: &Client) -> anyhow::Result<ExitCode> {
        let aggregator_version = if self.client { None } else { ask(client) };
        let versions = Versions { version: env!("CARGO_PKG_VERSION"), aggregator_version };
        self.report.print(&versions, || {
            outln!("muster {}", versions.version);
            if let Some(version) = &versions.aggregator_version {
                outln!("muster-aggregator {}", printable(version));
            }
        })
    }
}

/// A failure is only a warning, since scripts ask for the version to see that `muster` is installed.
fn ask(client: &Client) -> Option<String> {
    let caller = client.caller().inspect_err(|error| console::warn(format_args!("{error:#}")));
    Some(caller.ok()?.aggregator_version).filter(|version| !version.is_empty())
}
