//! The ways to sort nodes into groups, which charts count and lists filter by.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_hardware::words::clean;
use muster_hardware::{LossKind, cpu_model, gpu_product, model, os_name};
use muster_model::text::quoted;
use muster_model::{Derived, Source};
use muster_parts::port;
use muster_proto::v1::{Disk, Inventory, MemoryModule, Network};
use muster_rules::Kind;
use muster_tables::part::Part;
use muster_units::link_speed;
use rustc_hash::FxHashMap;

use muster_fleet::error::{Error, Result};
use muster_fleet::state::Node;

pub const STATUSES: [&str; 7] =
    ["Ready", "Unreachable", "Cordoned", "Tainted", "Drift", "Mismatch", "Fault"];
const MOST_TESTS: usize = 32;
const NOT_REPORTED: &str = "Not reported";
const NO_LINK: &str = "No link";

/// A node may be in several groups of one facet, or in none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Facet {
    Status,
    Drift,
    Cpu,
    Gpu,
    Disk,
    Dimm,
    Link,
    Model,
    Os,
    Kernel,
    /// The rules, groups and specs that it has something from, as `rule/NAME` and the like.
    Rule,
    /// Those that fail on it, or that it is not known to meet.
    Failing,
}

impl Facet {
    pub const ALL: [Self; 12] = [
        Self::Status,
        Self::Drift,
        Self::Cpu,
        Self::Gpu,
        Self::Disk,
        Self::Dimm,
        Self::Link,
        Self::Model,
        Self::Os,
        Self::Kernel,
        Self::Rule,
        Self::Failing,
    ];

    /// Its name in a request.
    pub fn field(self) -> &'static str {
        [
            "status", "drift", "cpu", "gpu", "disk", "dimm", "link", "model", "os", "kernel",
            "rule", "failing",
        ][self as usize]
    }

    pub fn title(self) -> &'static str {
        [
            "Status",
            "Drift",
            "CPU",
            "GPU",
            "Disk",
            "Memory module",
            "Fastest link",
            "Machine",
            "OS",
            "Kernel",
            "Under",
            "Failing",
        ][self as usize]
    }

    /// The name of one of its groups, for people.
    pub fn caption(self, group: &str) -> &str {
        match group {
            _ if self != Self::Drift => group,
            "cpu" => "Fewer CPUs",
            "memory" => "Less memory",
            "gpu" => "Lost a GPU",
            "nic" => "Lost a NIC",
            "disk" => "Lost a disk",
            "link" => "Slower link",
            "pcie" => "Narrower PCIe link",
            _ => group,
        }
    }
}

#[derive(Clone, Default, PartialEq, Eq, Hash)]
pub struct Group {
    pub name: String,
    /// Cores or parts.
    pub amount: u64,
    /// Orders groups that have an order of their own.
    pub rank: u32,
}

impl Group {
    fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }

    fn reported(name: Option<String>) -> Self {
        Self::new(name.as_deref().filter(|it| !it.is_empty()).unwrap_or(NOT_REPORTED))
    }
}

/// Finds a node's groups. Like machines share their sections, so each is decoded once.
#[derive(Default)]
pub struct Sorter(FxHashMap<(Facet, [usize; 2]), Vec<Group>>);

impl Sorter {
    /// Every node that it is shown must outlive it, since it knows sections by their addresses.
    pub fn groups(&mut self, node: &Node, facet: Facet) -> Cow<'_, [Group]> {
        let (kind, read): (_, fn(Inventory) -> Vec<Group>) = match facet {
            Facet::Status => return statuses(node).map(Group::new).collect(),
            Facet::Drift => return losses(node).map(Group::new).collect(),
            Facet::Rule | Facet::Failing => {
                let result = self.0.entry((facet, result_address(&node.derived)));
                return Cow::Borrowed(result.or_insert_with(|| objects(&node.derived, facet)));
            }
            Facet::Cpu => ("cpu", |it| {
                let amount = it.cpu.as_ref().and_then(|cpu| cpu.cores).unwrap_or(0).into();
                vec![Group { amount, ..Group::reported(it.cpu.as_ref().map(cpu_model)) }]
            }),
            Facet::Gpu => ("gpu", |it| parts(it, gpu_product)),
            Facet::Disk => ("storage", |it| parts(it, |disk: &Disk| clean(&disk.model))),
            Facet::Dimm => {
                ("memory", |it| parts(it, |module: &MemoryModule| clean(&module.part_number)))
            }
            Facet::Link => ("network", |it| vec![fastest_link(it.network.as_ref())]),
            Facet::Model => ("system", |it| vec![Group::reported(it.system.as_ref().map(model))]),
            Facet::Os => ("system", |it| vec![Group::reported(it.system.as_ref().map(os_name))]),
            Facet::Kernel => {
                ("kernel", |it| vec![Group::reported(it.kernel.map(|it| clean(&it.release)))])
            }
        };
        let section = node.sections.iter().find(|section| section.id.kind == kind);
        let decode = || read(section.map(|it| it.completed()).unwrap_or_default());
        Cow::Borrowed(
            self.0
                .entry((facet, [section.map_or(0, |it| Arc::as_ptr(it).addr()), 0]))
                .or_insert_with(decode),
        )
    }
}

/// Nodes with the same one have the same from every rule.
pub fn result_address(derived: &Derived) -> [usize; 2] {
    [Arc::as_ptr(derived.labels.shared()).addr(), Arc::as_ptr(&derived.details).addr()]
}

/// Where each of a node's labels, taints, annotations and resources comes from.
pub fn sources(derived: &Derived) -> impl Iterator<Item = &Source> {
    let texts = derived.annotations.values().chain(derived.extended_resources.values());
    (derived.labels.iter().map(|(_, label)| &label.source))
        .chain(derived.taints.iter().map(|taint| &taint.source))
        .chain(texts.map(|text| &text.source))
}

fn objects(derived: &Derived, facet: Facet) -> Vec<Group> {
    let mut objects = BTreeSet::new();
    if facet == Facet::Rule {
        objects.extend(sources(derived).filter_map(|it| Some((Kind::Rule, it.rule_names()?.0))));
        objects.extend(derived.groups.iter().map(|name| (Kind::Group, name.as_str())));
        objects.extend(derived.specs.iter().map(|name| (Kind::Spec, name.as_str())));
    } else {
        let failing = derived.problems.iter().filter_map(|it| it.source.rule_names());
        objects.extend(failing.flat_map(|(name, _)| [(Kind::Rule, name), (Kind::Group, name)]));
        objects.extend(derived.mismatches.iter().map(|it| (Kind::Spec, it.spec.as_str())));
    }
    objects.into_iter().map(|(kind, name)| Group::new(&format!("{}/{name}", kind.noun()))).collect()
}

/// Tests of a node that no label selector can make.
#[derive(Clone, Default)]
pub struct Having {
    /// Parts of its name, in lower case.
    pub names: Vec<String>,
    pub groups: Vec<(Facet, String)>,
}

impl Having {
    /// Each test is `FIELD=VALUE`.
    pub fn read(tests: &[String]) -> Result<Self> {
        let refuse = |message| Err(Error::invalid("having", message));
        if tests.len() > MOST_TESTS {
            return refuse(format!("give at most {MOST_TESTS} tests"));
        }
        let mut having = Self::default();
        for test in tests {
            let (field, value) = test.split_once('=').unwrap_or_default();
            let closed = |values: &[&str]| {
                values
                    .iter()
                    .find(|it| it.eq_ignore_ascii_case(value))
                    .map(|it| it.to_string())
                    .ok_or_else(|| {
                        Error::invalid(
                            "having",
                            format!(
                                "{} is no {field}; use one of {}",
                                quoted(value),
                                values.join(", ")
                            ),
                        )
                    })
            };
            match Facet::ALL.into_iter().find(|facet| facet.field() == field) {
                Some(Facet::Status) => having.groups.push((Facet::Status, closed(&STATUSES)?)),
                Some(Facet::Drift) => having
                    .groups
                    .push((Facet::Drift, closed(&LossKind::ALL.map(LossKind::as_str))?)),
                Some(facet) => having.groups.push((facet, value.into())),
                None if field == "name" => having.names.push(value.to_lowercase()),
                None => {
                    let fields = Facet::ALL.map(Facet::field).join(", ");
                    return refuse(format!(
                        "write {} as FIELD=VALUE, with one of name, {fields}",
                        quoted(test)
                    ));
                }
            }
        }
        Ok(having)
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.groups.is_empty()
    }

    pub fn admits_name(&self, name: &str) -> bool {
        self.names.iter().all(|part| name.contains(part))
    }

    pub fn admits(&self, node: &Node, sorter: &mut Sorter) -> bool {
        self.admits_name(&node.name)
            && self.groups.iter().all(|(facet, wanted)| {
                sorter.groups(node, *facet).iter().any(|it| it.name == *wanted)
            })
    }
}

fn statuses(node: &Node) -> impl Iterator<Item = &'static str> {
    let holds = [
        !node.unreachable,
        node.unreachable,
        node.operator.unschedulable,
        !node.derived.taints.is_empty(),
        node.baseline.has_losses(),
        node.derived.shortfalls().next().is_some(),
        node.findings.counts()[0] > 0,
    ];
    STATUSES.into_iter().zip(holds).filter_map(|(name, holds)| holds.then_some(name))
}

fn losses(node: &Node) -> impl Iterator<Item = &'static str> {
    let has = |kind: &LossKind| node.baseline.loss_kinds().any(|lost| lost == *kind);
    LossKind::ALL.into_iter().filter(has).map(LossKind::as_str)
}

fn parts<T: Part>(inventory: Inventory, model: fn(&T) -> String) -> Vec<Group> {
    let mut counts = BTreeMap::new();
    for part in T::all(inventory) {
        *counts.entry(model(&part)).or_default() += 1;
    }
    let group = |(name, amount)| Group { amount, ..Group::reported(Some(name)) };
    counts.into_iter().map(group).collect()
}

fn fastest_link(network: Option<&Network>) -> Group {
    let Some(network) = network else { return Group::new(NOT_REPORTED) };
    let live = port::own(network).filter(|it| port::is_up(it));
    match live.map(|port| port.speed_mbps).max() {
        Some(Some(mbps)) => Group { rank: mbps, ..Group::new(&link_speed(mbps)) },
        Some(None) => Group::new(NOT_REPORTED),
        None => Group::new(NO_LINK),
    }
}
