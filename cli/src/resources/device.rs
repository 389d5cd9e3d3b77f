//! `get devices`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{Device, ListDevicesRequest};
use serde_json::json;

use super::Resource;
use crate::client::Client;
use crate::commands::get;
use crate::exit::usage;
use crate::output::{Item, Printer};
use crate::pages;

pub struct Devices;

impl Resource for Devices {
    fn spellings(&self) -> &'static [&'static str] {
        &["device", "devices"]
    }

    fn is_bound(&self) -> bool {
        true
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(usage("devices cannot be watched; watch the pods that hold them"));
        }
        let (filter, mut printer) = (args.binding_filter(), Printer::new(&args.output));
        for node in if names.is_empty() { std::slice::from_ref(&filter.node) } else { names } {
            each(client, &filter.selector, node, |device| printer.add(&device))?;
        }
        printer.finish(&json!({})).map(|()| ExitCode::SUCCESS)
    }
}

fn each(
    client: &Client,
    selector: &str,
    node: &str,
    mut visit: impl FnMut(Device) -> Result<()>,
) -> Result<()> {
    pages::each(|page_token| {
        let request =
            ListDevicesRequest { selector: selector.into(), node: node.into(), page_token };
        let page = client.call(async |to| to.placement().list_devices(request.clone()).await)?;
        page.devices.into_iter().try_for_each(&mut visit)?;
        Ok(page.next_page_token)
    })
}

pub fn of_node(client: &Client, node: &str) -> Result<Vec<Device>> {
    let mut devices = Vec::new();
    each(client, "", node, |device| {
        devices.push(device);
        Ok(())
    })?;
    Ok(devices)
}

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
