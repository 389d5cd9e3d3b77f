//! Tells whether a template needs whole items, so that the rest need not fetch inventories.

use super::{Part, Step};

/// Whether `parts` can reach an item's fields without naming them, as `{.items[0]}` and `..` do.
/// `at_top` holds while the current value may be the list or one whole item.
pub(super) fn reads_unnamed(parts: &[Part], at_top: bool) -> bool {
    parts.iter().any(|part| match part {
        Part::Text(_) => false,
        Part::Print(path) => stays_at_top(path, at_top).unwrap_or(true),
        Part::Range(path, body) => {
            stays_at_top(path, at_top).is_none_or(|at_top| reads_unnamed(body, at_top))
        }
    })
}

/// None if the path enters an item by a wildcard.
fn stays_at_top(path: &[Step], mut at_top: bool) -> Option<bool> {
    let mut at_list = false;
    for step in path {
        match step {
            _ if !at_top => break,
            Step::Descendants => return None,
            Step::Children if !at_list => return None,
            Step::Filter(left, comparison) => {
                stays_at_top(left, true)?;
                stays_at_top(comparison.as_ref().map_or(&[], |(_, right)| right), true)?;
            }
            Step::Field(name) => at_top = is_list(name) || name == "object",
            Step::Literal(_) => at_top = false,
            _ => {}
        }
        at_list = matches!(step, Step::Field(name) if is_list(name));
    }
    Some(at_top)
}

fn is_list(field: &str) -> bool {
    ["items", "losses"].contains(&field) || crate::resources::all().any(|it| it.plural() == field)
}
