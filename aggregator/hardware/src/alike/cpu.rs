//! The processor that a pool can promise its virtual machines.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use muster_proto::v1::{CpuShortfall, GetCpuBaselineResponse};

use super::address;
use super::guest_flags::guest_flags;
use crate::Machine;
use crate::properties::cpu_model;

/// What migration depends on. Nodes are grouped by it.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Processor {
    level: Option<u32>,
    architecture: String,
    vendor: String,
    model_name: String,
    flags: BTreeSet<String>,
}

type Pool = BTreeMap<Processor, Vec<String>>;

impl Processor {
    fn of(machine: &Machine) -> Option<Self> {
        let cpu = machine.cpu().filter(|cpu| !cpu.flags.is_empty())?;
        Some(Self {
            level: cpu.x86_64_level,
            architecture: cpu.architecture.clone(),
            vendor: cpu.vendor.clone(),
            model_name: cpu_model(cpu),
            flags: guest_flags(cpu).cloned().collect(),
        })
    }

    fn shortfall(&self, nodes: &[String], missing_flags: Vec<String>) -> CpuShortfall {
        let (vendor, model_name) = (self.vendor.clone(), self.model_name.clone());
        CpuShortfall {
            nodes: nodes.into(),
            vendor,
            model_name,
            x86_64_level: self.level,
            missing_flags,
        }
    }
}

/// What `machines` share or, given `source`, which of them can take its virtual machines.
/// `None` if the flags of `source` are unknown.
pub fn cpu_baseline<'a>(
    machines: impl IntoIterator<Item = (&'a str, Machine<'a>)>,
    source: Option<&Machine>,
) -> Option<GetCpuBaselineResponse> {
    let mut by_section = HashMap::new();
    for (name, machine) in machines {
        let group = by_section.entry(address(&machine, "cpu"));
        group.or_insert_with(|| (Processor::of(&machine), Vec::new())).1.push(name.to_owned());
    }
    let (mut pool, mut unknown_nodes) = (Pool::new(), Vec::new());
    for (processor, names) in by_section.into_values() {
        processor.map_or(&mut unknown_nodes, |it| pool.entry(it).or_default()).extend(names);
    }
    pool.values_mut().chain([&mut unknown_nodes]).for_each(|names| names.sort());
    let node_count: usize = pool.values().map(Vec::len).sum();
    let answer = match source {
        Some(source) => destinations(&pool, Processor::of(source)?),
        None => shared(&pool, node_count),
    };
    Some(GetCpuBaselineResponse { unknown_nodes, node_count: node_count as u32, ..answer })
}

fn destinations(pool: &Pool, source: Processor) -> GetCpuBaselineResponse {
    let (mut compatible_nodes, mut shortfalls) = (Vec::new(), Vec::new());
    for (processor, nodes) in pool {
        let missing: Vec<_> = source.flags.difference(&processor.flags).cloned().collect();
        let is_same_make =
            processor.vendor == source.vendor && processor.architecture == source.architecture;
        if is_same_make && missing.is_empty() {
            compatible_nodes.extend_from_slice(nodes);
        } else {
            shortfalls.push(processor.shortfall(nodes, missing));
        }
    }
    compatible_nodes.sort();
    GetCpuBaselineResponse {
        flags: source.flags.into_iter().collect(),
        x86_64_level: source.level,
        vendors: vec![source.vendor],
        architectures: vec![source.architecture],
        shortfalls,
        compatible_nodes,
        ..Default::default()
    }
}

/// The flags that at least `share` of the nodes with these processors have.
fn flags_of<'a>(
    groups: impl Iterator<Item = (&'a Processor, &'a Vec<String>)>,
    share: fn(usize) -> usize,
) -> BTreeSet<&'a String> {
    let (mut holders, mut node_count) = (BTreeMap::new(), 0);
    for (processor, nodes) in groups {
        node_count += nodes.len();
        processor.flags.iter().for_each(|flag| *holders.entry(flag).or_insert(0) += nodes.len());
    }
    holders.into_iter().filter(|(_, count)| *count >= share(node_count)).map(|it| it.0).collect()
}

fn shared(pool: &Pool, node_count: usize) -> GetCpuBaselineResponse {
    let level = pool.keys().map(|processor| processor.level).min().flatten();
    let is_higher = |processor: &Processor| level.is_some() && processor.level > level;
    let has_higher = pool.keys().any(is_higher);
    let usual = flags_of(pool.iter(), |count| count.div_ceil(2));
    let of_higher_levels = flags_of(pool.iter().filter(|(it, _)| is_higher(it)), |count| count);

    let mut vendor_counts = BTreeMap::new();
    for (processor, nodes) in pool {
        *vendor_counts.entry(&processor.vendor).or_insert(0) += nodes.len();
    }
    let shortfalls = pool.iter().filter_map(|(processor, nodes)| {
        let sets_the_level = has_higher && processor.level == level;
        let wanted =
            usual.union(&of_higher_levels).filter(|it| sets_the_level || usual.contains(*it));
        let missing: Vec<_> = wanted
            .filter(|flag| !processor.flags.contains(**flag))
            .map(|it| (*it).clone())
            .collect();
        let is_odd_vendor = vendor_counts[&processor.vendor] < node_count.div_ceil(2);
        (sets_the_level || is_odd_vendor || !missing.is_empty())
            .then(|| processor.shortfall(nodes, missing))
    });
    let architectures: BTreeSet<_> = pool.keys().map(|it| it.architecture.clone()).collect();
    GetCpuBaselineResponse {
        flags: flags_of(pool.iter(), |count| count).into_iter().cloned().collect(),
        x86_64_level: level,
        shortfalls: shortfalls.collect(),
        vendors: vendor_counts.keys().map(|vendor| (*vendor).clone()).collect(),
        architectures: architectures.into_iter().collect(),
        ..Default::default()
    }
}
