//! The types that `get`, `describe` and `delete` work on. A new one is a file and a line in `OWN`.

mod alarm;
pub mod awaited;
pub mod binding;
mod by_node;
pub mod capacity;
mod class;
pub mod credentials;
mod definition;
pub mod device;
mod drift;
mod finding;
mod hold;
mod lemon;
pub mod node;
mod part;
mod problem;
pub mod rule;
mod violation;
mod watch;

use std::process::ExitCode;

use anyhow::Result;
use muster_model::Name;
use muster_model::text::{did_you_mean, quoted};

use crate::client::Client;
use crate::commands::{delete, get};
use crate::exit::usage;
use crate::habits;

const OWN: &[&dyn Resource] = &[
    &node::Nodes,
    &awaited::Awaited,
    &part::DISKS,
    &part::GPUS,
    &part::NICS,
    &part::DIMMS,
    &rule::RULES,
    &rule::GROUPS,
    &rule::SPECS,
    &binding::BINDINGS,
    &violation::Violations,
    &binding::PODS,
    &capacity::Capacities,
    &device::Devices,
    &class::Classes,
    &problem::Problems,
    &drift::Drift,
    &finding::Findings,
    &lemon::Lemons,
    &alarm::Alarms,
    &hold::Holds,
    &credentials::Tokens,
    &credentials::Enrolments,
];

/// Muster's own types, then the kinds of workload, then the kinds of definition.
pub fn all() -> impl Iterator<Item = &'static dyn Resource> + Clone {
    let workloads = binding::KINDS.iter().map(|it| it as &dyn Resource);
    OWN.iter()
        .copied()
        .chain(workloads)
        .chain(definition::KINDS.iter().map(|it| it as &dyn Resource))
}

const TYPES: &str =
    "start with a type such as nodes, rules or pods (`muster api-resources` lists them)";

pub trait Resource {
    /// In lower case: the singular, the plural, then any other spellings.
    fn spellings(&self) -> &'static [&'static str];

    /// Prints those named or, without names, all that match `args.selector`.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode>;

    /// The names of all that match `selector`, which may be empty, for `describe` and `delete`.
    fn find(&self, _: &Client, _selector: &str, _namespace: Option<&Name>) -> Result<Vec<String>> {
        Err(usage(format!(
            "this takes no list of {0}; `muster get {0} -o yaml` shows them all",
            self.plural()
        )))
    }

    /// Warns of what in `selector` nothing has.
    fn check_selector(&self, client: &Client, selector: &str) -> Result<()> {
        crate::selector::check_on_nodes(client, selector)
    }

    /// Whether it takes `--at`.
    fn has_past(&self) -> bool {
        false
    }

    /// Whether these are on nodes, so that `--node` can choose among them.
    fn is_bound(&self) -> bool {
        false
    }

    fn describe(&self, _: &Client, _name: &str, _namespace: Option<&Name>) -> Result<String> {
        Err(usage(format!("use `muster get {} -o yaml`, which shows all", self.plural())))
    }

    /// Deletes those named, and reports each.
    fn delete(&self, _: &Client, _names: &[String], _: &delete::Args) -> Result<ExitCode> {
        Err(usage(format!(
            "{} cannot be deleted, since they follow from nodes and bindings",
            self.plural()
        )))
    }

    fn singular(&self) -> &'static str {
        self.spellings()[0]
    }

    fn plural(&self) -> &'static str {
        self.spellings()[1]
    }
}

/// A type, and names of it if any were given.
pub type Target = (&'static dyn Resource, Vec<String>);

/// Reads `TYPE NAME...` or `TYPE/NAME...`.
pub fn parse(words: &[String]) -> Result<Target> {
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
    let lower = if word.ends_with(".volcano.sh") { format!("volcano{lower}") } else { lower };
    all().find(|resource| resource.spellings().contains(&lower.as_str()))
}

fn named(kind: &str) -> Result<&'static dyn Resource> {
    find(kind).ok_or_else(|| {
        let guess = did_you_mean(kind, all().flat_map(|it| [it.singular(), it.plural()]));
        let hint = match habits::instead_of_type(kind) {
            None if !guess.is_empty() => guess,
            advice => format!("; {}", advice.unwrap_or(TYPES)),
        };
        usage(format!("unknown type {}{hint}", quoted(kind)))
    })
}
