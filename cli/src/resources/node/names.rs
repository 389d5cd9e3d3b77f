//! The ways to name nodes, for commands that take no other type.

use anyhow::Result;

use super::Nodes;
use crate::exit;
use crate::resources::Resource;

/// `NAME`, from that or from `node/NAME`.
pub fn bare_name(word: &str) -> &str {
    match word.split_once('/') {
        Some((kind, name)) if Nodes.spellings().contains(&kind) => name,
        _ => word,
    }
}

/// Reads `NAME` and `node/NAME`. If there are more than `least` words, the first may be `node`, as
/// the commands that take any type have it.
pub fn names(words: &[String], least: usize) -> Vec<String> {
    let has_type = words.len() > least && ["node", "nodes"].contains(&words[0].as_str());
    words[usize::from(has_type)..].iter().map(|word| bare_name(word).into()).collect()
}

/// As [`names`], for a command whose `usage` has just `N` words.
pub fn exactly<const N: usize>(words: &[String], usage: &str) -> Result<[String; N]> {
    names(words, N).try_into().map_err(|_| exit::usage(format!("write it as: {usage}")))
}
