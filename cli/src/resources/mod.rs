//! The types that `get`, `describe` and `delete` work on. A new one is a file and a line in `ALL`.

pub mod node;

use std::process::ExitCode;

use anyhow::Result;
use muster_model::text::{did_you_mean, quoted};

use crate::client::Client;
use crate::commands::{delete, get};
use crate::exit::usage;

const ALL: &[&dyn Resource] = &[&node::Nodes];

pub trait Resource {
    /// In lower case: the singular, the plural, then any other spellings.
    fn spellings(&self) -> &'static [&'static str];

    /// Prints those named or, without names, all that match `args.selector`.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode>;

    /// The names of all that match `selector`, which may be empty.
    fn find(&self, _client: &Client, _selector: &str) -> Result<Vec<String>> {
        Err(usage(format!("give names; `muster get {}` lists them", self.plural())))
    }

    fn describe(&self, _client: &Client, _name: &str) -> Result<String> {
        Err(usage(format!("use `muster get {} -o yaml`, which shows all", self.plural())))
    }

    fn delete(&self, _client: &Client, _name: &str, _args: &delete::Args) -> Result<()> {
        Err(usage(format!("{} cannot be deleted", self.plural())))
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
        return Err(usage(format!("say which type: {}", plurals().join(", "))));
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

fn named(kind: &str) -> Result<&'static dyn Resource> {
    let lower = kind.to_lowercase();
    let found = ALL.iter().find(|resource| resource.spellings().contains(&lower.as_str()));
    found.copied().ok_or_else(|| {
        let hint = did_you_mean(kind, ALL.iter().flat_map(|it| [it.singular(), it.plural()]));
        usage(format!("unknown type {} (there are {}){hint}", quoted(kind), plurals().join(", ")))
    })
}

pub fn plurals() -> Vec<&'static str> {
    ALL.iter().map(|resource| resource.plural()).collect()
}
