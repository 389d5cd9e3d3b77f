//! `get` for tokens and enrolments, and `delete` for tokens.

use std::process::ExitCode;

use anyhow::{Context, Result};
use muster_proto::v1::{DeleteTokenRequest, ListEnrolmentsRequest, ListTokensRequest};
use serde_json::json;

use super::Resource;
use crate::client::{Client, request_id};
use crate::commands::{delete, get};
use crate::exit::{self, usage};
use crate::flags::Write;
use crate::output::{self, Item, Printer};
use crate::pages;

pub struct Tokens;
pub struct Enrolments;

impl Resource for Tokens {
    fn spellings(&self) -> &'static [&'static str] {
        &["token", "tokens"]
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        print_tokens(client, names, plain_output(args)?)
    }

    fn delete(&self, client: &Client, names: &[String], args: &delete::Args) -> Result<ExitCode> {
        args.each(self.singular(), names, |name| delete_token(client, name, &args.write))
    }
}

impl Resource for Enrolments {
    fn spellings(&self) -> &'static [&'static str] {
        &["enrolment", "enrolments", "enrollment", "enrollments"]
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        print(names, plain_output(args)?, |name, page_token| {
            let request = ListEnrolmentsRequest { name: name.into(), page_token, page_size: 0 };
            let page = client.call(async |to| to.trust().list_enrolments(request.clone()).await)?;
            Ok((page.enrolments, page.next_page_token))
        })
    }

    fn delete(&self, _: &Client, _: &[String], _: &delete::Args) -> Result<ExitCode> {
        Err(usage("use `muster revoke node NAME`, or `muster delete node NAME` to free the name"))
    }
}

pub fn print_tokens(
    client: &Client,
    names: &[String],
    output: &output::Options,
) -> Result<ExitCode> {
    print(names, output, |name, page_token| {
        let request = ListTokensRequest { name: name.into(), page_token, page_size: 0 };
        let page = client.call(async |to| to.trust().list_tokens(request.clone()).await)?;
        Ok((page.tokens, page.next_page_token))
    })
}

pub fn revoke_tokens(client: &Client, names: &[String], write: &Write) -> Result<ExitCode> {
    exit::for_each(names, |name| {
        delete_token(client, name, write)?;
        write.report_one("token", name, "revoked")
    })
}

fn delete_token(client: &Client, name: &str, write: &Write) -> Result<()> {
    let request = DeleteTokenRequest {
        name: name.into(),
        reason: write.reason.clone(),
        validate_only: write.is_dry_run(),
        request_id: request_id(),
    };
    client.call(async |to| to.trust().delete_token(request.clone()).await).map(drop)
}

fn plain_output(args: &get::Args) -> Result<&output::Options> {
    if args.watch || args.selector.is_some() {
        return Err(usage("tokens and enrolments take neither -l nor -w"));
    }
    Ok(&args.output)
}

/// `fetch` takes a name or a page token, and gives items and the next page's token.
fn print<T: Item>(
    names: &[String],
    output: &output::Options,
    fetch: impl Fn(&str, String) -> Result<(Vec<T>, String)>,
) -> Result<ExitCode> {
    if !names.is_empty() {
        let one = |name: &str| fetch(name, String::new())?.0.pop().context("the answer is empty");
        return output::print_named(output, names, one);
    }
    let mut printer = Printer::new(output);
    pages::each(|page_token| {
        let (items, next) = fetch("", page_token)?;
        items.iter().try_for_each(|item| printer.add(item))?;
        Ok(next)
    })?;
    printer.finish(&json!({}))?;
    Ok(ExitCode::SUCCESS)
}
