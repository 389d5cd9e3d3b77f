//! `get disks`, `gpus`, `nics` and `dimms`.

use std::process::ExitCode;

use anyhow::Result;
use muster_proto::FieldMask;
use muster_proto::v1::{Disk, GpuDevice, ListNodesRequest, MemoryModule, NetworkInterface, Node};
use muster_tables::part::{Installed, Part};
use serde_json::json;

use super::{Resource, node};
use crate::client::Client;
use crate::commands::get;
use crate::exit::{self, usage};
use crate::output::Printer;
use crate::output::words::join;

pub struct Parts<T>(std::marker::PhantomData<fn() -> T>);

pub const DISKS: Parts<Disk> = Parts(std::marker::PhantomData);
pub const GPUS: Parts<GpuDevice> = Parts(std::marker::PhantomData);
pub const NICS: Parts<NetworkInterface> = Parts(std::marker::PhantomData);
pub const DIMMS: Parts<MemoryModule> = Parts(std::marker::PhantomData);

impl<T: Part> Resource for Parts<T> {
    fn spellings(&self) -> &'static [&'static str] {
        T::SPELLINGS
    }

    fn has_past(&self) -> bool {
        true
    }

    fn is_bound(&self) -> bool {
        true
    }

    /// Names are those of nodes.
    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch {
            return Err(usage("`muster history -w` follows parts as they come and go"));
        }
        let mut printer = Printer::new(&args.output);
        let mut add =
            |node: Node| Installed::<T>::all_in(node).try_for_each(|part| printer.add(&part));
        let filter = args.binding_filter();
        let names: Vec<_> =
            names.iter().chain(Some(&filter.node).filter(|it| !it.is_empty())).collect();
        let code = exit::for_each(&names, |name| add(node::fetch_at(client, name, args.at)?))?;
        if names.is_empty() {
            let shows_labels = args.output.show_labels
                || !args.output.label_columns.is_empty()
                || args.output.may_read("labels");
            let read_mask = FieldMask::of(&join(
                ",",
                [T::FIELDS, "inventory.identity", if shows_labels { "labels" } else { "" }],
            ));
            node::list(
                client,
                ListNodesRequest {
                    selector: filter.selector,
                    read_mask,
                    at_time: args.at,
                    having: args.having.clone(),
                    ..Default::default()
                },
                add,
            )?;
        }
        printer.finish(&json!({})).map(|()| code)
    }
}
