//! `get devices`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::{Device, ListDevicesRequest};
use serde_json::json;

use super::Resource;
use crate::client::Client;
use crate::commands::get;
use crate::exit::usage;
use crate::output::Printer;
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
