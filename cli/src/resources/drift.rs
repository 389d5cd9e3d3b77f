//! `get drift`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{HardwareLoss, ListDriftRequest};

use super::Resource;
use super::by_node::{self, OfNode};
use crate::client::Client;
use crate::commands::get;
use crate::exit;
use crate::output::{Item, units};

pub struct Drift;

impl Resource for Drift {
    fn spellings(&self) -> &'static [&'static str] {
        &["drift", "drifts", "loss", "losses"]
    }

    /// Names are those of nodes.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(exit::usage("watch the nodes, with -l muster/hardware-drift"));
        }
        by_node::print(names, args, |name, selector, page_token| {
            let request = ListDriftRequest { name, selector, page_token, ..Default::default() };
            let page = client.call(async |to| to.hardware().list_drift(request.clone()).await)?;
            Ok((
                page.nodes.into_iter().map(|node| (node.name, node.losses)).collect(),
                page.next_page_token,
            ))
        })
    }
}

impl Item for OfNode<HardwareLoss> {
    const PLURAL: &'static str = "losses";
    const COLUMNS: &'static [&'static str] = &["NODE", "KIND", "AGE", "LOSS"];

    fn name(&self) -> String {
        self.node.clone()
    }

    fn cells(&self) -> Vec<String> {
        let HardwareLoss { kind, since_time, message, .. } = &self.item;
        vec![self.node.clone(), kind.clone(), units::age(*since_time), message.clone()]
    }
}
