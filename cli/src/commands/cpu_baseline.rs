use std::process::ExitCode;

use anyhow::{Result, bail};
use muster_proto::v1::{GetCpuBaselineRequest, GetCpuBaselineResponse};

use crate::client::Client;
use crate::console;
use crate::flags::Report;
use crate::output::Description;
use crate::output::words::{cpu_level, join};
use crate::resources::node::bare_name;

/// Show the CPU that a pool can promise its virtual machines, and who holds it back
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster cpu-baseline -l pool=hypervisors
  muster cpu-baseline -l pool=hypervisors --from kube04   # where kube04's guests can go")]
pub struct Args {
    /// Only the nodes whose labels match
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: String,
    /// List the nodes that have this node's CPU vendor and every one of its flags
    #[arg(long, value_name = "NODE", value_parser = clap::builder::NonEmptyStringValueParser::new())]
    from: Option<String>,
    #[command(flatten)]
    report: Report,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let from_node = self.from.as_deref().map(bare_name).unwrap_or_default().to_owned();
        crate::selector::check_on_nodes(client, &self.selector)?;
        let request = GetCpuBaselineRequest { selector: self.selector, from_node };
        let answer =
            client.call(async |to| to.hardware().get_cpu_baseline(request.clone()).await)?;
        if answer.node_count == 0 && self.from.is_none() {
            bail!("no selected node has reported its CPU flags");
        }
        if answer.vendors.len() > 1 || answer.architectures.len() > 1 {
            console::warn(
                "guests cannot move live between CPUs of different vendors; narrow with -l",
            );
        }
        self.report.print(&answer, || out!("{}", describe(&answer, self.from.is_some())))
    }
}

fn describe(answer: &GetCpuBaselineResponse, has_source: bool) -> String {
    let mut page = Description::default();
    page.field("Nodes", answer.node_count.to_string());
    page.words("Vendor", &answer.vendors);
    page.words("Architecture", &answer.architectures);
    page.field("Level", cpu_level(answer.x86_64_level));
    page.words("Flags", &answer.flags);
    if !answer.unknown_nodes.is_empty() {
        page.words("Unknown CPUs", &answer.unknown_nodes);
    }
    if has_source {
        page.words("Compatible", &answer.compatible_nodes);
    }
    let title = if has_source { "Incompatible" } else { "Held back by" };
    if answer.shortfalls.is_empty() {
        page.field(title, "");
    }
    for shortfall in &answer.shortfalls {
        page.words(title, &shortfall.nodes);
        let level = cpu_level(shortfall.x86_64_level);
        page.field("  CPU", join(", ", [&shortfall.model_name, &shortfall.vendor, &level]));
        page.words("  Lacks", &shortfall.missing_flags);
    }
    page.into_text()
}
