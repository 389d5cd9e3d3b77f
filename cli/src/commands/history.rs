use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::printable;
use muster_proto::Timestamp;
use muster_proto::v1::{ListNodeChangesRequest, ListNodeChangesResponse, NodeChange};

use crate::client::Client;
use crate::flags::Report;
use crate::output::units;
use crate::output::words::difference;
use crate::resources::node;
use crate::{console, moment};

const PAGE_SIZE: u32 = 500;

/// Tell what has changed on a node, when and why, oldest first
#[derive(clap::Args)]
#[command(override_usage = "muster history [OPTIONS] NODE")]
#[command(after_help = "\
Examples:
  muster history kube04 --since 12h
  muster history kube04 --since 2026-03-01 -o json")]
pub struct Args {
    /// NAME or node/NAME; it may have been deleted
    #[arg(required = true, value_name = "NAME")]
    node: Vec<String>,
    /// Only changes since an age, such as 12h, or a time (UTC unless it has an offset)
    #[arg(long, value_name = "TIME", value_parser = moment::parse)]
    since: Option<Timestamp>,
    /// Only the last N changes; 0 shows all
    #[arg(long, value_name = "N", default_value_t = 1000)]
    limit: usize,
    #[command(flatten)]
    report: Report,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let [name] = &node::exactly(&self.node, "muster history NODE")?;
        let answer = self.fetch(client, name)?;
        let reaches_registration = answer.changes.last().is_some_and(|it| tells(it, "registered"));
        if !answer.next_page_token.is_empty() {
            let changes = units::count(self.limit, "change");
            console::note(format_args!("Showing the last {changes}; see --limit."));
        } else if let Some(horizon) = answer.horizon_time
            && self.since.is_none_or(|since| since <= horizon)
            && !reaches_registration
        {
            console::note(format_args!("Changes up to {horizon} are no longer kept."));
        }
        if answer.changes.is_empty() {
            let ever =
                ListNodeChangesRequest { name: name.into(), page_size: 1, ..Default::default() };
            let ever = client.call(async |to| to.nodes().list_node_changes(ever.clone()).await)?;
            if ever.changes.is_empty() {
                // Fails for a name that no node has.
                node::fetch(client, name)?;
            }
            console::note("No changes found.");
        }
        self.report.print(&answer, || answer.changes.iter().rev().for_each(print))
    }

    fn fetch(&self, client: &Client, name: &str) -> Result<ListNodeChangesResponse> {
        let limit = if self.limit == 0 { usize::MAX } else { self.limit };
        let mut all = ListNodeChangesResponse::default();
        loop {
            let request = ListNodeChangesRequest {
                name: name.into(),
                since_time: self.since,
                page_size: (limit - all.changes.len()).min(PAGE_SIZE as usize) as u32,
                page_token: all.next_page_token,
            };
            let page =
                client.call(async |to| to.nodes().list_node_changes(request.clone()).await)?;
            all.changes.extend(page.changes);
            (all.next_page_token, all.horizon_time) = (page.next_page_token, page.horizon_time);
            if all.next_page_token.is_empty() || all.changes.len() >= limit {
                return Ok(all);
            }
        }
    }
}

fn tells(change: &NodeChange, description: &str) -> bool {
    change.events.iter().any(|event| event.subject == "node" && event.description == description)
}

fn print(change: &NodeChange) {
    let mut lines: Vec<_> = change.events.iter().map(|event| event.description.clone()).collect();
    // These two change every label.
    if tells(change, "registered") || tells(change, "deleted") {
        lines = vec![format!(
            "{}, with {}",
            lines.join(", "),
            units::count(change.labels.len(), "label")
        )];
    } else {
        lines.extend(change.labels.iter().map(|label| format!("label {}", difference("", label))));
    }
    lines.extend(change.taints.iter().map(|taint| format!("taint {}", difference("", taint))));
    if lines.is_empty() {
        return;
    }
    let reason =
        if change.reason.is_empty() { String::new() } else { format!(": {}", change.reason) };
    let why = format!("{} by {}{reason}", change.cause, change.actor);
    outln!("{}  {}", units::moment(change.time), printable(&why));
    lines.iter().for_each(|line| outln!("    {}", printable(line)));
}
