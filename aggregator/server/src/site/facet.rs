//! The ways to sort nodes into groups, which the charts count and the list filters by.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::Arc;

use muster_hardware::words::clean;
use muster_hardware::{LossKind, cpu_model, gpu_product, model, os_name};
use muster_parts::port;
use muster_proto::v1::{Gpu, Inventory, Network};
use muster_units::link_speed;
use rustc_hash::FxHashMap;

use muster_fleet::state::{Node, Section};

const NOT_REPORTED: &str = "Not reported";
const NO_LINK: &str = "No link";

/// A node may be in several groups of one facet, or in none.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub enum Facet {
    Status,
    Drift,
    Cpu,
    Gpu,
    Link,
    Model,
    Os,
    Kernel,
}

impl Facet {
    pub const ALL: [Self; 8] = [
        Self::Status,
        Self::Drift,
        Self::Cpu,
        Self::Gpu,
        Self::Link,
        Self::Model,
        Self::Os,
        Self::Kernel,
    ];

    /// Its name in a query string.
    pub fn field(self) -> &'static str {
        ["status", "drift", "cpu", "gpu", "link", "model", "os", "kernel"][self as usize]
    }

    pub fn title(self) -> &'static str {
        ["Status", "Drift", "CPU", "GPU", "Fastest link", "Machine", "OS", "Kernel"][self as usize]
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

#[derive(Clone, Default)]
pub struct Group {
    pub name: String,
    /// Cores or cards.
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
pub struct Sorter(FxHashMap<(Facet, Option<*const Section>), Vec<Group>>);

impl Sorter {
    /// Every node that it is shown must outlive it, since it knows sections by their addresses.
    pub fn groups(&mut self, node: &Node, facet: Facet) -> Cow<'_, [Group]> {
        let (kind, read): (_, fn(Inventory) -> Vec<Group>) = match facet {
            Facet::Status => return statuses(node).map(Group::new).collect(),
            Facet::Drift => return losses(node).map(Group::new).collect(),
            Facet::Cpu => ("cpu", |it| {
                let amount = it.cpu.as_ref().and_then(|cpu| cpu.cores).unwrap_or(0).into();
                vec![Group { amount, ..Group::reported(it.cpu.as_ref().map(cpu_model)) }]
            }),
            Facet::Gpu => ("gpu", |it| cards(&it.gpu.unwrap_or_default())),
            Facet::Link => ("network", |it| vec![fastest_link(it.network.as_ref())]),
            Facet::Model => ("system", |it| vec![Group::reported(it.system.as_ref().map(model))]),
            Facet::Os => ("system", |it| vec![Group::reported(it.system.as_ref().map(os_name))]),
            Facet::Kernel => {
                ("kernel", |it| vec![Group::reported(it.kernel.map(|it| clean(&it.release)))])
            }
        };
        let section = node.sections.iter().find(|section| section.id.kind == kind);
        let decode = || read(section.map(|it| it.completed()).unwrap_or_default());
        Cow::Borrowed(self.0.entry((facet, section.map(Arc::as_ptr))).or_insert_with(decode))
    }
}

pub fn statuses(node: &Node) -> impl Iterator<Item = &'static str> {
    let statuses = [
        ("Ready", !node.unreachable),
        ("Unreachable", node.unreachable),
        ("Cordoned", node.operator.unschedulable),
        ("Tainted", !node.derived.taints.is_empty()),
        ("Drift", node.baseline.has_losses()),
        ("Mismatch", node.derived.shortfalls().next().is_some()),
        ("Fault", node.findings.counts()[0] > 0),
    ];
    statuses.into_iter().filter_map(|(name, holds)| holds.then_some(name))
}

fn losses(node: &Node) -> impl Iterator<Item = &'static str> {
    let has = |kind: &LossKind| node.baseline.loss_kinds().any(|lost| lost == *kind);
    LossKind::ALL.into_iter().filter(has).map(LossKind::as_str)
}

fn cards(gpu: &Gpu) -> Vec<Group> {
    let mut counts = BTreeMap::new();
    for device in &gpu.devices {
        *counts.entry(gpu_product(device)).or_default() += 1;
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
