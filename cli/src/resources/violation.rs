//! `get violations`.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{
    Binding, BindingFilter, ListViolationsRequest, ListViolationsResponse, Violation,
};
use serde_json::Value;

use super::Resource;
use crate::client::Client;
use crate::commands::get;
use crate::exit::usage;
use crate::output::{Item, Printer};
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
        let filter = Some(BindingFilter { name: names.concat(), ..args.binding_filter() });
        let mut printer = Printer::new(&args.output);
        let (revision, stale) = pages::each_in_order(|page_token, min_revision| {
            let request = ListViolationsRequest {
                filter: filter.clone(),
                page_size: 0,
                page_token,
                min_revision,
            };
            let page =
                client.call(async |to| to.placement().list_violations(request.clone()).await)?;
            page.violations.iter().try_for_each(|violation| printer.add(violation))?;
            Ok((page.next_page_token, page.revision, page.stale))
        })?;
        printer.finish(&ListViolationsResponse { revision, stale, ..Default::default() })?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Item for Violation {
    const PLURAL: &str = "violations";
    const COLUMNS: &[&str] = &["NAME", "NAMESPACE", "NODE", "PROBLEM"];
    const FIELDS: &[&str] = Binding::FIELDS;

    fn name(&self) -> String {
        self.binding.as_ref().map(Item::name).unwrap_or_default()
    }

    fn cells(&self) -> Vec<String> {
        let binding = self.binding.clone().unwrap_or_default();
        let problems = self
            .failures
            .iter()
            .map(muster_fleet::placing::words::failure)
            .map(|[wanted, actual]| format!("wanted {wanted}; found {actual}"));
        vec![binding.name, binding.namespace, binding.node, problems.collect::<Vec<_>>().join(". ")]
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        self.binding.as_ref()?.labels()
    }

    fn kubernetes_fields(&self) -> Value {
        self.binding.as_ref().map(Item::kubernetes_fields).unwrap_or_default()
    }
}
