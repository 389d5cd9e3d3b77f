//! A port, disk or NVDIMM that is given time to come back, since its driver may be about to load.

use muster_proto::Timestamp;
use muster_proto::v1::{Disk, InfinibandPort, Inventory, NetworkInterface, NvdimmDevice};
use serde::{Deserialize, Serialize};

use super::{Baseline, Entry, Loss, later};
use crate::Machine;
use crate::part::{Kind, Part};
use crate::parts::infiniband_name;

/// A report may hold long texts, which a node's state must not.
const LARGEST_REPORT: usize = 2048;
const LARGEST_NVDIMM_REPORT: usize = 16 * 1024;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub(super) struct Wait {
    pub until: Timestamp,
    /// The loss that there is if it has not come back by then.
    pub overdue: Option<Loss>,
    /// Absent if it had left the inventory before the wait began.
    last_report: Option<Box<Report>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
enum Report {
    Port(NetworkInterface),
    Infiniband(InfinibandPort),
    Disk(Disk),
    Nvdimms(Vec<NvdimmDevice>),
}

impl Wait {
    /// Only a boot starts a wait afresh, so a driver that keeps failing cannot prolong it.
    pub fn for_entry(entry: &Entry, old: &Machine, has_booted: bool, now: Timestamp) -> Self {
        let until = later(now, Baseline::WAIT_SECONDS);
        match entry.wait.clone() {
            Some(wait) if has_booted => Self { until, ..wait },
            Some(wait) => wait,
            None => {
                Self { until, overdue: None, last_report: last_report(entry, old).map(Box::new) }
            }
        }
    }

    pub fn has_report(&self) -> bool {
        self.last_report.is_some()
    }

    pub fn add_to(&self, inventory: &mut Inventory) {
        let Inventory { memory, network, storage, .. } = inventory;
        match self.last_report.as_deref().cloned() {
            Some(Report::Port(port)) => network.get_or_insert_default().interfaces.push(port),
            Some(Report::Infiniband(it)) => {
                network.get_or_insert_default().infiniband_ports.push(it)
            }
            Some(Report::Disk(disk)) => storage.get_or_insert_default().disks.push(disk),
            Some(Report::Nvdimms(all)) => memory.get_or_insert_default().nvdimm_devices = all,
            None => {}
        }
    }
}

impl Entry {
    /// Such an entry only holds labels, and ends with its wait.
    pub(super) fn awaited_nvdimms(&self) -> Option<&[NvdimmDevice]> {
        match self.wait.as_ref()?.last_report.as_deref()? {
            Report::Nvdimms(all) => Some(all),
            _ => None,
        }
    }
}

/// NVDIMMs have no controller to tell of them until their drivers load, so a boot waits for them all.
pub(super) fn for_nvdimms(
    earlier: &[Entry],
    old: &Machine,
    new: &Machine,
    now: Timestamp,
) -> Option<Entry> {
    let waiting = earlier.iter().find_map(|entry| Some((entry, entry.awaited_nvdimms()?)));
    let has_all =
        |wanted: &[_]| new.memory().is_none_or(|it| it.nvdimm_devices.len() >= wanted.len());
    if let Some((entry, wanted)) = waiting {
        return (!has_all(wanted)).then(|| entry.clone());
    }
    if !old.differs(new, "memory") || !new.has_booted_since(old) {
        return None;
    }
    let wanted = &old.memory()?.nvdimm_devices;
    let is_small = || serde_json::to_vec(wanted).is_ok_and(|it| it.len() <= LARGEST_NVDIMM_REPORT);
    let last_report = (!has_all(wanted) && is_small()).then(|| Report::Nvdimms(wanted.clone()))?;
    let until = later(now, Baseline::WAIT_SECONDS);
    let wait = Some(Wait { until, overdue: None, last_report: Some(last_report.into()) });
    Some(Entry { expected: Part::default(), present_as: None, loss: None, wait })
}

fn last_report(entry: &Entry, old: &Machine) -> Option<Report> {
    let name = entry.present_as.as_ref()?;
    let report = match entry.expected.kind {
        Kind::Nic => {
            Report::Port(old.network()?.interfaces.iter().find(|it| it.name == *name)?.clone())
        }
        Kind::Infiniband => {
            let mut ports = old.network()?.infiniband_ports.iter();
            Report::Infiniband(ports.find(|it| infiniband_name(it) == *name)?.clone())
        }
        _ => Report::Disk(old.joint_storage()?.disks.iter().find(|it| it.name == *name)?.clone()),
    };
    serde_json::to_vec(&report).is_ok_and(|json| json.len() <= LARGEST_REPORT).then_some(report)
}
