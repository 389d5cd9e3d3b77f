//! The devices that workloads get, as rows.

use muster_proto::v1::Device;

use crate::Item;

/// Of any domain; empty if it has none.
pub fn attribute<'a>(device: &'a Device, name: &str) -> &'a str {
    let found = device.attributes.iter().find(|(key, _)| key.rsplit('/').next() == Some(name));
    found.map_or("", |(_, value)| value)
}

pub fn model(device: &Device) -> String {
    let names = ["productName", "pciDevice", "model"].map(|name| attribute(device, name));
    names.into_iter().find(|it| !it.is_empty()).unwrap_or_default().into()
}

pub fn standing(device: &Device) -> String {
    let holders = if device.holders.is_empty() {
        String::new()
    } else {
        format!("held by {}", device.holders.join(", "))
    };
    match (&*device.message, holders.is_empty()) {
        ("", true) => device.state.clone(),
        ("", false) => holders,
        (why, true) => format!("withheld: {why}"),
        (why, false) => format!("{holders}, and withheld: {why}"),
    }
}

impl Item for Device {
    const PLURAL: &str = "devices";
    const COLUMNS: &[&str] = &["NODE", "DRIVER", "NAME", "MODEL", "STATE"];
    const WIDE_COLUMNS: &[&str] = &["INDEX", "PCIE-ROOT", "NUMA", "UUID"];
    const FIELDS: &[&str] = &["metadata.name", "driver", "state"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        vec![self.node.clone(), self.driver.clone(), self.name.clone(), model(self), standing(self)]
    }

    fn wide_cells(&self) -> Vec<String> {
        let others = ["pcieRoot", "numaNode", "uuid"].map(|name| attribute(self, name).into());
        [self.index.map(|it| it.to_string()).unwrap_or_default()]
            .into_iter()
            .chain(others)
            .collect()
    }
}
