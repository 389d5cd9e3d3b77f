//! Describes how a term fares on a node: wanted against actual.

use arcstr::ArcStr;
use muster_model::text::{did_you_mean, printable, quoted};
use muster_template::Budget;

use super::Term;
use super::expression::Expression;
use super::matching::{input, passes_in_pool};
use crate::facts::{Device, Feature, NodeView, catalog};

const MOST_SHOWN: usize = 8;
const LONGEST_LINE: usize = 400;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct TermReport {
    pub feature: String,
    pub matched: bool,
    /// The first few devices, flags or attributes that matched.
    pub elements: Vec<String>,
    /// The tests that did not pass. Of devices, those that came closest are shown.
    pub misses: Vec<Miss>,
}

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Miss {
    /// The device that was tested; empty for flags and attributes.
    pub device: String,
    /// Such as `speed In ["2500"]`.
    pub wanted: String,
    pub actual: String,
}

fn shown(text: &str) -> String {
    printable(&text[..text.floor_char_boundary(LONGEST_LINE)]).into()
}

fn miss(wanted: &str, actual: &str) -> Miss {
    Miss { device: String::new(), wanted: shown(wanted), actual: shown(actual) }
}

impl Term {
    pub(crate) fn report(&self, node: &NodeView, budget: &mut Budget) -> TermReport {
        let mut hits = Vec::new();
        let outcome = self.matches(node, Some(&mut hits), budget);
        let mut report = TermReport { feature: shown(&self.feature), ..TermReport::default() };
        match (node.feature(&self.lower_case_feature), outcome) {
            (_, Ok(true)) => report.matched = true,
            (_, Err(why)) => report.misses.push(miss("no error", &why)),
            (Some(feature), _) => report.misses = self.misses(feature, hits.len()),
            (None, _) => {
                let misspelt = catalog::check_feature(&self.lower_case_feature).err();
                let actual = misspelt.unwrap_or("this node does not report it".into());
                report.misses.push(miss("the feature", &actual));
            }
        }
        if report.matched || self.match_count.is_some() {
            report.elements =
                hits.iter().take(MOST_SHOWN).map(|hit| shown(&hit.to_string())).collect();
            if let more @ 1.. = hits.len().saturating_sub(MOST_SHOWN) {
                report.elements.push(format!("and {more} more"));
            }
        }
        report
    }

    fn misses(&self, feature: &Feature, selected: usize) -> Vec<Miss> {
        let expressions = self.match_expressions.as_deref().unwrap_or_default();
        let count = self.match_count.iter();
        let mut misses: Vec<_> =
            count.map(|count| miss(&format!("count {count}"), &selected.to_string())).collect();
        let has_pool = feature.flags.is_some() || feature.attributes.is_some();
        if has_pool {
            let failing = expressions
                .iter()
                .filter(|(name, test)| passes_in_pool(name, test, feature, None) == Ok(false));
            let describe = |(name, test): &(ArcStr, Expression)| {
                miss(&format!("{name} {test}"), &actual_in_pool(feature, name))
            };
            misses.extend(failing.take(MOST_SHOWN).map(describe));
        } else if feature.devices.is_empty() {
            misses.push(miss("a device", "this node has none"));
        }
        let mut by_device: Vec<_> =
            feature.devices.iter().map(|device| device_misses(device, expressions)).collect();
        if self.match_count.is_some() {
            by_device.retain(|misses| !misses.is_empty());
        }
        let fewest = by_device.iter().map(Vec::len).min();
        let closest = by_device.into_iter().filter(|misses| Some(misses.len()) == fewest);
        misses.extend(closest.flatten().take(MOST_SHOWN));
        if let Some(test) = self.match_name.as_ref().filter(|_| misses.is_empty()) {
            misses.push(miss(&format!("a name {test}"), "no name passes"));
        }
        misses
    }
}

fn actual_in_pool(feature: &Feature, name: &str) -> String {
    if let Some(value) = feature.attribute(name) {
        quoted(value)
    } else if feature.has_flag(name) {
        "a flag that is set; flags have no value".into()
    } else {
        let attributes = feature.attributes.iter().flat_map(|attributes| attributes.keys());
        let names = feature.flags.iter().flatten().chain(attributes).map(ArcStr::as_str);
        format!("absent{}", did_you_mean(name, names.filter(|n| n.eq_ignore_ascii_case(name))))
    }
}

fn device_misses(device: &Device, expressions: &[(ArcStr, Expression)]) -> Vec<Miss> {
    let failing =
        expressions.iter().filter(|(name, test)| test.passes(input(device.get(name))) == Ok(false));
    let describe = |(name, test): &(ArcStr, Expression)| {
        let actual = device.get(name).map_or("absent".into(), |value| quoted(value));
        let own_name = ["name", "address"].into_iter().find_map(|key| device.get(key));
        let device = shown(&own_name.map_or_else(|| device.to_string(), ArcStr::to_string));
        Miss { device, ..miss(&format!("{name} {test}"), &actual) }
    };
    failing.take(MOST_SHOWN).map(describe).collect()
}
