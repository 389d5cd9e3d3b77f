//! Slurm's node lines, `gres.conf` and `topology.conf`, and which nodes to drain there.

use std::collections::{BTreeMap, BTreeSet};

use muster_model::Quantity;
use muster_parts::gpu::{AMD, NVIDIA};
use muster_proto::v1::{GpuDevice, Inventory, Node};

use crate::{Network, address_in, short_key, telling_labels};

pub const FIELDS: &str = "labels,label_sources,allocatable,inventory.cpu,inventory.gpu,inventory.identity,inventory.memory";
pub const DRAIN_FIELDS: &str = "taints,holds,ready,capacity";
/// The labels that name a node's switch, if none is asked for. The first that any node has is used.
const SWITCH_KEYS: [&str; 2] = ["muster/leaf-switch", "rack"];
/// Marks a drain as Muster's.
const OWN_REASON: &str = "muster: ";
const LONGEST_REASON: usize = 200;

#[derive(Default)]
pub struct Configuration {
    pub nodes: String,
    pub gres: String,
    /// Nodes that do not run Linux, or have reported no processors.
    pub left_out: Vec<String>,
    switch_keys: Vec<String>,
    network: Option<Network>,
    /// Each node, with its value for each of the keys.
    switches: Vec<(String, Vec<Option<String>>)>,
}

/// Slurm reads much punctuation as an operator or a separator.
fn word(text: &str) -> String {
    text.replace(|c: char| !c.is_ascii_alphanumeric() && !"-_.".contains(c), "_")
}

impl Configuration {
    pub fn new(switch_key: Option<String>, network: Option<Network>) -> Self {
        let switch_keys =
            switch_key.map_or_else(|| SWITCH_KEYS.map(String::from).into(), |key| vec![key]);
        Self { switch_keys, network, ..Self::default() }
    }

    pub fn add(&mut self, node: &Node) {
        let (name, inventory) = (&node.name, muster_parts::as_judged(node).unwrap_or_default());
        let is_linux = node.labels.get("kubernetes.io/os").is_none_or(|os| os == "linux");
        let Some(processors) = Processors::of(&inventory).filter(|_| is_linux) else {
            return self.left_out.push(name.clone());
        };
        let mut line = format!("NodeName={name}");
        line.extend(address_in(node, self.network).map(|address| format!(" NodeAddr={address}")));
        line += &processors.in_words();
        // Slurm drains a node that has less than its line says, and MemTotal differs a little at each boot.
        let memory = node.allocatable.get("memory").and_then(|it| it.parse::<Quantity>().ok());
        line.extend(
            memory.map(|it| format!(" RealMemory={}", ((it.units() >> 20) * 99 / 100).max(1))),
        );
        let counts = self.add_cards(name, &inventory, &processors);
        line.extend((!counts.is_empty()).then(|| format!(" Gres={}", counts.join(","))));
        let feature = |(key, value): (&String, &String)| match value.as_str() {
            "" | "true" => word(short_key(key)),
            _ => word(&format!("{}_{value}", key.rsplit('/').next().unwrap_or(key))),
        };
        let features: BTreeSet<_> = telling_labels(node).map(feature).collect();
        line.extend(
            (!features.is_empty())
                .then(|| format!(" Features={}", Vec::from_iter(features).join(","))),
        );
        self.nodes += &(line + "\n");
        self.switches.push((
            name.clone(),
            self.switch_keys.iter().map(|key| node.labels.get(key).cloned()).collect(),
        ));
    }

    /// Adds the lines of `gres.conf`, and gives each type with its count. A sick card stays listed: its
    /// node is drained instead, which needs no new configuration.
    fn add_cards(
        &mut self,
        name: &str,
        inventory: &Inventory,
        processors: &Processors,
    ) -> Vec<String> {
        let is_for_work = |card: &&GpuDevice| {
            [NVIDIA, AMD].contains(&&*card.vendor_id)
                && !card.excluded
                && !muster_parts::pci::is_lending(&card.driver)
                && (!card.integrated || !card.compute_partition.is_empty())
        };
        let cards: Vec<_> =
            inventory.gpu.iter().flat_map(|gpu| &gpu.devices).filter(is_for_work).collect();
        let is_device = |card: &&GpuDevice| {
            card.device_file
                .strip_prefix("/dev/")
                .is_some_and(|it| word(&it.replace('/', "-")) == it.replace('/', "-"))
        };
        let mut counts = BTreeMap::<_, usize>::new();
        cards.iter().for_each(|card| *counts.entry(card_type(card)).or_default() += 1);
        if cards.iter().all(is_device) {
            for card in &cards {
                let cores = processors.cores_near(card, inventory).unwrap_or_default();
                self.gres += &format!(
                    "NodeName={name} Name=gpu Type={} File={}{cores}\n",
                    card_type(card),
                    card.device_file
                );
            }
        } else {
            // Without a driver's word on the files, slurmd must find them.
            let library = if cards[0].vendor_id == AMD { "rsmi" } else { "nvml" };
            self.gres += &format!("NodeName={name} AutoDetect={library}\n");
        }
        counts.into_iter().map(|(kind, count)| format!("gpu:{kind}:{count}")).collect()
    }

    /// One switch for each value of the label, and one above them all.
    pub fn topology(&self) -> String {
        let is_used =
            |place: &usize| self.switches.iter().any(|(_, values)| values[*place].is_some());
        let place = (0..self.switch_keys.len()).find(is_used).unwrap_or(0);
        let mut leaves = BTreeMap::<_, Vec<&str>>::new();
        for (name, values) in &self.switches {
            leaves
                .entry(
                    values[place]
                        .as_deref()
                        .filter(|it| !it.is_empty())
                        .unwrap_or("muster_unknown"),
                )
                .or_default()
                .push(name);
        }
        let lines = leaves
            .iter()
            .map(|(switch, names)| format!("SwitchName={switch} Nodes={}\n", names.join(",")));
        let root = (leaves.len() > 1).then(|| {
            format!(
                "SwitchName=muster_root Switches={}\n",
                Vec::from_iter(leaves.keys().copied()).join(",")
            )
        });
        lines.chain(root).collect()
    }
}

/// Such as `h100`. It is part of the name that Slurm's own detection gives, as that requires.
fn card_type(card: &GpuDevice) -> String {
    let product = card.product.to_lowercase();
    // The PCI database writes "GH100 [H100 SXM5 80GB]".
    let product = product.split_once('[').map_or(&*product, |(_, name)| name);
    let mut words = product.split(|c: char| !c.is_ascii_alphanumeric());
    words
        .find(|it| it.contains(char::is_numeric))
        .map_or_else(|| word(&format!("{}_{}", card.vendor_id, card.device_id)), String::from)
}

struct Processors {
    threads: u32,
    /// Sockets, and cores in each. Absent if they do not divide evenly, as with unlike cores.
    shape: Option<(u32, u32)>,
}

impl Processors {
    fn of(inventory: &Inventory) -> Option<Self> {
        let cpu = inventory.cpu.as_ref()?;
        let threads = cpu.threads.or(cpu.cores).filter(|count| *count > 0)?;
        let divides = |(sockets, cores): &(u32, u32)| {
            cores.checked_rem(*sockets) == Some(0) && threads.checked_rem(*cores) == Some(0)
        };
        Some(Self {
            threads,
            shape: cpu
                .sockets
                .zip(cpu.cores)
                .filter(divides)
                .map(|(sockets, cores)| (sockets, cores / sockets)),
        })
    }

    fn in_words(&self) -> String {
        let shape = self.shape.map(|(sockets, cores)| {
            format!(
                " Sockets={sockets} CoresPerSocket={cores} ThreadsPerCore={}",
                self.threads / (sockets * cores)
            )
        });
        format!(" CPUs={}{}", self.threads, shape.unwrap_or_default())
    }

    /// Slurm numbers cores socket by socket.
    fn cores_near(&self, card: &GpuDevice, inventory: &Inventory) -> Option<String> {
        let numa_node = inventory
            .memory
            .as_ref()?
            .numa_nodes
            .iter()
            .find(|it| Some(it.id) == card.numa_node)?;
        let (sockets, cores) = self.shape?;
        let socket = numa_node.socket.filter(|socket| *socket < sockets)?;
        Some(format!(" Cores={}-{}", socket * cores, (socket + 1) * cores - 1))
    }
}

/// Why Slurm should give a node no new work, if it should not. A taint that is named after one of the
/// node's resources only keeps other work off its cards, which Slurm sees to itself.
pub fn reason_to_drain(node: &Node, tolerated: &[String]) -> Option<String> {
    let is_tolerated = |key: &String| {
        node.capacity.contains_key(key)
            || tolerated.iter().any(|it| short_key(it) == short_key(key))
    };
    let taints = node
        .taints
        .iter()
        .filter(|taint| taint.effect != "PreferNoSchedule" && !is_tolerated(&taint.key));
    let holds = node.holds.iter().map(|hold| format!("hold {}", hold.name));
    let causes: BTreeSet<_> =
        taints.map(|taint| short_key(&taint.key).to_owned()).chain(holds).collect();
    let mut reason = [OWN_REASON, &Vec::from_iter(causes.iter().cloned()).join(", ")].concat();
    reason.truncate(reason.floor_char_boundary(LONGEST_REASON));
    (!causes.is_empty()).then(|| reason.trim_end().into())
}

#[derive(Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Update {
    Drain(String),
    Resume,
}

/// What to do to a node that has `given` as its reason in Slurm, or none. Anyone else's reason is left alone.
pub fn update(wanted: Option<&str>, given: Option<&str>) -> Option<Update> {
    match (wanted, given) {
        (_, Some(given)) if !given.starts_with(OWN_REASON) => None,
        _ if wanted == given => None,
        (Some(reason), _) => Some(Update::Drain(reason.into())),
        (None, _) => Some(Update::Resume),
    }
}
