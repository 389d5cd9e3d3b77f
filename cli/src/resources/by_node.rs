//! Prints lists that come grouped by node.

use std::process::ExitCode;

use anyhow::Result;
use muster_tables::OfNode;
use serde_json::json;

use crate::commands::get;
use crate::output::{Format, Item, Printer};
use crate::{exit, pages};

/// Each node's name with its items, and the next page's token.
pub type Page<T> = (Vec<(String, Vec<T>)>, String);

/// `fetch` takes a node's name or none, a selector, and a page's token.
pub fn print<T>(
    names: &[String],
    args: &get::Args,
    fetch: impl Fn(String, String, String) -> Result<Page<T>>,
) -> Result<ExitCode>
where
    OfNode<T>: Item,
{
    let (selector, mut nodes) = (args.selector.clone().unwrap_or_default(), Vec::new());
    let every_node = [String::new()];
    let code = exit::for_each(if names.is_empty() { &every_node } else { names }, |name| {
        pages::each(|token| {
            let (page, next) = fetch(name.clone(), selector.clone(), token)?;
            nodes.extend(page);
            Ok(next)
        })
    })?;
    if nodes.is_empty() && code != ExitCode::SUCCESS {
        return Ok(code);
    }
    let mut printer = Printer::new(&args.output);
    let rows = if matches!(args.output.format(), Format::Name) { 1 } else { usize::MAX };
    for (node, items) in nodes {
        let mut items = items.into_iter().take(rows);
        items.try_for_each(|item| printer.add(&OfNode { node: node.clone(), item }))?;
    }
    printer.finish(&json!({}))?;
    Ok(code)
}
