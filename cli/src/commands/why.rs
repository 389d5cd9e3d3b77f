use std::process::ExitCode;

use anyhow::{Context, Result};
use muster_model::text::printable;
use muster_proto::v1::{ExplainKeyRequest, ExplainKeyResponse, Node};
use muster_tables::why;

use crate::client::Client;
use crate::flags::Report;
use crate::resources::node;

/// Say why a node has a label, taint or resource, or why it lacks it
#[derive(clap::Args)]
#[command(override_usage = "muster why [OPTIONS] NODE KEY")]
#[command(after_help = "\
Examples:
  muster why kube04 network-2.5G
  muster why gpu01 nvidia.com/gpu -o json")]
pub struct Args {
    /// A node, then a key. As in rules, feature.node.kubernetes.io/ may be left out
    #[arg(required = true, value_name = "NODE KEY")]
    words: Vec<String>,
    #[command(flatten)]
    report: Report,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let (key, node) = self.words.split_last().context("give a node and a key")?;
        let [node] = &node::exactly(node, "muster why NODE KEY")?;
        let request =
            ExplainKeyRequest { node: node.into(), key: why::key_in(key).into(), min_revision: 0 };
        let answer = client.call(async |to| to.rules().explain_key(request.clone()).await)?;
        let lines = lines(&node::fetch(client, node)?, &answer);
        self.report.print(&answer, || lines.iter().for_each(|line| outln!("{}", printable(line))))
    }
}

fn lines(node: &Node, answer: &ExplainKeyResponse) -> Vec<String> {
    let mut lines = why::holdings(node, answer);
    lines.extend(answer.notes.iter().map(|note| format!("  {note}")));
    for rule in &answer.rules {
        lines.extend([String::new(), format!("{} {}", rule.source, why::verdict(rule, answer))]);
        for term in &rule.terms {
            lines.push(format!("  {}", why::term(term)));
            lines.extend(why::evidence(term).map(|line| format!("    {line}")));
        }
    }
    lines
}
