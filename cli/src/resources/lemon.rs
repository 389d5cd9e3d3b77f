//! `get lemons`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::ListLemonsRequest;
use serde_json::json;

use super::{Resource, node};
use crate::client::Client;
use crate::commands::get;
use crate::output::Printer;
use crate::{exit, pages};

pub struct Lemons;

impl Resource for Lemons {
    fn spellings(&self) -> &'static [&'static str] {
        &["lemon", "lemons"]
    }

    /// Names are those of nodes.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(exit::usage("lemons cannot be watched"));
        }
        names.iter().try_for_each(|name| node::fetch(client, name).map(drop))?;
        let (selector, mut printer) =
            (args.selector.clone().unwrap_or_default(), Printer::new(&args.output));
        pages::each(|page_token| {
            let request =
                ListLemonsRequest { selector: selector.clone(), page_token, page_size: 5000 };
            let page = client.call(async |to| to.health().list_lemons(request.clone()).await)?;
            let mut named =
                page.lemons.iter().filter(|it| names.is_empty() || names.contains(&it.node));
            named.try_for_each(|lemon| printer.add(lemon))?;
            Ok(page.next_page_token)
        })?;
        printer.finish(&json!({}))?;
        Ok(ExitCode::SUCCESS)
    }
}
