use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{ListOutliersRequest, ListOutliersResponse};
use muster_tables::alike::{OUTLIER_HEADINGS, outlier_cells};

use crate::client::Client;
use crate::flags::Rows;
use crate::output::{Table, units};
use crate::{console, pages};

/// Find the nodes that differ from most machines of their model
#[derive(clap::Args)]
#[command(after_help = "\
Of a list, such as memory modules, HAS and USUAL each show only what the other lacks.

Example:
  muster outliers -l pool=hypervisors")]
pub struct Args {
    /// Only the nodes whose labels match
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: String,
    #[command(flatten)]
    report: Rows,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        crate::selector::check_on_nodes(client, &self.selector)?;
        let request =
            ListOutliersRequest { selector: self.selector, page_size: 5000, ..Default::default() };
        let (mut outliers, mut last) = (Vec::new(), ListOutliersResponse::default());
        pages::each(|page_token| {
            let request = ListOutliersRequest { page_token, ..request.clone() };
            last = client.call(async |to| to.hardware().list_outliers(request.clone()).await)?;
            outliers.append(&mut last.outliers);
            Ok(last.next_page_token.clone())
        })?;
        let answer = ListOutliersResponse { outliers, ..last };
        let rows = answer.outliers.iter().map(outlier_cells);
        self.report.print(&answer, OUTLIER_HEADINGS, rows, || print(&answer))
    }
}

fn print(answer: &ListOutliersResponse) {
    if answer.outliers.is_empty() {
        let nodes = units::count(answer.node_count as usize, "node");
        console::note(format_args!("No outliers found among {nodes}."));
    } else {
        let mut table = Table::default();
        table.row(["NODE", "PROPERTY", "HAS", "USUAL", "ON"]);
        for outlier in &answer.outliers {
            let share = format!("{} of {}", outlier.usual_count, outlier.peer_count);
            let names = [outlier.node.as_str(), &outlier.property];
            table.sides(&names, [&outlier.value, &outlier.usual], &share);
        }
        out!("{}", table.take_text(""));
    }
    if answer.uncompared_count > 0 {
        let nodes = units::count(answer.uncompared_count as usize, "node");
        console::note(format_args!(
            "{nodes} had fewer than two like machines to be compared with."
        ));
    }
}
