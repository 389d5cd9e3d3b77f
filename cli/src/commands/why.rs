use std::process::ExitCode;

use anyhow::{Context, Result};
use muster_model::text::printable;
use muster_proto::v1::{ExplainKeyRequest, ExplainKeyResponse, RuleReport, TermReport};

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
        // People paste whole labels and taints.
        let key = key.split(['=', ':']).next().unwrap_or_default();
        let request = ExplainKeyRequest { node: node.into(), key: key.into(), min_revision: 0 };
        let answer = client.call(async |to| to.rules().explain_key(request.clone()).await)?;
        self.report.print(&answer, || {
            lines(node, &answer).iter().for_each(|line| outln!("{}", printable(line)));
        })
    }
}

fn lines(node: &str, answer: &ExplainKeyResponse) -> Vec<String> {
    let mut lines = Vec::new();
    for holding in &answer.holdings {
        let equals =
            if holding.value.starts_with(':') && holding.subject == "taint" { "" } else { "=" };
        let (subject, key, value) = (&holding.subject, &answer.key, &holding.value);
        lines.push(format!(
            "{node} has the {subject} {key}{equals}{value}, from {}",
            holding.source
        ));
    }
    if lines.is_empty() {
        lines.push(format!("{node} does not have {}", answer.key));
    }
    lines.extend(answer.notes.iter().map(|note| format!("  {note}")));
    for rule in &answer.rules {
        lines.extend([String::new(), verdict(rule, answer)]);
        rule.terms.iter().for_each(|term| describe(term, &mut lines));
    }
    lines
}

fn verdict(rule: &RuleReport, answer: &ExplainKeyResponse) -> String {
    let is_source = answer.holdings.iter().any(|holding| holding.source == rule.source);
    let outcome = match answer.holdings.first() {
        _ if !rule.error.is_empty() => format!("fails: {}", rule.error),
        _ if !rule.matched => "does not match".into(),
        Some(winner) if !is_source => {
            format!("matches, but the value is that of {}", winner.source)
        }
        _ if rule.terms.is_empty() => "matches every node".into(),
        _ => "matches".into(),
    };
    format!("{} {outcome}", rule.source)
}

fn describe(term: &TermReport, lines: &mut Vec<String>) {
    let outcome = if term.matched { "matches" } else { "does not match" };
    lines.push(format!("  {} ({}) {outcome}", term.feature, term.field));
    lines.extend(term.elements.iter().map(|element| format!("    {element}")));
    for miss in &term.misses {
        let device =
            if miss.device.is_empty() { String::new() } else { format!("{}: ", miss.device) };
        lines.push(format!("    {device}wanted {}, actual: {}", miss.wanted, miss.actual));
    }
}
