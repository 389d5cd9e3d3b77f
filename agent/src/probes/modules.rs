//! Loaded and built-in kernel modules.

use std::collections::BTreeSet;

use muster_proto::v1::{Inventory, Modules};

use super::{kernel, word};
use crate::host::{Fault, Look};

const LARGEST_LIST: usize = 1 << 20;

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let loaded = names(look, "proc/modules", |line| line.split(' ').next())?;
    let release = kernel::release(look).unwrap_or_default();
    let path = format!("lib/modules/{release}/modules.builtin");
    let builtin = match names(look, &path, |line| line.rsplit('/').next()?.strip_suffix(".ko")) {
        Ok(Some(builtin)) => {
            look.host.state.store(BUILTIN, [&release, "\n", &builtin.join("\n")].concat().into());
            Some(builtin)
        }
        Ok(None) => remembered_builtin(look, &release),
        Err(fault) => remembered_builtin(look, &release).or_else(|| {
            look.admit(&fault);
            None
        }),
    };
    let modules = Modules {
        loaded: loaded.unwrap_or_default(),
        builtin_known: builtin.is_some(),
        builtin: builtin.unwrap_or_default(),
    };
    Ok(Inventory { modules: Some(modules), ..Inventory::default() })
}

/// The record of a release and its built-in modules, a line each.
const BUILTIN: &str = "builtin-modules";

/// An upgrade may delete the files of the kernel that is still running.
fn remembered_builtin(look: &Look, release: &str) -> Option<Vec<String>> {
    let record = String::from_utf8(look.host.state.load(BUILTIN)).ok()?;
    let mut lines = record.lines();
    (lines.next()? == release).then(|| lines.map(String::from).collect())
}

/// The sorted names in a file that has one module a line.
fn names(
    look: &Look,
    path: &str,
    name_in: fn(&str) -> Option<&str>,
) -> Result<Option<Vec<String>>, Fault> {
    let Some(bytes) = look.root().document(path, LARGEST_LIST)? else { return Ok(None) };
    let text = String::from_utf8_lossy(&bytes);
    let lines = text.lines().map(str::trim).filter(|line| !line.is_empty());
    let names: Option<BTreeSet<_>> = lines.map(|line| word(name_in(line)?)).collect();
    let names = names.ok_or_else(|| Fault::new(&format!("/{path}"), "unexpected content"))?;
    Ok(Some(names.into_iter().collect()))
}
