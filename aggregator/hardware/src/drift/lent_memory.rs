//! Memory that drivers lend or take, which a machine is not expected to keep.

use std::collections::HashSet;

use muster_parts::{memory, pci};

use super::Entry;
use crate::Machine;

/// Takes out of the expected size whatever has turned out not to be the machine's own.
pub(super) fn discount(expected: &mut Vec<Entry>, old: &Machine, new: &Machine) {
    if has_balloon(new) {
        return expected.clear();
    }
    let Some((before, after)) = old.joint_memory().zip(new.joint_memory()) else { return };
    let lent_now = after.numa_nodes.iter().filter(|node| !node.role.is_empty());
    let lent_now: HashSet<_> = lent_now.map(|node| node.id).collect();
    let reclassified =
        before.numa_nodes.iter().filter(|it| it.role.is_empty() && it.cpus.is_empty());
    let reclassified = reclassified.filter(|node| lent_now.contains(&node.id));
    let reclassified =
        reclassified.filter_map(|node| node.total_bytes).fold(0, u64::saturating_add);
    for Entry { expected: part, loss, .. } in expected {
        let mut excess = reclassified;
        if !part.is_own_size {
            // If the driver was away, only its return shows how much of the total was lent.
            let returned = if loss.is_some() { memory::lent_bytes(after) } else { 0 };
            excess = excess.saturating_add(memory::lent_bytes(before)).max(returned);
            part.is_own_size = excess > 0;
        }
        part.size = part.size.map(|size| size.saturating_sub(excess));
    }
}

/// A guest with one has as much memory as its host likes.
fn has_balloon(machine: &Machine) -> bool {
    let is_guest = machine.cpu().is_none_or(|cpu| cpu.hypervisor != "none");
    let mut modules =
        is_guest.then(|| machine.modules()).flatten().into_iter().flat_map(|it| &it.loaded);
    modules.any(|module| module == "hv_balloon")
        || machine.pci().is_some_and(|it| it.devices.iter().any(pci::takes_memory))
}
