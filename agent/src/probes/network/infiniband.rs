//! The ports of RDMA devices.

use muster_proto::v1::InfinibandPort;

use crate::host::Look;
use crate::probes::{pci, word};

pub fn ports(look: &Look) -> Vec<InfinibandPort> {
    let mut ports = Vec::new();
    for device in look.root().children("sys/class/infiniband", "") {
        let function = pci::function_above(look, &device);
        let is_virtual = function.as_ref().is_some_and(|it| it.link("physfn").is_some());
        if is_virtual || device.path.contains(".sf.") {
            continue;
        }
        let device_file = function.as_ref().map(|it| {
            look.detail(|| pci::device_file(it, "infiniband_verbs", "uverbs", "infiniband"))
        });
        let firmware = device.detail("fw_ver");
        for dir in device.children("ports", "") {
            let Ok(port) = dir.name.parse() else { continue };
            // Such as "4: ACTIVE".
            let state = dir.required("state", |text| word(text.rsplit(' ').next()?));
            let state = state.unwrap_or_default();
            ports.push(InfinibandPort {
                device: device.name.clone(),
                port,
                firmware: firmware.clone(),
                device_file: device_file.clone().unwrap_or_default(),
                // A port that is down shows a default rate.
                rate_mbps: (state == "ACTIVE").then(|| dir.parsed("rate", rate)).flatten(),
                state,
                link_layer: dir.parsed("link_layer", word).unwrap_or_default(),
                pci_address: function.as_ref().map(|dir| dir.name.clone()).unwrap_or_default(),
            });
        }
    }
    ports.sort_by(|a, b| (&a.device, a.port).cmp(&(&b.device, b.port)));
    ports
}

/// Reads "200 Gb/sec (4X HDR)" and "2.5 Gb/sec (1X SDR)".
fn rate(text: &str) -> Option<u32> {
    let gigabits: f32 = text.split_once(" Gb/sec")?.0.parse().ok()?;
    Some((gigabits * 1000.0) as u32)
}
