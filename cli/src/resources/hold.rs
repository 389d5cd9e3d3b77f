//! `get holds`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::FieldMask;
use muster_proto::v1::{ListNodesRequest, Node};

use super::by_node;
use super::{Resource, node};
use crate::client::Client;
use crate::commands::get;
use crate::exit;

pub struct Holds;

impl Resource for Holds {
    fn spellings(&self) -> &'static [&'static str] {
        &["hold", "holds", "cordon", "cordons"]
    }

    /// Names are those of nodes.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(exit::usage("watch the nodes, with -o wide"));
        }
        by_node::print(names, args, |name, selector, page_token| {
            let holds = |node: Node| (node.name, node.holds);
            if !name.is_empty() {
                return Ok((vec![holds(node::fetch(client, &name)?)], String::new()));
            }
            let request = ListNodesRequest {
                selector,
                page_token,
                read_mask: FieldMask::of("holds,unschedulable"),
                ..Default::default()
            };
            let page = client.call(async |to| to.nodes().list_nodes(request.clone()).await)?;
            Ok((
                page.nodes.into_iter().filter(|it| it.unschedulable).map(holds).collect(),
                page.next_page_token,
            ))
        })
    }
}
