//! `get drift`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::ListDriftRequest;

use super::Resource;
use super::by_node;
use crate::client::Client;
use crate::commands::get;
use crate::exit;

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
