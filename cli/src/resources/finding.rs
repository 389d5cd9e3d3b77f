//! `get findings`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::ListFindingsRequest;

use super::Resource;
use super::by_node;
use crate::client::Client;
use crate::commands::get;
use crate::exit;

pub struct Findings;

impl Resource for Findings {
    fn spellings(&self) -> &'static [&'static str] {
        &["finding", "findings"]
    }

    /// Names are those of nodes.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(exit::usage("watch the nodes, with -l muster/hardware-fault"));
        }
        by_node::print(names, args, |name, selector, page_token| {
            let request = ListFindingsRequest { name, selector, page_token, ..Default::default() };
            let page = client.call(async |to| to.health().list_findings(request.clone()).await)?;
            Ok((
                page.nodes.into_iter().map(|node| (node.name, node.findings)).collect(),
                page.next_page_token,
            ))
        })
    }
}
