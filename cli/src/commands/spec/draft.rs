//! Writes the spec that one machine meets.

use std::collections::BTreeMap;
use std::process::ExitCode;

use anyhow::Result;
use muster_model::{Name, Selector};
use muster_parts::{disk, memory, port};
use muster_proto::v1::{Inventory, Node, PciDevice};
use muster_rules::Kind;

use crate::client::Client;
use crate::console;
use crate::exit::usage;
use crate::resources::node;

const MODEL_LABEL: &str = "node.kubernetes.io/instance-type";

/// Print a spec that asks for what a good machine has
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster spec from gpu01 -l pool=training --name h100")]
pub struct Args {
    /// NAME or node/NAME
    node: String,
    /// The nodes that must meet it [default: those of the same model]
    #[arg(short = 'l', long)]
    selector: Option<Selector>,
    /// The spec's name [default: like-NODE]
    #[arg(long)]
    name: Option<Name>,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let node = node::fetch(client, node::bare_name(&self.node))?;
        let selector =
            self.selector.map(|it| it.to_string()).map_or_else(|| same_model(&node), Ok)?;
        crate::selector::check_on_nodes(client, &selector)?;
        if let Some(condition) = node.conditions.iter().find(|it| it.r#type != "SpecMismatch") {
            console::warn(format_args!(
                "{} may not be a good machine: {}: {}",
                node.name, condition.r#type, condition.message
            ));
        }
        let name = self.name.map_or_else(|| format!("like-{}", node.name), |name| name.to_string());
        outln!("apiVersion: {}\nkind: {}", Kind::Spec.api_versions()[0], Kind::Spec.as_str());
        outln!("metadata:\n  name: {}\nspec:\n  selector: {}", text(&name), text(&selector));
        let requirements = requirements(&muster_parts::as_judged(&node).unwrap_or_default());
        outln!("  requirements:{}", if requirements.is_empty() { " []" } else { "" });
        for (name, terms) in requirements {
            out!("    - name: {name}\n      matchFeatures:\n{}", terms.concat());
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Not the hardware class, which a machine with a missing card has left.
fn same_model(node: &Node) -> Result<String> {
    let model = node.labels.get(MODEL_LABEL).map(|model| format!("{MODEL_LABEL}={model}"));
    model.ok_or_else(|| {
        usage(format!(
            "{} has reported no model; say with -l which nodes must meet the spec",
            node.name
        ))
    })
}

/// A node's text as a YAML string, with all that could drive a terminal escaped.
fn text(value: &str) -> String {
    let escape = |c: char| match c {
        '"' | '\\' => format!("\\{c}"),
        ' '..='~' => c.into(),
        _ => format!("\\U{:08x}", u32::from(c)),
    };
    format!("\"{}\"", value.chars().map(escape).collect::<String>())
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
enum Wanted {
    Is(String),
    AtLeast(u64),
    Below(u64),
    FromVersion(String),
    BeforeVersion(String),
}

impl Wanted {
    fn in_yaml(&self) -> String {
        let (operator, value, scale) = match self {
            Self::Is(value) => ("In", value.clone(), ""),
            Self::AtLeast(value) => ("Ge", value.to_string(), ""),
            Self::Below(value) => ("Lt", value.to_string(), ""),
            Self::FromVersion(value) => ("Ge", value.clone(), ", type: firmware"),
            Self::BeforeVersion(value) => ("Lt", value.clone(), ", type: firmware"),
        };
        format!("{{op: {operator}, value: [{}]{scale}}}", text(&value))
    }

    fn implies(&self, other: &Self) -> bool {
        self == other
            || matches!((self, other), (Self::AtLeast(own), Self::AtLeast(least)) if own >= least)
    }
}

/// An element and its test; nothing if the value is unknown.
type Test = Option<(&'static str, Wanted)>;

fn is(name: &'static str, value: &str) -> Test {
    (!value.is_empty()).then(|| (name, Wanted::Is(value.into())))
}

fn at_least(name: &'static str, value: Option<impl Into<u64>>) -> Test {
    value.map(|value| (name, Wanted::AtLeast(value.into())))
}

fn from_version(name: &'static str, version: &str) -> Test {
    let has_digit =
        version.split('(').next().is_some_and(|it| it.contains(|c: char| c.is_ascii_digit()));
    has_digit.then(|| (name, Wanted::FromVersion(version.into())))
}

fn term(feature: &str, tests: impl IntoIterator<Item = Test>) -> Option<String> {
    let line = |(name, test): (&str, Wanted)| format!("            {name}: {}\n", test.in_yaml());
    let lines: String = tests.into_iter().flatten().map(line).collect();
    (!lines.is_empty())
        .then(|| format!("        - feature: {feature}\n          matchExpressions:\n{lines}"))
}

/// A term for each set of devices that are alike in their tests. Better devices pass it too, so they
/// are counted, or one could stand in for another that is missing.
fn counted(feature: &str, devices: impl Iterator<Item = Vec<Test>>) -> Vec<String> {
    let mut counts = BTreeMap::<Vec<Test>, usize>::new();
    devices.for_each(|tests| *counts.entry(tests).or_default() += 1);
    let passes = |device: &[Test], tests: &[Test]| {
        tests.iter().flatten().all(|(name, test)| {
            device.iter().flatten().any(|(own, it)| own == name && it.implies(test))
        })
    };
    let with_count = |tests: &Vec<Test>| {
        let count: usize =
            counts.iter().filter(|(device, _)| passes(device, tests)).map(|it| it.1).sum();
        Some(format!(
            "{}          matchCount: {{op: Ge, value: [\"{count}\"]}}\n",
            term(feature, tests.clone())?
        ))
    };
    counts.keys().filter_map(with_count).collect()
}

fn none_with(feature: &str, tests: impl IntoIterator<Item = Test>) -> Option<String> {
    term(feature, tests).map(|term| term + "          matchCount: {op: In, value: [\"0\"]}\n")
}

/// No GPU or network card may have fewer lanes than the narrowest of its model has here.
fn none_narrower<'a>(functions: impl Iterator<Item = &'a PciDevice>) -> Vec<String> {
    let mut narrowest = BTreeMap::new();
    for card in
        functions.filter(|it| ["02", "03", "12"].iter().any(|class| it.class_id.starts_with(class)))
    {
        let lanes = narrowest.entry((&card.vendor_id, &card.device_id)).or_insert(card.link_width);
        *lanes = card.link_width.min(*lanes);
    }
    let terms = narrowest.into_iter().filter_map(|((vendor, device), lanes)| {
        let fewer = Some(("link_width", Wanted::Below(lanes?.into())));
        none_with(
            "pci.function",
            [is("vendor", vendor), is("device", device), is("virtual", "false"), fewer],
        )
    });
    terms.collect()
}

/// No device of a make may be older than this machine's. That holds however many there are, so a
/// missing card is not reported twice.
fn none_older<'a>(
    feature: &str,
    name: &'static str,
    devices: impl Iterator<Item = (Test, &'a String)>,
) -> Vec<String> {
    let mut oldest = BTreeMap::<_, &String>::new();
    for (make, version) in devices.filter(|(_, version)| from_version(name, version).is_some()) {
        let known = oldest.entry(make).or_insert(version);
        if muster_rules::is_older_firmware(version, known) {
            *known = version;
        }
    }
    let older = |version: &String| Some((name, Wanted::BeforeVersion(version.clone())));
    oldest
        .into_iter()
        .filter_map(|(make, version)| none_with(feature, [make, older(version)]))
        .collect()
}

fn requirements(inventory: &Inventory) -> Vec<(&'static str, Vec<String>)> {
    let cpu = inventory.cpu.clone().unwrap_or_default();
    // The kernel sets aside more on one machine than on the next.
    let least_memory =
        inventory.memory.as_ref().and_then(memory::own_bytes).map(|bytes| (bytes / 100 * 97) >> 30);
    let modules = inventory.memory.iter().flat_map(|memory| &memory.modules);
    let cards = || inventory.gpu.iter().flat_map(|gpu| &gpu.devices);
    let ports = || inventory.network.iter().flat_map(port::own).filter(|it| port::is_fixed(it));
    let rdma = || inventory.network.iter().flat_map(|network| &network.infiniband_ports);
    let disks = || inventory.storage.iter().flat_map(disk::own).filter(|it| !disk::is_medium(it));
    let bios = inventory.system.as_ref().and_then(|system| system.dmi.get("bios_version"));
    let functions = inventory
        .pci
        .iter()
        .flat_map(|pci| &pci.devices)
        .filter(|it| muster_parts::pci::is_own(it));
    let is_card = |it: &&PciDevice| it.class_id.starts_with("02");
    let own = || is("role", "own");
    let one = |feature, tests: Vec<Test>| Vec::from_iter(term(feature, tests));
    let all = [
        (
            "cpu",
            one(
                "cpu.info",
                vec![
                    is("model_name", &cpu.model_name),
                    at_least("sockets", cpu.sockets),
                    at_least("cores", cpu.cores),
                ],
            ),
        ),
        ("memory", one("memory.info", vec![at_least("total_gib", least_memory)])),
        (
            "memory-modules",
            counted(
                "memory.module",
                modules
                    .map(|it| vec![at_least("size_bytes", it.size_bytes), is("type", &it.r#type)]),
            ),
        ),
        // By ids, since a card has its driver's name for it only once that has loaded.
        (
            "gpus",
            counted(
                "gpu.device",
                cards().map(|it| match it.device_id.as_str() {
                    "" => vec![is("product", &it.product)],
                    id => vec![is("vendor", &it.vendor_id), is("device", id)],
                }),
            ),
        ),
        (
            "network-cards",
            counted(
                "pci.function",
                functions.clone().filter(is_card).map(|it| {
                    vec![
                        is("vendor", &it.vendor_id),
                        is("device", &it.device_id),
                        is("virtual", "false"),
                    ]
                }),
            ),
        ),
        (
            "links",
            counted(
                "network.interface",
                ports().filter(|it| port::is_up(it) && it.speed_mbps.is_some()).map(|it| {
                    vec![
                        own(),
                        is("operstate", &it.operstate),
                        at_least("speed_mbps", it.speed_mbps),
                    ]
                }),
            ),
        ),
        (
            "rdma-links",
            counted(
                "network.rdma",
                rdma()
                    .filter(|it| it.state == "ACTIVE")
                    .map(|it| vec![is("state", &it.state), at_least("rate_mbps", it.rate_mbps)]),
            ),
        ),
        (
            "disks",
            counted(
                "storage.disk",
                disks().map(|it| {
                    vec![
                        own(),
                        is("model", &it.model),
                        at_least("size_gb", it.size_bytes.map(|bytes| bytes / 1_000_000_000)),
                    ]
                }),
            ),
        ),
        ("pcie-lanes", none_narrower(functions)),
        ("bios", one("system.dmiid", vec![bios.and_then(|it| from_version("bios_version", it))])),
        (
            "bmc-firmware",
            one(
                "system.bmc",
                vec![inventory.bmc.as_ref().and_then(|it| from_version("firmware", &it.firmware))],
            ),
        ),
        (
            "vbios",
            none_older(
                "gpu.device",
                "vbios",
                cards().map(|it| (is("device", &it.device_id), &it.vbios)),
            ),
        ),
        (
            "nic-firmware",
            none_older(
                "network.interface",
                "firmware",
                ports().map(|it| (is("driver", &it.driver), &it.firmware)),
            ),
        ),
        (
            "hca-firmware",
            none_older(
                "network.rdma",
                "firmware",
                rdma().map(|it| (is("link_layer", &it.link_layer), &it.firmware)),
            ),
        ),
        (
            "disk-firmware",
            none_older(
                "storage.disk",
                "firmware",
                disks().map(|it| (is("model", &it.model), &it.firmware)),
            ),
        ),
    ];
    all.into_iter().filter(|(_, terms)| !terms.is_empty()).collect()
}
