//! `get`, `describe` and `delete` for rules and groups.

mod change;
mod describe;

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
pub use change::Change;
use muster_model::Name;
use muster_proto::v1::{
    ApplyRulesRequest, DeleteRulesRequest, GetRuleRequest, GetRuleResponse, ListRulesRequest,
    ListRulesResponse, Rule, RuleReference,
};
use muster_rules::Kind;
use serde::{Serialize, Serializer, ser};

use super::Resource;
use crate::client::Client;
use crate::commands::{delete, get};
use crate::exit::usage;
use crate::output::{self, Item, Printer, units};

/// Rules and groups together or, with a kind, groups alone.
pub struct Rules {
    spellings: &'static [&'static str],
    kind: &'static str,
}

pub const RULES: Rules =
    Rules { spellings: &["rule", "rules", "nodefeaturerule", "nodefeaturerules", "nfr"], kind: "" };
pub const GROUPS: Rules = Rules {
    spellings: &["group", "groups", "nodefeaturegroup", "nodefeaturegroups", "nfg"],
    kind: "NodeFeatureGroup",
};

/// The `kind` of requests about `resource`, if it is rules or groups.
pub fn kind_of(resource: &dyn Resource) -> Option<&'static str> {
    [RULES, GROUPS].iter().find(|own| own.plural() == resource.plural()).map(|own| own.kind)
}

fn noun(kind: &str) -> &'static str {
    if kind == Kind::Group.as_str() { GROUPS.singular() } else { RULES.singular() }
}

impl Resource for Rules {
    fn spellings(&self) -> &'static [&'static str] {
        self.spellings
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(usage(
                "rules cannot be watched; `muster get nodes -w` shows their effects",
            ));
        }
        if !names.is_empty() {
            let fetch = |name: &str| Ok(Shown(self.fetch(client, name)?.rule.unwrap_or_default()));
            return output::print_named(&args.output, names, fetch);
        }
        let mut list = self.list(client, args.selector.as_deref().unwrap_or_default())?;
        let mut printer = Printer::new(&args.output);
        list.rules.drain(..).try_for_each(|rule| printer.add(&Shown(rule)))?;
        printer.finish(&list)?;
        Ok(ExitCode::SUCCESS)
    }

    fn find(&self, client: &Client, selector: &str, _: Option<&Name>) -> Result<Vec<String>> {
        Ok(self.list(client, selector)?.rules.into_iter().map(|rule| Shown(rule).name()).collect())
    }

    fn describe(&self, client: &Client, name: &str, _: Option<&Name>) -> Result<String> {
        describe::run(self.fetch(client, name)?)
    }

    /// All at once, so that the aggregator's guard sees their whole effect.
    fn delete_together(
        &self,
        client: &Client,
        names: &[String],
        args: &delete::Args,
    ) -> Option<Result<()>> {
        let reference = |name: &String| RuleReference {
            name: name.clone(),
            kind: self.kind.into(),
            etag: String::new(),
        };
        Some(delete(client, names.iter().map(reference).collect(), args))
    }
}

impl Rules {
    fn fetch(&self, client: &Client, name: &str) -> Result<GetRuleResponse> {
        let request = GetRuleRequest { name: name.into(), kind: self.kind.into(), min_revision: 0 };
        client.call(async |to| to.rules().get_rule(request.clone()).await)
    }

    fn list(&self, client: &Client, selector: &str) -> Result<ListRulesResponse> {
        let (selector, kind) = (selector.into(), self.kind.into());
        let mut request = ListRulesRequest { selector, kind, ..Default::default() };
        let mut all = ListRulesResponse::default();
        loop {
            let page = client.call(async |to| to.rules().list_rules(request.clone()).await)?;
            all.rules.extend(page.rules);
            if page.next_page_token.is_empty() {
                return Ok(ListRulesResponse { revision: page.revision, ..all });
            }
            (request.page_token, request.min_revision) = (page.next_page_token, page.revision);
        }
    }
}

pub fn apply(client: &Client, request: &ApplyRulesRequest, flags: &Change) -> Result<()> {
    let change = flags.make(|options| {
        let request = ApplyRulesRequest { options: Some(options), ..request.clone() };
        Ok(client.call(async |to| to.rules().apply_rules(request.clone()).await)?.change)
    })?;
    flags.finish(client, &change, |rule| rule.action.clone())
}

pub fn delete(client: &Client, rules: Vec<RuleReference>, args: &delete::Args) -> Result<()> {
    if rules.is_empty() {
        return Ok(());
    }
    let flags = Change { write: &args.write, yes: args.yes, waits: true };
    let change = flags.make(|options| {
        let (rules, ignore_missing) = (rules.clone(), args.ignore_not_found);
        let request = DeleteRulesRequest { rules, ignore_missing, options: Some(options) };
        Ok(client.call(async |to| to.rules().delete_rules(request.clone()).await)?.change)
    })?;
    flags.finish(client, &change, |rule| rule.action.clone())
}

#[derive(Clone)]
struct Shown(Rule);

impl Serialize for Shown {
    /// Through a JSON value, which sorts the keys of the spec.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_value(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl Item for Shown {
    const PLURAL: &str = "rules";
    const COLUMNS: &[&str] = &["NAME", "KIND", "RULES", "NODES", "PROBLEMS", "VERSION", "CHANGED"];
    const WIDE_COLUMNS: &[&str] = &["AUTHOR"];

    fn name(&self) -> String {
        self.0.metadata.as_ref().map(|metadata| metadata.name.clone()).unwrap_or_default()
    }

    fn cells(&self) -> Vec<String> {
        let status = self.0.status.clone().unwrap_or_default();
        let numbers =
            [status.rule_count, status.node_count, status.problem_node_count, status.version];
        let mut cells = vec![self.name(), noun(&self.0.kind).into()];
        cells.extend(numbers.map(|number| number.to_string()));
        cells.push(units::age(status.update_time));
        cells
    }

    fn wide_cells(&self) -> Vec<String> {
        self.0.status.iter().map(|status| status.author.clone()).collect()
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        self.0.metadata.as_ref().map(|metadata| &metadata.labels)
    }
}
