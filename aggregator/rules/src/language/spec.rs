//! What is particular to a `HardwareSpec`: its selector, and wanted against found.

use std::collections::BTreeMap;

use arcstr::ArcStr;
use muster_hardware::CLASS_LABEL;
use muster_model::text::printable;
use muster_model::yaml::{self, Field};
use muster_model::{Mismatch, Name, Requirement, Selector, Test};
use muster_template::Budget;

use super::expression::{Expression, Input};
use super::matching::{input, passes_in_pool};
use super::reader::Reader;
use super::{Rule, Term};
use crate::facts::{Device, Feature, NodeView};

/// Every machine has each of these features' attributes, and some of their devices.
const ALWAYS_WHOLE: [&str; 11] = [
    "cpu.info",
    "cpu.model",
    "kernel.version",
    "memory.info",
    "memory.module",
    "network.info",
    "pci.device",
    "pci.function",
    "storage.info",
    "system.bmc",
    "system.dmiid",
];
/// A device may well have none of these.
const OPTIONAL: [&str; 8] = [
    "bond_mode",
    "compute_partition",
    "master",
    "memory_partition",
    "parent",
    "sriov_numvfs",
    "sriov_totalvfs",
    "vlan_id",
];
/// The labels whose value changes when a machine lacks a part.
const OF_PARTS: [&str; 9] = [
    CLASS_LABEL,
    "amd.com/gpu.count",
    "gpu.intel.com/device.count",
    "muster/cpu-cores",
    "muster/gpu-count",
    "muster/infiniband-speed-mbps",
    "muster/memory-gib",
    "muster/nic-speed-mbps",
    "nvidia.com/gpu.count",
];
const LONGEST_TEXT: usize = 400;
const MOST_NAMED: usize = 3;

pub(super) fn read_selector(field: &Field, reader: &mut Reader) -> yaml::Result<Selector> {
    let selector = selector_in(field)?;
    let pinned = selector.0.iter().filter(|it| matches!(it.test, Test::In(_)));
    for key in pinned.map(|it| it.key.as_str()).filter(|key| OF_PARTS.contains(key)) {
        let why = "so a machine that lacks a part would not be judged; select by its model or pool";
        reader.suspect(field, format_args!("{key} follows from the parts, {why}"));
    }
    Ok(selector)
}

/// Reads kubectl's `-l` form, a map of labels, or `matchLabels` and `matchExpressions`.
fn selector_in(field: &Field) -> yaml::Result<Selector> {
    if !field.is_map() {
        return field.parse();
    }
    let mut labels = Some(field.clone());
    let mut requirements = Vec::new();
    if field.entry("matchLabels")?.or(field.entry("matchExpressions")?).is_some() {
        field.allow_only(&["matchLabels", "matchExpressions"])?;
        labels = field.get("matchLabels")?;
        requirements = field
            .items_of("matchExpressions")?
            .iter()
            .map(read_requirement)
            .collect::<yaml::Result<_>>()?;
        if labels.is_none() && requirements.is_empty() {
            return Err(field.error("is empty; for every node, write selector: {}"));
        }
    }
    for (key, value) in
        labels.iter().map(Field::entries).collect::<yaml::Result<Vec<_>>>()?.into_iter().flatten()
    {
        let key = key.parse().map_err(|why| value.error(why))?;
        requirements.push(Requirement { key, test: Test::In(vec![value.parse()?]) });
    }
    Ok(Selector(requirements))
}

fn read_requirement(field: &Field) -> yaml::Result<Requirement> {
    field.allow_only(&["key", "operator", "values"])?;
    let operator = field.require("operator")?;
    let values = || {
        let list = field.require("values")?;
        let values: Vec<_> =
            list.items()?.map(|value| value.parse()).collect::<yaml::Result<_>>()?;
        if values.is_empty() { Err(list.error("is empty")) } else { Ok(values) }
    };
    let test = match operator.text()? {
        "In" => Test::In(values()?),
        "NotIn" => Test::NotIn(values()?),
        "Exists" => Test::Exists,
        "DoesNotExist" => Test::DoesNotExist,
        _ => return Err(operator.error("use In, NotIn, Exists or DoesNotExist")),
    };
    Ok(Requirement { key: field.require("key")?.parse()?, test })
}

/// How a term, or a list of them, fails.
#[derive(Default)]
struct Miss {
    wanted: String,
    found: String,
    is_certain: bool,
}

impl Rule {
    /// As a requirement of `spec`; `None` if the node meets it.
    pub(crate) fn mismatch(
        &self,
        spec: &Name,
        node: &NodeView,
        budget: &mut Budget,
    ) -> Option<Mismatch> {
        budget.start_rule();
        let mut miss_of = |terms: &[Term]| {
            let misses: Vec<_> = terms.iter().filter_map(|term| term.miss(node, budget)).collect();
            let is_certain = misses.iter().any(|miss| miss.is_certain);
            joined(misses, "; ", is_certain)
        };
        let branches: Option<Vec<_>> =
            self.match_any.iter().map(|branch| miss_of(&branch.match_features)).collect();
        let of_branches = branches.and_then(|misses| {
            let is_certain = misses.iter().all(|miss| miss.is_certain);
            joined(misses, ", or ", is_certain)
        });
        let misses: Vec<_> = miss_of(&self.match_features).into_iter().chain(of_branches).collect();
        let is_certain = misses.iter().any(|miss| miss.is_certain);
        let miss = joined(misses, "; ", is_certain)?;
        let shown =
            |text: &str| printable(&text[..text.floor_char_boundary(LONGEST_TEXT)]).into_owned();
        let [requirement, wanted, found] =
            [&self.name, &miss.wanted, &miss.found].map(|text| shown(text));
        Some(Mismatch { spec: spec.clone(), requirement, wanted, found, unknown: !is_certain })
    }
}

fn joined(misses: Vec<Miss>, separator: &str, is_certain: bool) -> Option<Miss> {
    let (wanted, mut found): (Vec<_>, Vec<_>) =
        misses.into_iter().map(|miss| (miss.wanted, miss.found)).unzip();
    found.dedup();
    (!wanted.is_empty()).then(|| Miss {
        wanted: wanted.join(separator),
        found: found.join("; "),
        is_certain,
    })
}

type Tests<'a> = &'a [(ArcStr, Expression)];

/// Whether a device lacks an attribute only because it could not be read, which says nothing of the machine.
fn is_unread(device: &Device, name: &str) -> bool {
    let is_down = device.get("operstate").is_some_and(|it| it.ends_with("down"))
        || device.get("state").is_some_and(|it| it != "ACTIVE");
    device.get(name).is_none()
        && !OPTIONAL.contains(&name)
        && !(is_down && ["speed_mbps", "rate_mbps"].contains(&name))
}

fn in_words<'a>(tests: impl Iterator<Item = &'a (ArcStr, Expression)>) -> String {
    tests.map(|(name, test)| format!("{name} {}", test.in_words())).collect::<Vec<_>>().join(", ")
}

impl Term {
    fn miss(&self, node: &NodeView, budget: &mut Budget) -> Option<Miss> {
        let outcome = self.matches(node, None, budget);
        let tests = self.match_expressions.as_deref().unwrap_or_default();
        if outcome == Ok(true) && self.match_count.is_none() {
            return None;
        }
        let name_test = self.match_name.iter().map(|test| format!("a name {}", test.in_words()));
        let wanted = Vec::from_iter(
            Some(in_words(tests.iter())).filter(|it| !it.is_empty()).into_iter().chain(name_test),
        );
        let wanted = match (&self.match_count, wanted.join(", ")) {
            (Some(count), tests) if count.in_words() == "0" => {
                format!("no {} with {tests}", self.feature)
            }
            (Some(count), tests) if tests.is_empty() => {
                format!("{} x {}", count.in_words(), self.feature)
            }
            (Some(count), tests) => format!("{} x {} with {tests}", count.in_words(), self.feature),
            (None, tests) => format!("{} {tests}", self.feature),
        };
        Some(match (outcome, node.feature(&self.lower_case_feature)) {
            // A test that cannot be run is the spec's fault.
            (Err(why), _) => Miss { wanted, found: why, is_certain: false },
            (_, None) => Miss { wanted, found: "no report of it".into(), is_certain: false },
            (_, Some(Feature { flags: None, attributes: None, devices, .. }))
                if devices.is_empty() && self.is_always_whole() =>
            {
                Miss { wanted, found: "no report of it".into(), is_certain: false }
            }
            (_, Some(feature)) if feature.flags.is_none() && feature.attributes.is_none() => {
                Miss { wanted, ..self.miss_of_devices(tests, feature, budget)? }
            }
            (Ok(true), _) => return None,
            (_, Some(feature)) => self.miss_of_pool(tests, feature).unwrap_or_else(|| {
                let count = self.select(feature, budget).map_or(0, |selected| selected.len());
                Miss { wanted, found: count.to_string(), is_certain: true }
            }),
        })
    }

    fn is_always_whole(&self) -> bool {
        ALWAYS_WHOLE.contains(&&*self.lower_case_feature)
    }

    fn miss_of_pool(&self, tests: Tests, feature: &Feature) -> Option<Miss> {
        let is_unread = |name: &str| self.is_always_whole() && feature.attribute(name).is_none();
        let fails = |(name, test): &&(ArcStr, Expression)| {
            passes_in_pool(name, test, feature, None) == Ok(false)
        };
        let failing: Vec<_> = tests.iter().filter(fails).collect();
        let found = failing.iter().map(|(name, _)| match feature.attribute(name) {
            Some(value) => format!("{name} {value}"),
            None if feature.has_flag(name) => format!("{name} present"),
            None if is_unread(name) => format!("{name} not reported"),
            None => format!("no {name}"),
        });
        (!failing.is_empty()).then(|| Miss {
            wanted: format!("{} {}", self.feature, in_words(failing.iter().copied())),
            found: found.collect::<Vec<_>>().join(", "),
            is_certain: failing.iter().any(|(name, _)| !is_unread(name)),
        })
    }

    /// `None` if the term holds, whatever the values that have not been read may be.
    fn miss_of_devices(
        &self,
        tests: Tests,
        feature: &Feature,
        budget: &mut Budget,
    ) -> Option<Miss> {
        let failing = |device: &Device| {
            Vec::from_iter(
                tests
                    .iter()
                    .filter(|(name, test)| test.passes(input(device.get(name))) != Ok(true))
                    .map(|it| &it.0),
            )
        };
        let others: Vec<_> = feature
            .devices
            .iter()
            .map(|it| (it, failing(it)))
            .filter(|it| !it.1.is_empty())
            .collect();
        let unread = others
            .iter()
            .filter(|(device, names)| names.iter().all(|name| is_unread(device, name)));
        let selected = self.select(feature, budget).unwrap_or_default();
        let passes = |count: usize| {
            self.match_count
                .as_ref()
                .map_or(count > 0, |test| test.passes(Input::Value(&count.to_string())) == Ok(true))
        };
        let mut possible = selected.len()..=selected.len() + unread.count();
        if self.match_count.is_some() && possible.clone().all(passes) {
            return None;
        }
        let details = if !passes(selected.len())
            && self.match_count.is_some()
            && (0..selected.len()).any(passes)
        {
            grouped(selected.iter().map(|device| (device, tests.iter().map(|it| &it.0).collect())))
        } else {
            // Those that come nearest, unless they have nothing of what is asked for.
            let fewest = others
                .iter()
                .map(|(_, names)| names.len())
                .min()
                .filter(|fewest| *fewest < tests.len() || tests.len() == 1);
            grouped(others.iter().filter(|(_, names)| Some(names.len()) == fewest).cloned())
        };
        let is_certain = self.match_name.is_some() || !possible.any(passes);
        Some(Miss { found: format!("{}{details}", selected.len()), is_certain, ..Miss::default() })
    }
}

/// Devices by their values for some names, such as ` (eth0, eth1: speed_mbps 1000)`.
fn grouped<'a>(devices: impl Iterator<Item = (&'a Device, Vec<&'a ArcStr>)>) -> String {
    let mut groups = BTreeMap::<String, Vec<&str>>::new();
    for (device, names) in devices {
        let values = names
            .iter()
            .map(|name| format!("{name} {}", device.get(name).map_or("not reported", |it| it)));
        let own_name =
            ["name", "address", "locator", "device"].into_iter().find_map(|key| device.get(key));
        groups
            .entry(values.collect::<Vec<_>>().join(", "))
            .or_default()
            .push(own_name.map_or("one", |it| it));
    }
    let groups = groups.into_iter().take(MOST_NAMED).map(|(values, names)| match names.len() {
        ..=MOST_NAMED => format!("{}: {values}", names.join(", ")),
        count => format!("{count} with {values}"),
    });
    Some(groups.collect::<Vec<_>>().join("; "))
        .filter(|it| !it.is_empty())
        .map(|it| format!(" ({it})"))
        .unwrap_or_default()
}
