//! `get drift`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{HardwareLoss, ListDriftRequest};
use serde::Serialize;
use serde_json::json;

use super::Resource;
use crate::client::Client;
use crate::commands::get;
use crate::output::{Format, Item, Printer, units};
use crate::{exit, pages};

pub struct Drift;

#[derive(Clone, Serialize)]
struct Loss<'a> {
    node: &'a str,
    #[serde(flatten)]
    loss: &'a HardwareLoss,
}

impl Resource for Drift {
    fn spellings(&self) -> &'static [&'static str] {
        &["drift", "drifts", "loss", "losses"]
    }

    /// Names are those of nodes.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(exit::usage("watch the nodes, with -l muster/hardware-drift"));
        }
        let selector = args.selector.clone().unwrap_or_default();
        let mut nodes = Vec::new();
        let every_node = [String::new()];
        let code = exit::for_each(if names.is_empty() { &every_node } else { names }, |name| {
            pages::each(|page_token| {
                let (name, selector) = (name.clone(), selector.clone());
                let request = ListDriftRequest { name, selector, page_token, ..Default::default() };
                let page =
                    client.call(async |to| to.hardware().list_drift(request.clone()).await)?;
                nodes.extend(page.nodes);
                Ok(page.next_page_token)
            })
        })?;
        if nodes.is_empty() && code != ExitCode::SUCCESS {
            return Ok(code);
        }
        let mut printer = Printer::new(&args.output);
        for node in &nodes {
            let rows = if matches!(args.output.format(), Format::Name) { 1 } else { usize::MAX };
            let mut losses = node.losses.iter().take(rows);
            losses.try_for_each(|loss| printer.add(&Loss { node: &node.name, loss }))?;
        }
        printer.finish(&json!({}))?;
        Ok(code)
    }
}

impl Item for Loss<'_> {
    const PLURAL: &'static str = "losses";
    const COLUMNS: &'static [&'static str] = &["NODE", "KIND", "AGE", "LOSS"];

    fn name(&self) -> String {
        self.node.into()
    }

    fn cells(&self) -> Vec<String> {
        let HardwareLoss { kind, since_time, message, .. } = self.loss;
        vec![self.node.into(), kind.clone(), units::age(*since_time), message.clone()]
    }
}
