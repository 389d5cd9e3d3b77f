use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::printable;
use muster_proto::v1::{PreviewDrainRequest, PreviewDrainResponse};

use crate::client::Client;
use crate::exit::usage;
use crate::flags::Report;
use crate::output::{Table, units};
use crate::resources::node;
use crate::workloads::Outcome;

/// Say what is bound to some nodes, and where it would fit without them; nothing is changed
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster drain kube04 --dry-run
  muster drain -l rack=r3 --dry-run

Exits with 3 if some replica would fit nowhere.")]
pub struct Args {
    #[arg(value_name = "NODE", conflicts_with = "selector")]
    names: Vec<String>,
    /// The nodes whose labels match
    #[arg(short = 'l', long)]
    selector: Option<String>,
    /// Required, since Muster moves nothing
    #[arg(long, value_name = "MODE", num_args = 0..=1, require_equals = true, default_missing_value = "server")]
    #[arg(value_parser = ["server", "client"], hide_possible_values = true)]
    dry_run: Option<String>,
    #[command(flatten)]
    report: Report,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        if self.dry_run.is_none() {
            return Err(usage(
                "Muster runs nothing; --dry-run shows what a drain would move, and `muster cordon NAME` keeps new work off",
            ));
        }
        let request = PreviewDrainRequest {
            names: node::names(&self.names, 1),
            selector: self.selector.unwrap_or_default(),
        };
        crate::selector::check_on_nodes(client, &request.selector)?;
        if request.names.is_empty() && request.selector.trim().is_empty() {
            return Err(usage("say which nodes, by name or with -l"));
        }
        let answer = client.call(async |to| to.placement().preview_drain(request.clone()).await)?;
        self.report.print(&answer, || show(&answer))?;
        Ok(if answer.stranded_count > 0 { Outcome::FitsNowhere } else { Outcome::Done }.into())
    }
}

fn show(answer: &PreviewDrainResponse) {
    let (nodes, moves) = (
        units::count(answer.node_count as usize, "node"),
        units::count(answer.move_count as usize, "replica"),
    );
    outln!(
        "Without {nodes}, {moves} would have to move, and {} would fit nowhere.",
        answer.stranded_count
    );
    let (mut table, mut reasons) = (Table::default(), Vec::new());
    for (number, step) in answer.moves.iter().enumerate() {
        if number == 0 {
            table.row(["NAMESPACE", "NAME", "FROM", "TO"]);
        }
        let binding = step.binding.clone().unwrap_or_default();
        table.row([
            &*binding.namespace,
            &binding.name,
            &binding.node,
            if step.node.is_empty() { "<nowhere>" } else { &step.node },
        ]);
        reasons.extend(step.node.is_empty().then(|| {
            format!("{}/{}: {}", binding.kind.to_lowercase(), binding.workload, step.message)
        }));
    }
    out!("{}", table.take_text(""));
    reasons.dedup();
    reasons.iter().for_each(|reason| outln!("{}", printable(reason)));
    if let more @ 1.. = (answer.move_count as usize).saturating_sub(answer.moves.len()) {
        outln!("and {more} more");
    }
}
