//! Plans and changes in words.

use std::fmt::Display;

use crate::decide::{Plan, Task};

pub const WAKE: &str = "--enable-taints writes it";

/// The first few, and the number of the rest.
pub fn few<T: Display>(items: &[T]) -> String {
    const MOST: usize = 4;
    let mut words: Vec<_> = items.iter().take(MOST).map(T::to_string).collect();
    if items.len() > MOST {
        words.push(format!("and {} more", items.len() - MOST));
    }
    words.join(", ")
}

pub fn nodes(count: usize) -> String {
    muster_units::count(count, "Node")
}

/// One Node's part of a dry run; empty if there is nothing to say.
pub fn diff(task: &Task, plan: &Plan) -> String {
    let mut lines: Vec<_> = plan.changes.iter().map(ToString::to_string).collect();
    lines.extend(plan.withheld.iter().map(|it| format!("{it} (needs --yes: registered anew)")));
    lines.extend(plan.contested.iter().map(|it| match it.is_addition() {
        true => format!("! {} is missing, and NFD lists it", it.entry()),
        false => format!("! {} is not Muster's, which gives {}", it.entry(), it.new_value()),
    }));
    lines.extend(plan.only_in_nfd.iter().map(|it| format!("? {} comes only from NFD", it.entry())));
    lines.extend(plan.dormant.iter().map(|it| format!("z {} is dormant; {WAKE}", it.entry())));
    if plan.adopted > 0 {
        lines.push(format!("= adopts {} from NFD", plan.adopted));
    } else if plan.changes.is_empty() && !plan.is_empty() {
        lines.push("= updates the list of what Muster owns".into());
    }
    if lines.is_empty() {
        return String::new();
    }
    let name = task.node.name();
    let alias =
        task.desired.as_ref().map(|it| it.name.as_str()).filter(|it| !["", name].contains(it));
    let alias = alias.map(|alias| format!(" (in Muster, {alias})")).unwrap_or_default();
    format!("node/{name}{alias}\n  {}\n", lines.join("\n  "))
}
