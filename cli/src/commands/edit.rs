//! What `label`, `taint`, `cordon`, `uncordon` and `reserve` share.

use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::{printable, quoted};
use muster_model::{Edit, Invalid};
use muster_proto::v1::EditNodesRequest;

use crate::client::{Client, request_id};
use crate::exit::usage;
use crate::flags::{DryRun, narrowing_selector};
use crate::{console, resources};

#[derive(clap::Args)]
pub struct Options {
    /// The nodes whose labels match, in place of names
    #[arg(short = 'l', long, value_parser = narrowing_selector, conflicts_with = "all")]
    selector: Option<String>,
    /// Every node
    #[arg(long)]
    all: bool,
    /// Allow an existing label or taint to get another value
    #[arg(long)]
    overwrite: bool,
    /// Why; kept in the change log
    #[arg(long, default_value = "", hide_default_value = true)]
    reason: String,
    #[command(flatten)]
    dry_run: DryRun,
}

/// Splits `node NAME... CHANGE...` into names and checked changes.
pub fn split(
    words: &[String],
    parse: fn(&str) -> Result<Edit, Invalid>,
    example: &str,
) -> Result<(Vec<String>, Vec<String>)> {
    let is_change = |word: &String| word.contains(['=', ':']) || word.ends_with('-');
    let Some(first_change) = words.iter().position(is_change) else {
        return Err(usage(format!("say what to change, as in: {example}")));
    };
    let (target, changes) = words.split_at(first_change);
    let names = match resources::parse(target) {
        Ok((resource, names)) if resource.singular() == "node" => names,
        _ => return Err(usage(format!("start with the word `node`, as in: {example}"))),
    };
    if let Some(stray) = changes.iter().find(|word| !is_change(word)) {
        let stray = quoted(stray);
        return Err(usage(format!("{stray} is no change, and names come first, as in: {example}")));
    }
    Edit::check_distinct(&changes.iter().map(|text| parse(text)).collect::<Result<Vec<_>, _>>()?)?;
    Ok((names, changes.to_vec()))
}

/// The past tense for a list of changes: `undone` if each is a removal.
pub fn verb<'a>(changes: &[String], done: &'a str, undone: &'a str) -> &'a str {
    if changes.iter().all(|change| change.ends_with('-')) { undone } else { done }
}

impl Options {
    /// Completes `request` and sends it. Each node is then reported as `changed` or `unchanged`.
    pub fn send(
        self,
        client: &Client,
        request: EditNodesRequest,
        [changed, unchanged]: [&str; 2],
    ) -> Result<ExitCode> {
        if request.names.is_empty() != (self.all || self.selector.is_some()) {
            return Err(usage("choose nodes with one of: names, -l or --all"));
        }
        let request = EditNodesRequest {
            selector: self.selector.unwrap_or_default(),
            all: self.all,
            overwrite: self.overwrite,
            reason: self.reason,
            validate_only: self.dry_run.is_on(),
            request_id: request_id(),
            ..request
        };
        let answer = client.call(async |to| to.nodes().edit_nodes(request.clone()).await)?;
        if answer.nodes.is_empty() {
            console::note("No nodes found.");
        }
        for node in answer.nodes {
            let outcome = if node.changed { changed } else { unchanged };
            outln!("node/{} {outcome}{}", printable(&node.name), self.dry_run.suffix());
        }
        Ok(ExitCode::SUCCESS)
    }
}
