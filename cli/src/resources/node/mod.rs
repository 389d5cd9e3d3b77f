//! `get`, `describe` and `delete` for nodes.

mod describe;
mod hardware;
mod item;
mod names;

use std::process::ExitCode;

use anyhow::Result;
use muster_model::Name;
use muster_proto::v1::{
    DeleteNodeRequest, EditedNode, GetNodeRequest, ListNodesRequest, ListNodesResponse, Node,
    WatchNodesRequest,
};
use muster_proto::{FieldMask, Timestamp};
pub use names::{bare_name, exactly, names};

use super::{Resource, watch};
use crate::client::{Client, refusal, request_id};
use crate::commands::{delete, get};
use crate::flags::Write;
use crate::output::{self, Format, Printer};
use crate::{console, exit, pages};

pub struct Nodes;

impl Resource for Nodes {
    fn spellings(&self) -> &'static [&'static str] {
        &["node", "nodes", "no"]
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        let selector = args.selector.clone().unwrap_or_default();
        let include_inventory = match args.output.format() {
            Format::Json | Format::Yaml if !args.no_inventory => true,
            Format::Wide | Format::Csv => true,
            _ => args.output.may_read("inventory") || args.output.may_read("nodeInfo"),
        };
        if args.watch {
            let name = match names {
                [] => String::new(),
                [name] => fetch(client, name)?.name,
                _ => return Err(exit::usage("watch one node, or choose several with -l")),
            };
            let request =
                WatchNodesRequest { name, selector, include_inventory, ..Default::default() };
            return watch::run::<Node>(client, args, async |to, after_revision| {
                to.nodes()
                    .watch_nodes(WatchNodesRequest { after_revision, ..request.clone() })
                    .await
            });
        }
        if !names.is_empty() {
            return output::print_named(&args.output, names, |name| {
                fetch_at(client, name, args.at)
            });
        }
        let mut printer = Printer::new(&args.output);
        let request = ListNodesRequest {
            selector,
            include_inventory,
            at_time: args.at,
            having: args.having.clone(),
            ..Default::default()
        };
        let rest = list(client, request, |node| printer.add(&node))?;
        printer.finish(&rest)?;
        Ok(ExitCode::SUCCESS)
    }

    fn find(&self, client: &Client, selector: &str, _: Option<&Name>) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let request = ListNodesRequest {
            selector: selector.into(),
            read_mask: FieldMask::of("name"),
            ..Default::default()
        };
        list(client, request, |node| {
            names.push(node.name);
            Ok(())
        })?;
        Ok(names)
    }

    fn has_past(&self) -> bool {
        true
    }

    fn describe(&self, client: &Client, name: &str, _: Option<&Name>) -> Result<String> {
        describe::run(client, &fetch(client, name)?)
    }

    fn delete(&self, client: &Client, names: &[String], args: &delete::Args) -> Result<ExitCode> {
        args.each(self.singular(), names, |name| {
            if !args.was_confirmed() && is_fenced_and_alive(client, name)? {
                args.weigh(&format!(
                    "node/{name} is cordoned, tainted by hand or has drift, and still reports; if it \
                     registers again, it will take work as a new node"
                ))?;
            }
            let request = DeleteNodeRequest {
                name: name.into(),
                reason: args.write.reason.clone(),
                validate_only: args.write.is_dry_run(),
                request_id: request_id(),
                awaited: false,
            };
            client.call(async |to| to.nodes().delete_node(request.clone()).await).map(drop)
        })
    }
}

/// Rules' taints and findings come back with a node. These do not.
fn is_fenced_and_alive(client: &Client, name: &str) -> Result<bool> {
    let node = match fetch(client, name) {
        // The deletion tells of that itself.
        Err(error) if refusal(&error).is_some() => return Ok(false),
        node => node?,
    };
    let is_fenced = node.unschedulable
        || node.taints.iter().any(|taint| taint.source == "operator")
        || node.conditions.iter().any(|it| it.r#type == "HardwareDrift");
    Ok(is_fenced && node.ready && !node.unmonitored)
}

/// Reports what became of each node of an edit.
pub fn report(
    write: &Write,
    answer: &impl serde::Serialize,
    nodes: &[EditedNode],
    outcome: impl Fn(&EditedNode) -> String,
) -> Result<ExitCode> {
    if nodes.is_empty() {
        console::note("No nodes found.");
    }
    write.report(answer, nodes.iter().map(|node| ("node", node.name.as_str(), outcome(node))))?;
    Ok(ExitCode::SUCCESS)
}

/// One node, with its inventory.
pub fn fetch(client: &Client, name: &str) -> Result<Node> {
    fetch_at(client, name, None)
}

pub fn fetch_at(client: &Client, name: &str, at_time: Option<Timestamp>) -> Result<Node> {
    let request = GetNodeRequest { name: name.into(), at_time, ..Default::default() };
    let answer = client.call(async |to| to.nodes().get_node(request.clone()).await)?;
    console::warn_if_stale(answer.stale);
    Ok(answer.node.unwrap_or_default())
}

/// Visits the nodes that match `selector`, with only these `fields`. Returns whether that may be out of date.
pub fn each(
    client: &Client,
    selector: &str,
    fields: &str,
    mut visit: impl FnMut(Node),
) -> Result<bool> {
    crate::selector::check_on_nodes(client, selector)?;
    let request = ListNodesRequest {
        selector: selector.into(),
        read_mask: FieldMask::of(fields),
        ..Default::default()
    };
    let rest = list(client, request, |node| {
        visit(node);
        Ok(())
    })?;
    Ok(rest.stale)
}

/// Visits the nodes of every page. Returns the rest of the answer, with the first page's revision.
pub fn list(
    client: &Client,
    request: ListNodesRequest,
    mut visit: impl FnMut(Node) -> Result<()>,
) -> Result<ListNodesResponse> {
    let mut alarms = Vec::new();
    let (revision, stale) = pages::each_in_order(|page_token, min_revision| {
        let request = ListNodesRequest { page_token, min_revision, ..request.clone() };
        let page = client.call(async |to| to.nodes().list_nodes(request.clone()).await)?;
        alarms = page.alarms;
        // Those of the present have been given before the list.
        page.hints.iter().filter(|_| request.at_time.is_some()).for_each(console::warn);
        page.nodes.into_iter().try_for_each(&mut visit)?;
        Ok((page.next_page_token, page.revision, page.stale))
    })?;
    alarms.iter().for_each(console::warn);
    Ok(ListNodesResponse { revision, stale, alarms, ..Default::default() })
}
