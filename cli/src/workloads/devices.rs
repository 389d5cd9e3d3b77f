//! The devices of a replica, for people and for its environment.

use std::collections::BTreeMap;

use muster_model::text::printable;
use muster_proto::v1::AssignedDevice;
pub use muster_tables::binding::devices_in_words as in_words;

use crate::output::words::join;

/// Each driver's variable, and whether that takes the UUIDs that Muster knows.
const VARIABLES: [(&str, &str, bool); 2] = [
    ("gpu.nvidia.com", "CUDA_VISIBLE_DEVICES", true),
    ("gpu.amd.com", "ROCR_VISIBLE_DEVICES", false),
];

/// Lines for a shell or an environment file. A replica without cards sees none.
pub fn environment(devices: &[AssignedDevice]) -> Vec<String> {
    let mut variables = BTreeMap::new();
    for (driver, variable, takes_uuids) in VARIABLES {
        let cards: Vec<_> = devices.iter().filter(|device| device.driver == driver).collect();
        // A node's text must not reach a shell.
        let is_plain = |id: &str| {
            !id.is_empty() && id.bytes().all(|it| it.is_ascii_alphanumeric() || it == b'-')
        };
        if takes_uuids && !cards.is_empty() && cards.iter().all(|card| is_plain(&card.uuid)) {
            variables.insert(variable, join(",", cards.iter().map(|card| &card.uuid)));
        } else if !cards.is_empty() {
            variables.insert(variable, join(",", cards.iter().filter_map(|card| card.index)));
            // By default CUDA numbers the fastest card first.
            variables.extend(takes_uuids.then(|| ("CUDA_DEVICE_ORDER", "PCI_BUS_ID".into())));
        }
    }
    if variables.is_empty() {
        variables.insert(VARIABLES[0].1, String::new());
    }
    variables.iter().map(|(name, value)| format!("{name}={value}")).collect()
}

/// Among several replicas, each gets a comment that names it.
pub fn print_environment(name: &str, node: &str, devices: &[AssignedDevice], is_alone: bool) {
    if !is_alone {
        outln!("# {} on {}", printable(name), printable(node));
    }
    environment(devices).iter().for_each(|line| outln!("{line}"));
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn cards_are_named_by_uuid_where_every_one_is_known_and_plain() {
        let cards = |driver: &str, uuids: [&str; 2]| {
            let card = |index: u32| AssignedDevice {
                driver: driver.into(),
                uuid: uuids[index as usize].into(),
                index: Some(index),
                ..<_>::default()
            };
            environment(&[card(0), card(1)]).join(" ")
        };
        assert_eq!(cards("gpu.nvidia.com", ["GPU-a", "GPU-b"]), "CUDA_VISIBLE_DEVICES=GPU-a,GPU-b");
        for odd in ["", "$(reboot)"] {
            assert_eq!(
                cards("gpu.nvidia.com", ["GPU-a", odd]),
                "CUDA_DEVICE_ORDER=PCI_BUS_ID CUDA_VISIBLE_DEVICES=0,1"
            );
        }
        assert_eq!(cards("gpu.amd.com", ["a", "b"]), "ROCR_VISIBLE_DEVICES=0,1");
        assert_eq!(cards("dra.net", ["a", "b"]), "CUDA_VISIBLE_DEVICES=");
    }
}
