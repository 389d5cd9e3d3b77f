//! `get awaited` and `delete awaited`.

use std::process::ExitCode;

use anyhow::Result;
use muster_model::Name;
use muster_model::text::quoted;
use muster_proto::v1::{AwaitedNode, DeleteNodeRequest, ListAwaitedNodesRequest};
use serde_json::json;

use super::Resource;
use crate::client::{Client, Refused, request_id};
use crate::commands::{delete, get};
use crate::exit::usage;
use crate::output::{self, Item, Printer};
use crate::pages;

pub struct Awaited;

pub fn list(client: &Client, selector: &str) -> Result<Vec<AwaitedNode>> {
    let mut all = Vec::new();
    pages::each(|page_token| {
        let request =
            ListAwaitedNodesRequest { selector: selector.into(), page_token, page_size: 5000 };
        let page = client.call(async |to| to.nodes().list_awaited_nodes(request.clone()).await)?;
        all.extend(page.awaited);
        Ok(page.next_page_token)
    })?;
    Ok(all)
}

impl Resource for Awaited {
    fn spellings(&self) -> &'static [&'static str] {
        &["awaited", "awaited", "awaitednode", "awaitednodes"]
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(usage("watch the nodes, which these join when they report"));
        }
        let all = list(client, args.selector.as_deref().unwrap_or_default())?;
        if !names.is_empty() {
            return output::print_named(&args.output, names, |name| {
                let found =
                    all.iter().find(|it| it.name == name || it.serial.eq_ignore_ascii_case(name));
                Ok(found.cloned().ok_or_else(|| {
                    Refused(tonic::Status::not_found(format!(
                        "awaited machine {} not found",
                        quoted(name)
                    )))
                })?)
            });
        }
        let mut printer = Printer::new(&args.output);
        all.iter().try_for_each(|machine| printer.add(machine))?;
        printer.finish(&json!({})).map(|()| ExitCode::SUCCESS)
    }

    fn check_selector(&self, client: &Client, selector: &str) -> Result<()> {
        crate::selector::check_on(
            "awaited machine",
            list(client, "")?.into_iter().flat_map(|it| it.labels).collect(),
            selector,
        );
        Ok(())
    }

    fn find(&self, client: &Client, selector: &str, _: Option<&Name>) -> Result<Vec<String>> {
        Ok(list(client, selector)?.iter().map(Item::name).collect())
    }

    fn delete(&self, client: &Client, names: &[String], args: &delete::Args) -> Result<ExitCode> {
        args.each(self.singular(), names, |name| {
            let (reason, validate_only) = (args.write.reason.clone(), args.write.is_dry_run());
            let request = DeleteNodeRequest {
                name: name.into(),
                reason,
                validate_only,
                request_id: request_id(),
                awaited: true,
            };
            client.call(async |to| to.nodes().delete_node(request.clone()).await).map(drop)
        })
    }
}
