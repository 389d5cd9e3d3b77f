use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{CompareNodesRequest, CompareNodesResponse};
use muster_tables::alike::difference_cells;

use crate::client::Client;
use crate::console;
use crate::flags::Rows;
use crate::output::Table;
use crate::resources::node;

/// Show how two nodes' hardware, firmware and kernels differ
#[derive(clap::Args)]
#[command(override_usage = "muster compare [OPTIONS] NODE NODE")]
#[command(after_help = "\
Of a list, such as CPU flags, each column has only what the other node lacks.

Example:
  muster compare kube04 kube05")]
pub struct Args {
    /// Two nodes, each as NAME or node/NAME
    #[arg(required = true, value_name = "NAME")]
    nodes: Vec<String>,
    #[command(flatten)]
    report: Rows,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let [first, second] = node::exactly(&self.nodes, "muster compare NODE NODE")?;
        let request = CompareNodesRequest { first, second };
        let answer = client.call(async |to| to.hardware().compare_nodes(request.clone()).await)?;
        let rows = answer.differences.iter().map(difference_cells);
        self.report.print(&answer, ["PROPERTY", &request.first, &request.second], rows, || {
            print(&request, &answer)
        })
    }
}

fn print(request: &CompareNodesRequest, answer: &CompareNodesResponse) {
    if answer.differences.is_empty() {
        console::note("No differences found.");
    } else {
        let mut table = Table::default();
        table.row(["PROPERTY", &request.first, &request.second]);
        for difference in &answer.differences {
            table.sides(&[&difference.property], [&difference.first, &difference.second], "");
        }
        out!("{}", table.take_text(""));
    }
    if !answer.unknown_properties.is_empty() {
        let properties = answer.unknown_properties.join(", ");
        console::note(format_args!("Known of only one, and not compared: {properties}."));
    }
}
