//! How much of MemTotal is the machine's own.

use muster_proto::v1::{Cpu, Gpu, GpuDevice, Memory, NumaNode};

use crate::gpu::{AMD, NVIDIA};
use crate::role;

/// The MI250X and MI300A, which share an address space with their processors.
const COHERENT_AMD_CARDS: &[&str] = &["7408", "740c", "74a0"];

/// A node without CPUs is a GPU's memory where there is a GPU that can lend it. Elsewhere it is
/// the machine's: CXL, or a processor's own HBM.
pub(crate) fn state_roles(memory: &mut Memory, cpu: Option<&Cpu>, gpu: Option<&Gpu>) {
    let architecture = cpu.map_or("", |cpu| &cpu.architecture);
    let can_lend = |card: &GpuDevice| match &*card.vendor_id {
        NVIDIA => architecture != "amd64",
        AMD => COHERENT_AMD_CARDS.contains(&&*card.device_id),
        // A card whose ids cannot be read.
        "" => matches!(architecture, "arm64" | "ppc64le") && !card.integrated,
        _ => false,
    };
    let has_lender = architecture == "ppc64le"
        || gpu.map_or(architecture == "arm64", |gpu| gpu.devices.iter().any(can_lend));
    if has_lender && may_have_lent_nodes(memory) {
        let nodes = memory.numa_nodes.iter_mut().filter(|node| is_undecided(node));
        nodes.for_each(|node| node.role = role::LENT.into());
    }
}

fn is_undecided(node: &NumaNode) -> bool {
    node.cpus.is_empty() && node.role.is_empty() && node.total_bytes.is_some()
}

/// A report that gives no node's CPUs says nothing of which have none.
pub(crate) fn may_have_lent_nodes(memory: &Memory) -> bool {
    memory.numa_nodes.iter().any(is_undecided)
        && memory.numa_nodes.iter().any(|node| !node.cpus.is_empty())
}

/// MemTotal, less what drivers have lent.
pub fn own_bytes(memory: &Memory) -> Option<u64> {
    let total = memory.total_bytes?;
    let (own, lent): (Vec<_>, Vec<_>) = memory.numa_nodes.iter().partition(|it| it.role.is_empty());
    if lent.is_empty() {
        return Some(total);
    }
    let sum = |nodes: Vec<&NumaNode>| {
        nodes.iter().try_fold(0, |sum: u64, node| sum.checked_add(node.total_bytes?))
    };
    // The own nodes come first: while a driver adds memory, the total and its node's disagree.
    let bytes = sum(own).or_else(|| total.checked_sub(sum(lent)?));
    Some(bytes.filter(|bytes| (1..total).contains(bytes)).unwrap_or(total))
}

/// The memory that drivers have added to MemTotal.
pub fn lent_bytes(memory: &Memory) -> u64 {
    memory.total_bytes.zip(own_bytes(memory)).map_or(0, |(total, own)| total - own)
}
