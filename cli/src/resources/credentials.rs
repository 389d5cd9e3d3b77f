//! `get` for tokens and enrolments, and `delete` for tokens.

use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::SystemTime;

use anyhow::{Context, Result};
use muster_proto::Timestamp;
use muster_proto::v1::{
    DeleteTokenRequest, Enrolment, ListEnrolmentsRequest, ListTokensRequest, Token,
};
use serde_json::json;

use super::Resource;
use crate::client::{Client, request_id};
use crate::commands::{delete, get};
use crate::exit::{self, usage};
use crate::flags::Write;
use crate::output::{self, Item, Printer, units};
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

fn is_past(time: Option<Timestamp>) -> bool {
    time.is_some_and(|time| SystemTime::from(time) <= SystemTime::now())
}

fn expiry(time: Option<Timestamp>) -> String {
    time.map_or("never".into(), |time| time.to_string())
}

impl Item for Token {
    const PLURAL: &str = "tokens";
    const COLUMNS: &[&str] = &["NAME", "ROLE", "STATUS", "USES", "EXPIRES", "AGE"];
    const WIDE_COLUMNS: &[&str] = &["CREATOR", "TAINTS", "REJOIN"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let status = match self.max_uses {
            Some(most) if self.uses >= most => "Used",
            _ if is_past(self.expire_time) => "Expired",
            _ => "Valid",
        };
        let uses = match self.max_uses {
            Some(most) => format!("{}/{most}", self.uses),
            None if self.role == "join" => self.uses.to_string(),
            None => String::new(),
        };
        let (expires, age) = (expiry(self.expire_time), units::age(self.create_time));
        vec![self.name.clone(), self.role.clone(), status.into(), uses, expires, age]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![self.creator.clone(), self.taints.join(","), self.rejoin.join(",")]
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.labels)
    }
}

impl Item for Enrolment {
    const PLURAL: &str = "enrolments";
    const COLUMNS: &[&str] = &["NAME", "STATUS", "TOKEN", "EXPIRES", "AGE"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let status = match (self.revoked, is_past(self.expire_time)) {
            (true, _) => "Revoked",
            (false, true) => "Expired",
            (false, false) => "Valid",
        };
        let (expires, age) = (expiry(self.expire_time), units::age(self.join_time));
        vec![self.name.clone(), status.into(), self.token.clone(), expires, age]
    }
}
