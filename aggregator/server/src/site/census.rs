//! Counts the fleet for the charts, by the same facets that filter the list of nodes.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Bound;
use std::sync::Arc;
use std::time::{Duration, Instant};

use muster_hardware::words::clean;
use muster_hardware::{cpu_model, gpu_product, model, os_name};
use muster_proto::v1::Inventory;
use rustc_hash::FxHashMap;
use tokio::sync::Semaphore;

use super::Site;
use super::words::link_speed;
use crate::error::{Error, Result};
use crate::state::{Node, Section};
use crate::view::View;

/// Commits wait while nodes are copied out of the view, so it is done a few at a time.
const NODES_PER_LOCK: usize = 1000;
/// A fleet that never stops changing is counted for at most one part in this many of the time.
const REST_FACTOR: u32 = 10;
/// A count that is quicker than this is not worth being out of date for.
const QUICK_COUNT: Duration = Duration::from_millis(20);
const TROUBLED_SHOWN: usize = 8;

const NOT_REPORTED: &str = "Not reported";
const NO_LINK: &str = "No link";

/// A way to sort nodes into groups. A node may be in several, or in none.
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

    /// Its field in a query string, its title, and the section that it reads.
    pub fn names(self) -> (&'static str, &'static str, Option<&'static str>) {
        match self {
            Self::Status => ("status", "Status", None),
            Self::Drift => ("drift", "Drift", None),
            Self::Cpu => ("cpu", "CPU", Some("cpu")),
            Self::Gpu => ("gpu", "GPU", Some("gpu")),
            Self::Link => ("link", "Fastest link", Some("network")),
            Self::Model => ("model", "Machine", Some("system")),
            Self::Os => ("os", "OS", Some("system")),
            Self::Kernel => ("kernel", "Kernel", Some("kernel")),
        }
    }

    fn groups_of_section(self, inventory: Inventory) -> Vec<Group> {
        let named = |name: Option<String>| {
            vec![Group::new(name.as_deref().filter(|it| !it.is_empty()).unwrap_or(NOT_REPORTED))]
        };
        match (self, inventory.network) {
            (Self::Cpu, _) => {
                let cores = inventory.cpu.as_ref().and_then(|cpu| cpu.cores).unwrap_or(0);
                let groups = named(inventory.cpu.as_ref().map(cpu_model)).into_iter();
                groups.map(|group| Group { amount: cores.into(), ..group }).collect()
            }
            (Self::Gpu, _) => {
                let mut cards = BTreeMap::new();
                for device in inventory.gpu.iter().flat_map(|gpu| &gpu.devices) {
                    *cards.entry(gpu_product(device)).or_default() += 1;
                }
                cards
                    .into_iter()
                    .map(|(name, amount)| Group { amount, ..Group::new(&name) })
                    .collect()
            }
            (Self::Link, Some(network)) => {
                let live =
                    network.interfaces.iter().filter(|it| it.physical && it.operstate == "up");
                vec![match live.map(|port| port.speed_mbps).max() {
                    Some(Some(mbps)) => Group { rank: mbps, ..Group::new(&link_speed(mbps)) },
                    Some(None) => Group::new(NOT_REPORTED),
                    None => Group::new(NO_LINK),
                }]
            }
            (Self::Model, _) => named(inventory.system.as_ref().map(model)),
            (Self::Os, _) => named(inventory.system.as_ref().map(os_name)),
            (Self::Kernel, _) => named(inventory.kernel.map(|kernel| clean(&kernel.release))),
            _ => named(None),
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
    pub nodes: usize,
}

impl Group {
    fn new(name: &str) -> Self {
        Self { name: name.into(), ..Self::default() }
    }
}

/// Finds a node's groups. Like machines share their sections, so each is decoded once.
#[derive(Default)]
pub struct Sorter(FxHashMap<(Facet, Option<*const Section>), Vec<Group>>);

impl Sorter {
    /// Every node that it is shown must outlive it, since it knows sections by their addresses.
    pub fn each_group(&mut self, node: &Node, facet: Facet, mut visit: impl FnMut(&Group)) {
        let Some(kind) = facet.names().2 else {
            let names = if facet == Facet::Status { statuses(node) } else { losses(node) };
            return names.iter().for_each(|name| visit(&Group::new(name)));
        };
        let section = node.sections.iter().find(|section| section.id.kind == kind);
        let decode =
            || facet.groups_of_section(section.map(|it| it.inventory()).unwrap_or_default());
        self.0
            .entry((facet, section.map(Arc::as_ptr)))
            .or_insert_with(decode)
            .iter()
            .for_each(visit);
    }
}

pub fn statuses(node: &Node) -> Vec<String> {
    let statuses = [
        ("Ready", !node.unreachable),
        ("Unreachable", node.unreachable),
        ("Cordoned", node.operator.unschedulable),
        ("Tainted", !node.derived.taints.is_empty()),
        ("Drift", node.baseline.has_losses()),
    ];
    statuses.into_iter().filter(|(_, holds)| *holds).map(|(name, _)| name.into()).collect()
}

fn losses(node: &Node) -> Vec<String> {
    Vec::from_iter(node.baseline.losses().map(|loss| loss.kind).collect::<BTreeSet<_>>())
}

/// Runs `work` on every node, by name, holding up neither reads nor writes.
pub async fn survey<T: Send + 'static>(
    site: &Site,
    work: impl FnOnce(Vec<Arc<Node>>) -> T + Send + 'static,
) -> Result<T> {
    static TURNS: Semaphore = Semaphore::const_new(2);
    let (view, turn) = (site.shared.view.clone(), TURNS.acquire().await);
    let outcome = tokio::task::spawn_blocking(move || (work(copy_nodes(&view)), turn)).await;
    Ok(outcome.map_err(|error| Error::Internal(error.to_string()))?.0)
}

fn copy_nodes(view: &View) -> Vec<Arc<Node>> {
    let mut nodes = Vec::<Arc<Node>>::new();
    loop {
        let (before, last) = (nodes.len(), nodes.last().map(|node| node.name.clone()));
        let later = (Bound::Excluded(last.as_deref().unwrap_or_default()), Bound::Unbounded);
        let state = view.read();
        nodes
            .extend(state.nodes.range::<str, _>(later).take(NODES_PER_LOCK).map(|it| it.1.clone()));
        if nodes.len() == before {
            return nodes;
        }
    }
}

pub struct Census {
    pub node_count: usize,
    groups: BTreeMap<Facet, FxHashMap<String, Group>>,
    /// The first few nodes that are unreachable or have lost hardware.
    pub troubled: Vec<Arc<Node>>,
    pub troubled_count: usize,
    /// The view's revision and loads when counting began.
    version: (u64, u64),
    fresh_until: Instant,
}

impl Census {
    /// Those who ask while the fleet is being counted share that count.
    pub async fn current(site: &Site) -> Result<Arc<Self>> {
        let mut kept = site.census.lock().await;
        let status = site.shared.view.status();
        let version = (status.revision, status.loads);
        let holds = |it: &Arc<Self>| it.version == version || Instant::now() < it.fresh_until;
        if let Some(census) = kept.clone().filter(holds) {
            return Ok(census);
        }
        let census = survey(site, move |nodes| Self::take(&nodes, version)).await?;
        Ok(kept.insert(census.into()).clone())
    }

    fn take(nodes: &[Arc<Node>], version: (u64, u64)) -> Self {
        let (start, mut sorter) = (Instant::now(), Sorter::default());
        let mut groups = Facet::ALL.map(|facet| (facet, FxHashMap::<String, Group>::default()));
        for node in nodes {
            for (facet, groups) in &mut groups {
                sorter.each_group(node, *facet, |group| match groups.get_mut(&group.name) {
                    Some(sum) => {
                        (sum.nodes, sum.amount) = (sum.nodes + 1, sum.amount + group.amount)
                    }
                    None => {
                        drop(groups.insert(group.name.clone(), Group { nodes: 1, ..group.clone() }))
                    }
                });
            }
        }
        let troubled = nodes.iter().filter(|node| node.unreachable || node.baseline.has_losses());
        let took = Some(start.elapsed()).filter(|took| *took > QUICK_COUNT).unwrap_or_default();
        Self {
            node_count: nodes.len(),
            groups: groups.into(),
            troubled: troubled.clone().take(TROUBLED_SHOWN).cloned().collect(),
            troubled_count: troubled.count(),
            version,
            fresh_until: Instant::now() + took * REST_FACTOR,
        }
    }

    pub fn groups(&self, facet: Facet) -> impl Iterator<Item = &Group> {
        self.groups[&facet].values()
    }

    pub fn nodes_that_are(&self, status: &str) -> usize {
        self.groups[&Facet::Status].get(status).map_or(0, |group| group.nodes)
    }
}
