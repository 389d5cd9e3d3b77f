//! `get holds`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::FieldMask;
use muster_proto::v1::{Hold, ListNodesRequest, Node};

use super::by_node::{self, OfNode};
use super::{Resource, node};
use crate::client::Client;
use crate::commands::get;
use crate::exit;
use crate::output::{Item, units};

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

/// Its name, who placed it, its age, its end and its reason.
pub fn cells(hold: &Hold) -> [String; 5] {
    let Hold { name, actor, reason, since_time, end_time } = hold.clone();
    [
        name,
        actor,
        units::age(since_time),
        end_time.map(|it| it.to_string()).unwrap_or_default(),
        reason,
    ]
}

impl Item for OfNode<Hold> {
    const PLURAL: &str = "holds";
    const COLUMNS: &[&str] = &["NODE", "HOLD", "BY", "AGE", "UNTIL", "REASON"];

    fn name(&self) -> String {
        self.node.clone()
    }

    fn cells(&self) -> Vec<String> {
        [self.node.clone()].into_iter().chain(cells(&self.item)).collect()
    }
}
