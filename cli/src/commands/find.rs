use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::{lookalike_hint, printable, quoted};
use muster_proto::v1::{FindPartsRequest, PartStay};
use muster_tables::find::{HEADINGS, cells, moves};

use crate::client::Client;
use crate::console;
use crate::flags::Rows;
use crate::output::Table;

/// Say where a serial, UUID, MAC or IP address is, and where it has been
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster find S4X9NE0M702113
  muster find 0c42.a1b2.c3d4
  muster find 10.1.7.12

Case and separators do not matter, and four characters of it are enough. The exit code is 1 if nothing is found.")]
pub struct Args {
    text: String,
    #[command(flatten)]
    report: Rows,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let request = FindPartsRequest { text: self.text };
        let answer = client.call(async |to| to.hardware().find_parts(request.clone()).await)?;
        self.report
            .print(&answer, HEADINGS, answer.stays.iter().map(cells), || print(&answer.stays))?;
        if answer.stale {
            console::warn("the aggregator cannot reach its database, so the past was not searched");
        }
        if answer.truncated {
            console::note("More match than are shown; give more of it.");
        }
        if answer.stays.is_empty() {
            console::note(format_args!(
                "No serial, UUID or address matches {}{}.",
                quoted(&request.text),
                lookalike_hint(&request.text)
            ));
            return Ok(ExitCode::FAILURE);
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn print(stays: &[PartStay]) {
    let mut table = Table::default();
    stays.first().iter().for_each(|_| table.row(HEADINGS));
    for stay in stays {
        table.row(cells(stay).iter().map(|cell| if cell.is_empty() { "-" } else { cell }));
    }
    out!("{}", table.take_text(""));
    moves(stays).for_each(|sentence| outln!("{}", printable(&sentence)));
}
