//! The types that `get`, `describe` and `delete` work on. A new one is a file and a line in `ALL`.

pub mod binding;
mod class;
pub mod credentials;
mod drift;
pub mod node;
pub mod rule;
mod violation;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use muster_model::Name;
use muster_model::text::{did_you_mean, quoted};

use crate::client::Client;
use crate::commands::{delete, get};
use crate::console;
use crate::exit::usage;

pub const ALL: &[&dyn Resource] = &[
    &node::Nodes,
    &rule::RULES,
    &rule::GROUPS,
    &binding::BINDINGS,
    &violation::Violations,
    &binding::PODS,
    &binding::DEPLOYMENTS,
    &binding::STATEFUL_SETS,
    &binding::DAEMON_SETS,
    &binding::REPLICA_SETS,
    &binding::REPLICATION_CONTROLLERS,
    &binding::JOBS,
    &binding::CRON_JOBS,
    &class::Classes,
    &drift::Drift,
    &credentials::Tokens,
    &credentials::Enrolments,
];

const TYPES: &str =
    "start with a type such as nodes, rules or pods (`muster api-resources` lists them)";
pub const STALE: &str = "the aggregator cannot reach its database, so this may be out of date";

pub trait Resource {
    /// In lower case: the singular, the plural, then any other spellings.
    fn spellings(&self) -> &'static [&'static str];

    /// Prints those named or, without names, all that match `args.selector`.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode>;

    /// The names of all that match `selector`, which may be empty.
    fn find(&self, _: &Client, _selector: &str, _namespace: Option<&Name>) -> Result<Vec<String>> {
        Err(usage(format!("give names; `muster get {}` lists them", self.plural())))
    }

    /// Whether these are on nodes, so that `--node` can choose among them.
    fn is_bound(&self) -> bool {
        false
    }

    fn describe(&self, _: &Client, _name: &str, _namespace: Option<&Name>) -> Result<String> {
        Err(usage(format!("use `muster get {} -o yaml`, which shows all", self.plural())))
    }

    fn delete(&self, _client: &Client, _name: &str, _args: &delete::Args) -> Result<()> {
        Err(usage(format!(
            "{} cannot be deleted, since they follow from nodes and bindings",
            self.plural()
        )))
    }

    /// Deletes all of `names` in one step, and reports it, if this type is deleted so.
    fn delete_together(
        &self,
        _client: &Client,
        _names: &[String],
        _args: &delete::Args,
    ) -> Option<Result<()>> {
        None
    }

    fn singular(&self) -> &'static str {
        self.spellings()[0]
    }

    fn plural(&self) -> &'static str {
        self.spellings()[1]
    }
}

/// Reads `TYPE NAME...` or `TYPE/NAME...`.
pub fn parse(words: &[String]) -> Result<(&'static dyn Resource, Vec<String>)> {
    let Some((first, rest)) = words.split_first() else {
        return Err(usage(format!("say what: {TYPES}")));
    };
    let (resource, names) = match first.split_once('/') {
        None => (named(first)?, rest.to_vec()),
        Some((kind, _)) => {
            let resource = named(kind)?;
            let name = |word: &String| match word.split_once('/') {
                Some((kind, name)) if named(kind)?.plural() == resource.plural() => Ok(name.into()),
                _ => Err(usage(format!("write {} as {kind}/NAME too", quoted(word)))),
            };
            (resource, words.iter().map(name).collect::<Result<_>>()?)
        }
    };
    if names.iter().any(String::is_empty) {
        return Err(usage("a name is empty"));
    }
    Ok((resource, names))
}

/// The type that `word` spells, perhaps with an API group after it, as in `deployments.apps`.
pub fn find(word: &str) -> Option<&'static dyn Resource> {
    let lower = word.split('.').next()?.to_lowercase();
    ALL.iter().find(|resource| resource.spellings().contains(&lower.as_str())).copied()
}

fn named(kind: &str) -> Result<&'static dyn Resource> {
    find(kind).ok_or_else(|| {
        let mut hint = did_you_mean(kind, ALL.iter().flat_map(|it| [it.singular(), it.plural()]));
        if hint.is_empty() {
            hint = format!("; {TYPES}");
        }
        usage(format!("unknown type {}{hint}", quoted(kind)))
    })
}

/// Calls `fetch` with each page's token and least revision. It gives back the next token, the
/// page's revision and whether that is stale. Returns the first revision, and whether any was stale.
fn each_page(
    mut fetch: impl FnMut(String, u64) -> Result<(String, u64, bool)>,
) -> Result<(u64, bool)> {
    let (mut token, first_revision, mut any_stale) = fetch(String::new(), 0)?;
    let mut revision = first_revision;
    while !token.is_empty() && !console::is_closed() {
        let stale;
        // After a failover, the next page must not come from further back in time.
        (token, revision, stale) = fetch(token, revision)?;
        any_stale |= stale;
    }
    if any_stale {
        console::warn(STALE);
    }
    Ok((first_revision, any_stale))
}
