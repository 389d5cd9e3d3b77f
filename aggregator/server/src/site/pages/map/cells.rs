//! The map's cells, and their colours.

use std::collections::{BTreeMap, HashMap};

use maud::{Markup, html};
use muster_tables::words::join;

use crate::site::words::{natural_order, number, text};

const LONGEST_CAPTION: usize = 8;

/// A class of the style sheet, and what it means.
type Shade = (&'static str, &'static str);

/// The first three are as the severities of problems.
pub const STATES: [Shade; 4] =
    [("s0", "Critical"), ("s1", "Warning"), ("s2", "Held"), ("s3", "Well")];
pub const USES: [Shade; 5] = [
    ("u0", "All free"),
    ("u1", "Half or more free"),
    ("u2", "Under half free"),
    ("u3", "Nothing free"),
    ("u4", "Takes no work"),
];
const VALUE_CLASSES: [&str; 8] = ["v0", "v1", "v2", "v3", "v4", "v5", "v6", "v7"];

/// A node or a group.
pub struct Cell {
    pub name: String,
    /// Its state, use or label, in the words of the legend.
    pub shade: String,
    pub detail: String,
}

/// The class of each shade, and the legend that explains them.
pub struct Palette {
    classes: HashMap<String, &'static str>,
    pub legend: Markup,
}

impl Palette {
    pub fn new<'a>(colour: &str, cells: impl Iterator<Item = &'a Cell>, noun: &str) -> Self {
        let mut counts = BTreeMap::<&str, usize>::new();
        cells.for_each(|cell| *counts.entry(&cell.shade).or_default() += 1);
        let shades: Vec<(&'static str, &str)> = match colour {
            "state" => STATES.into(),
            "use" => USES.into(),
            _ => {
                let mut values: Vec<_> =
                    counts.keys().copied().filter(|value| !value.is_empty()).collect();
                values.sort_by_key(|value| std::cmp::Reverse(counts[value]));
                values.truncate(VALUE_CLASSES.len());
                values.sort_by_key(|value| natural_order(value));
                VALUE_CLASSES.into_iter().zip(values).chain([("none", "")]).collect()
            }
        };
        let others: usize = counts
            .iter()
            .filter(|(shade, _)| shades.iter().all(|it| it.1 != **shade))
            .map(|it| it.1)
            .sum();
        let legend = html! {
            ul.legend {
                li.muted { "Each cell is a " (text(noun)) "." }
                @for (class, shade) in shades.iter().filter(|(_, shade)| counts.contains_key(shade)) {
                    li { span.cell.(class) {} (if shade.is_empty() { "No such label" } else { shade }) " " strong { (number(counts[shade])) } }
                }
                @if others > 0 { li { span.cell.other {} "Other values " strong { (number(others)) } } }
            }
        };
        Self {
            classes: shades.into_iter().map(|(class, shade)| (shade.into(), class)).collect(),
            legend,
        }
    }

    pub fn class(&self, cell: &Cell) -> &'static str {
        self.classes.get(&cell.shade).copied().unwrap_or("other")
    }
}

impl Cell {
    pub fn title(&self) -> String {
        join(
            ": ",
            [
                if self.name.is_empty() { "None" } else { &self.name },
                &join(", ", [&self.shade, &self.detail]),
            ],
        )
    }

    /// The end of the host's name, which is what tells like machines apart.
    pub fn caption(&self) -> String {
        let host = self.name.split('.').next().unwrap_or_default();
        match host.len().checked_sub(LONGEST_CAPTION) {
            Some(extra @ 1..) => format!("…{}", &host[host.ceil_char_boundary(extra + 1)..]),
            _ => host.into(),
        }
    }
}
