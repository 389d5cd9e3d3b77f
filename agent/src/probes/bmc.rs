//! The BMC's firmware and addresses, as the privileged unit has handed them in.

use muster_proto::v1::{Bmc, Identity, Inventory};
use prost::Message;

use crate::health::Verdict;
use crate::host::{Fault, Look};
use crate::privileged::DIRECTORY;

/// The state record of what was last told, which stands after a boot until the BMC answers again.
const KNOWN: &str = "bmc";

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let root = look.root();
    let handed_in = look.detail(|| {
        root.parsed(&format!("{DIRECTORY}/bmc.json"), |text| {
            serde_json::from_str::<Verdict>(text).ok()
        })
    });
    let told = handed_in.and_then(|verdict| verdict.bmc).unwrap_or_default();
    let mut known = Inventory::decode(&look.host.state.load(KNOWN)[..]).unwrap_or_default();
    let firmware =
        Some(told.firmware).filter(|it| !it.is_empty()).or_else(|| as_the_kernel_tells(look));
    known.bmc = firmware.map(|firmware| Bmc { firmware }).or(known.bmc);
    if let Some((bmc_address, bmc_mac_address)) = told.addresses {
        known.identity = Some(Identity { bmc_address, bmc_mac_address, ..Identity::default() });
    }
    look.host.state.store(KNOWN, known.encode_to_vec());
    Ok(known)
}

/// The kernel writes 7.01 as "7.1".
fn as_the_kernel_tells(look: &Look) -> Option<String> {
    let text = look.root().detail("sys/devices/platform/ipmi_bmc.0/firmware_revision");
    text.split_once('.').map(|(major, minor)| format!("{major}.{minor:0>2}"))
}
