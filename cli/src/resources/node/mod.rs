//! `get`, `describe` and `delete` for nodes.

mod describe;
mod hardware;
mod item;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{
    DeleteNodeRequest, GetNodeRequest, ListNodesRequest, ListNodesResponse, Node,
};

use super::Resource;
use crate::client::{Client, request_id};
use crate::commands::{delete, get};
use crate::output::{self, Format, Printer};
use crate::{console, exit};

const STALE: &str = "the aggregator cannot reach its database, so this may be out of date";

pub struct Nodes;

impl Resource for Nodes {
    fn spellings(&self) -> &'static [&'static str] {
        &["node", "nodes", "no"]
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        let selector = args.selector.clone().unwrap_or_default();
        let include_inventory = match &args.output.format() {
            Format::Json | Format::Yaml => !args.no_inventory,
            Format::Wide => true,
            format => format.may_read("inventory") || format.may_read("nodeInfo"),
        };
        if args.watch {
            let name = match names {
                [] => String::new(),
                [name] => fetch(client, name)?.name,
                _ => return Err(exit::usage("watch one node, or choose several with -l")),
            };
            return watch::run(client, name, selector, include_inventory, &args.output);
        }
        if !names.is_empty() {
            return output::print_named(&args.output, names, |name| fetch(client, name));
        }
        let mut printer = Printer::new(&args.output);
        let request = ListNodesRequest { selector, include_inventory, ..Default::default() };
        let rest = list(client, request, |node| printer.add(&node))?;
        printer.finish(&rest)?;
        Ok(ExitCode::SUCCESS)
    }

    fn find(&self, client: &Client, selector: &str) -> Result<Vec<String>> {
        let mut names = Vec::new();
        let request = ListNodesRequest { selector: selector.into(), ..Default::default() };
        list(client, request, |node| {
            names.push(node.name);
            Ok(())
        })?;
        Ok(names)
    }

    fn describe(&self, client: &Client, name: &str) -> Result<String> {
        describe::run(client, &fetch(client, name)?)
    }

    fn delete(&self, client: &Client, name: &str, args: &delete::Args) -> Result<()> {
        let request = DeleteNodeRequest {
            name: name.into(),
            reason: args.reason.clone(),
            validate_only: args.dry_run.is_on(),
            request_id: request_id(),
        };
        client.call(async |to| to.nodes().delete_node(request.clone()).await).map(drop)
    }
}

/// `NAME`, from that or from `node/NAME`.
pub fn bare_name(word: &str) -> &str {
    match word.split_once('/') {
        Some((kind, name)) if Nodes.spellings().contains(&kind) => name,
        _ => word,
    }
}

/// One node, with its inventory.
pub fn fetch(client: &Client, name: &str) -> Result<Node> {
    let request = GetNodeRequest { name: name.into(), ..Default::default() };
    let answer = client.call(async |to| to.nodes().get_node(request.clone()).await)?;
    if answer.stale {
        console::warn(STALE);
    }
    Ok(answer.node.unwrap_or_default())
}

/// Visits the nodes of every page. Returns the rest of the answer, with the first page's revision.
fn list(
    client: &Client,
    mut request: ListNodesRequest,
    mut visit: impl FnMut(Node) -> Result<()>,
) -> Result<ListNodesResponse> {
    let mut rest = ListNodesResponse::default();
    loop {
        let page = client.call(async |to| to.nodes().list_nodes(request.clone()).await)?;
        if request.page_token.is_empty() {
            rest.revision = page.revision;
        }
        rest.stale |= page.stale;
        rest.alarms = page.alarms;
        page.nodes.into_iter().try_for_each(&mut visit)?;
        if page.next_page_token.is_empty() || console::is_closed() {
            break;
        }
        // After a failover, the next page must not come from further back in time.
        (request.page_token, request.min_revision) = (page.next_page_token, page.revision);
    }
    if rest.stale {
        console::warn(STALE);
    }
    rest.alarms.iter().for_each(console::warn);
    Ok(rest)
}
