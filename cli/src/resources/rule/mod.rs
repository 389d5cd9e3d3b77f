//! `get`, `describe` and `delete` for rules, groups and specs.

pub mod change;
mod describe;

use std::process::ExitCode;

use anyhow::Result;
pub use change::Change;
use muster_model::Name;
use muster_proto::v1::{
    ApplyRulesRequest, DeleteRulesRequest, GetRuleRequest, GetRuleResponse, ListRulesRequest,
    ListRulesResponse, RuleReference,
};
use muster_rules::Kind;
use muster_tables::rule::{Shown, noun};

use super::Resource;
use crate::client::Client;
use crate::commands::{delete, get};
use crate::exit::usage;
use crate::output::{self, Item, Printer};
use crate::pages;

/// Rules, groups and specs together or, with a kind, those alone.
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

pub const SPECS: Rules =
    Rules { spellings: &["spec", "specs", "hardwarespec", "hardwarespecs"], kind: "HardwareSpec" };

/// The `kind` of requests about `resource`, if it is rules or groups.
pub fn kind_of(resource: &dyn Resource) -> Option<&'static str> {
    [RULES, GROUPS, SPECS].iter().find(|own| own.plural() == resource.plural()).map(|own| own.kind)
}

/// `rule/NAME` or `group/NAME`, since a rule and a group may share a name.
pub fn full_name(kind: &str, name: &str) -> String {
    format!("{}/{name}", noun(kind))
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

    fn check_selector(&self, client: &Client, selector: &str) -> Result<()> {
        let metadata = self.list(client, "")?.rules.into_iter().filter_map(|rule| rule.metadata);
        crate::selector::check_on(
            self.singular(),
            metadata.flat_map(|it| it.labels).collect(),
            selector,
        );
        Ok(())
    }

    fn find(&self, client: &Client, selector: &str, _: Option<&Name>) -> Result<Vec<String>> {
        let rules = self.list(client, selector)?.rules.into_iter().map(Shown);
        Ok(rules.map(|rule| full_name(&rule.0.kind, &rule.name())).collect())
    }

    fn describe(&self, client: &Client, name: &str, _: Option<&Name>) -> Result<String> {
        describe::run(self.fetch(client, name)?)
    }

    /// All at once, so that the aggregator's guard sees their whole effect.
    fn delete(&self, client: &Client, names: &[String], args: &delete::Args) -> Result<ExitCode> {
        delete(client, names.iter().map(|name| self.reference(name)).collect(), args)?;
        Ok(ExitCode::SUCCESS)
    }
}

impl Rules {
    /// Reads a bare name, or a [`full_name`].
    fn reference(&self, name: &str) -> RuleReference {
        let full = Kind::ALL.into_iter().find_map(|kind| {
            Some((kind.as_str(), name.strip_prefix(&full_name(kind.as_str(), ""))?))
        });
        let (kind, name) = full.unwrap_or((self.kind, name));
        RuleReference { name: name.into(), kind: kind.into(), etag: String::new() }
    }

    pub fn fetch(&self, client: &Client, name: &str) -> Result<GetRuleResponse> {
        let RuleReference { name, kind, .. } = self.reference(name);
        let request = GetRuleRequest { name, kind, min_revision: 0 };
        client.call(async |to| to.rules().get_rule(request.clone()).await)
    }

    fn list(&self, client: &Client, selector: &str) -> Result<ListRulesResponse> {
        let mut all = ListRulesResponse::default();
        pages::each(|page_token| {
            let (selector, kind, min_revision) = (selector.into(), self.kind.into(), all.revision);
            let request =
                ListRulesRequest { selector, kind, page_token, min_revision, ..Default::default() };
            let page = client.call(async |to| to.rules().list_rules(request.clone()).await)?;
            all.rules.extend(page.rules);
            all.revision = page.revision;
            Ok(page.next_page_token)
        })?;
        Ok(all)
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
