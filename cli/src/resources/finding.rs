//! `get findings`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{Finding, ListFindingsRequest};

use super::Resource;
use super::by_node::{self, OfNode};
use crate::client::Client;
use crate::commands::get;
use crate::exit;
use crate::output::{Item, units};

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

impl Item for OfNode<Finding> {
    const PLURAL: &str = "findings";
    const COLUMNS: &[&str] = &["NODE", "SEVERITY", "CHECK", "DEVICE", "AGE", "MESSAGE"];
    const WIDE_COLUMNS: &[&str] = &["SERIAL", "SLOT"];

    fn name(&self) -> String {
        self.node.clone()
    }

    fn cells(&self) -> Vec<String> {
        let Finding { severity, check, device, since_time, message, .. } = self.item.clone();
        vec![self.node.clone(), severity, check, device, units::age(since_time), message]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![self.item.serial.clone(), self.item.slot.clone()]
    }
}
