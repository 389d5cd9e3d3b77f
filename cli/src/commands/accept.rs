use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use clap::builder::NonEmptyStringValueParser;
use muster_hardware::finding_in_words;
use muster_model::text::printable;
use muster_parts::health::is_critical;
use muster_proto::v1::{AcceptHardwareRequest, EditedNode, Finding, ListFindingsRequest};

use crate::client::{Client, request_id};
use crate::flags::{Choice, Write};
use crate::resources::node;
use crate::{console, pages};

/// Take nodes as they are now, which ends their drift and their warnings
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster accept kube04 --dry-run
  muster accept kube04 --reason 'one GPU moved to kube05'
  muster accept gpu06 --device 0000:3b:00.0 --check gpu-xid

A critical finding is accepted only with --device or --check. A finding returns if it
worsens, or if the fault happens again.")]
pub struct Args {
    /// NAME or node/NAME
    #[arg(value_name = "NAME")]
    names: Vec<String>,
    /// Only what is about this device, by its name, address or serial
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    device: Option<String>,
    /// Only the findings of this check, or the losses of this kind
    #[arg(long, value_parser = NonEmptyStringValueParser::new())]
    check: Option<String>,
    #[command(flatten)]
    choice: Choice,
    #[command(flatten)]
    write: Write,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let names = self.choice.names_among(&self.names);
        self.choice.check(&names)?;
        let request = AcceptHardwareRequest {
            names,
            selector: self.choice.node_selector(client)?,
            all: self.choice.all,
            reason: self.write.reason.clone(),
            validate_only: self.write.is_dry_run(),
            request_id: request_id(),
            device: self.device.unwrap_or_default(),
            check: self.check.unwrap_or_default(),
        };
        let answer =
            client.call(async |to| to.hardware().accept_hardware(request.clone()).await)?;
        // The change is made, so a failure to tell what it left does not fail the command.
        let is_for_all = request.device.is_empty() && request.check.is_empty();
        let faults = is_for_all.then(|| faults(client).ok()).flatten().unwrap_or_default();
        for node in &answer.nodes {
            for fault in faults.get(&node.name).into_iter().flatten() {
                console::warn(format_args!(
                    "node/{} keeps the critical finding {}; to accept it, add --check {}",
                    node.name,
                    finding_in_words(fault),
                    fault.check
                ));
            }
        }
        let outcome = |node: &EditedNode| match (node.changed, faults.contains_key(&node.name)) {
            (true, _) => "accepted".into(),
            (false, true) => "unchanged".into(),
            (false, false) => "has nothing to accept".into(),
        };
        if !self.write.is_for_people() || answer.nodes.is_empty() {
            return node::report(&self.write, &answer, &answer.nodes, outcome);
        }
        for node in &answer.nodes {
            node::report(&self.write, &answer, std::slice::from_ref(node), outcome)?;
            node.accepted.iter().for_each(|what| outln!("  {}", printable(what)));
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// The critical findings of each node that has any.
fn faults(client: &Client) -> Result<BTreeMap<String, Vec<Finding>>> {
    let mut faults = BTreeMap::new();
    pages::each(|page_token| {
        let request = ListFindingsRequest { page_token, ..Default::default() };
        let page = client.call(async |to| to.health().list_findings(request.clone()).await)?;
        for mut node in page.nodes {
            node.findings.retain(is_critical);
            faults.extend((!node.findings.is_empty()).then_some((node.name, node.findings)));
        }
        Ok(page.next_page_token)
    })?;
    Ok(faults)
}
