//! `get violations`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{BindingFilter, ListViolationsRequest, ListViolationsResponse, Violation};

use super::Resource;
use crate::client::Client;
use crate::commands::get;
use crate::exit::usage;
use crate::output::Printer;
use crate::pages;

pub struct Violations;

impl Resource for Violations {
    fn spellings(&self) -> &'static [&'static str] {
        &["violation", "violations"]
    }

    fn check_selector(&self, client: &Client, selector: &str) -> Result<()> {
        super::binding::PODS.check_selector(client, selector)
    }

    fn is_bound(&self) -> bool {
        true
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch || names.len() > 1 {
            return Err(usage(
                "violations cannot be watched, and take at most one workload's name",
            ));
        }
        let filter = BindingFilter { name: names.concat(), ..args.binding_filter() };
        let mut printer = Printer::new(&args.output);
        let (revision, stale) = each(client, filter, |violation| printer.add(violation))?;
        printer.finish(&ListViolationsResponse { revision, stale, ..Default::default() })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// Returns the first page's revision, and whether any page was stale.
pub fn each(
    client: &Client,
    filter: BindingFilter,
    mut visit: impl FnMut(&Violation) -> Result<()>,
) -> Result<(u64, bool)> {
    pages::each_in_order(|page_token, min_revision| {
        let request = ListViolationsRequest {
            filter: Some(filter.clone()),
            page_size: 0,
            page_token,
            min_revision,
        };
        let page = client.call(async |to| to.placement().list_violations(request.clone()).await)?;
        page.violations.iter().try_for_each(&mut visit)?;
        Ok((page.next_page_token, page.revision, page.stale))
    })
}
