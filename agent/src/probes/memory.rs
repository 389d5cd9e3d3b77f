//! Memory, NUMA nodes, huge pages, swap and persistent memory.

use muster_parts::{gpu::NVIDIA, role};
use muster_proto::v1::{
    Cpu, Gpu, GpuDevice, HugePages, Identity, Inventory, Memory, NumaNode, NvdimmDevice,
};

use super::cpu::{CpuList, architecture};
use super::memory_modules;
use crate::host::{Dir, Fault, Look};

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let root = look.root();
    let total_bytes = match root.opening("proc/meminfo", 4096)? {
        Some(text) => Some(mem_total(&text).ok_or(Fault::new("/proc/meminfo", "no MemTotal"))?),
        None => root.required("proc/meminfo", mem_total),
    };
    let (modules, memory_serials) = memory_modules::read(look);
    let memory = Memory {
        total_bytes,
        numa_nodes: numa_nodes(&root)?,
        huge_pages: huge_pages(&root),
        swap_enabled: root.parsed("proc/swaps", |text| {
            let mut lines = text.lines().filter(|line| !line.trim().is_empty());
            lines.next()?.starts_with("Filename").then(|| lines.next().is_some())
        }),
        nvdimm_devices: root.children("sys/bus/nd/devices", "").iter().map(nvdimm).collect(),
        modules,
    };
    let identity = Identity { memory_serials, ..Identity::default() };
    Ok(Inventory {
        memory: with_roles(look, memory),
        identity: Some(identity),
        ..Inventory::default()
    })
}

/// Marks the nodes that NVIDIA's driver has added, so that this section tells that by itself.
fn with_roles(look: &Look, memory: Memory) -> Option<Memory> {
    let mut machine = Inventory { memory: Some(memory), ..Inventory::default() };
    if muster_parts::joins_sections(&machine) {
        let card = GpuDevice { vendor_id: NVIDIA.into(), ..GpuDevice::default() };
        let cards = look.root().has("proc/driver/nvidia/gpus").then_some(card);
        machine.gpu = Some(Gpu { devices: cards.into_iter().collect() });
        machine.cpu = Some(Cpu { architecture: architecture(look).into(), ..Cpu::default() });
        muster_parts::complete(&mut machine);
    }
    machine.memory
}

/// Reads both "MemTotal: 8 kB" and a node's "Node 0 MemTotal: 8 kB".
fn mem_total(meminfo: &str) -> Option<u64> {
    let (amount, _) = meminfo.split_once("MemTotal:")?.1.split_once("kB")?;
    amount.trim().parse::<u64>().ok()?.checked_mul(1024)
}

fn numa_nodes(root: &Dir) -> Result<Vec<NumaNode>, Fault> {
    let node = |dir: &Dir| {
        let cpus = dir
            .parsed("cpulist", |text| CpuList::parse(text).map(|_| text.to_owned()))
            .unwrap_or_default();
        let first = cpus.split([',', '-']).next().filter(|cpu| !cpu.is_empty());
        let package = |cpu| {
            root.detail(&format!("sys/devices/system/cpu/cpu{cpu}/topology/physical_package_id"))
        };
        Some(NumaNode {
            id: dir.name.strip_prefix("node")?.parse().ok()?,
            socket: first.and_then(|cpu| package(cpu).parse().ok()),
            cpus,
            total_bytes: dir.parsed("meminfo", mem_total),
            role: String::new(),
        })
    };
    let mut nodes: Vec<_> = root
        .devices_if_any("sys/devices/system/node", |name| name.starts_with("node"))?
        .iter()
        .filter_map(node)
        .collect();
    // NFD counts what the bus lists, which includes a node whose directory is gone.
    let listed = root.dir("sys/bus/node/devices").map(|bus| bus.names()).unwrap_or_default();
    let ids = listed.iter().filter_map(|name| name.strip_prefix("node")?.parse().ok());
    nodes.extend(ids.map(|id| NumaNode { id, ..NumaNode::default() }));
    nodes.sort_by_key(|node| node.id);
    nodes.dedup_by_key(|node| node.id);
    if nodes.iter().any(|node| node.cpus.is_empty()) {
        let lent = nodes_of_dax_devices(root);
        for node in nodes.iter_mut().filter(|it| it.cpus.is_empty() && lent.contains(&it.id)) {
            node.role = role::LENT.into();
        }
    }
    Ok(nodes)
}

/// The nodes to which the kmem driver has added a device's memory, as it can take it back.
fn nodes_of_dax_devices(root: &Dir) -> Vec<u32> {
    let devices = root.children("sys/bus/dax/devices", "dax");
    let lent = devices.iter().filter(|device| device.link("driver").is_some_and(|it| it == "kmem"));
    lent.filter_map(|device| device.detail("target_node").parse().ok()).collect()
}

fn huge_pages(root: &Dir) -> Vec<HugePages> {
    let pool = |dir: &Dir| {
        let kib: u64 = dir.name.strip_prefix("hugepages-")?.strip_suffix("kB")?.parse().ok()?;
        let count = dir.required("nr_hugepages", |text| text.parse().ok())?;
        Some(HugePages { page_bytes: kib.checked_mul(1024)?, count })
    };
    let pools = root.children("sys/kernel/mm/hugepages", "hugepages-");
    let mut pools: Vec<_> = pools.iter().filter_map(pool).collect();
    pools.sort_by_key(|pool| pool.page_bytes);
    pools
}

fn nvdimm(dir: &Dir) -> NvdimmDevice {
    NvdimmDevice {
        name: dir.name.clone(),
        devtype: dir.parsed("devtype", super::word).unwrap_or_default(),
        mode: dir.detail("mode"),
    }
}
