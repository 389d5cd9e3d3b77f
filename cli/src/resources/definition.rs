//! `get` and `delete` for the objects that workloads refer to.

use std::process::ExitCode;

use anyhow::Result;
use muster_model::Name;
use muster_model::text::quoted;
use muster_placement::definition as kinds;
use muster_proto::v1::{Definition, ListDefinitionsRequest, ReleaseRequest};
use serde_json::json;
use tonic::Status;

use super::{Resource, binding};
use crate::client::{Client, Refused};
use crate::commands::{delete, get};
use crate::exit::usage;
use crate::output::{self, Description, Item, Printer};
use crate::pages;

/// A kind, and its spellings.
pub struct Definitions(&'static str, &'static [&'static str]);

pub const KINDS: &[Definitions] = &[
    Definitions(kinds::DEVICE_CLASS, &["deviceclass", "deviceclasses"]),
    Definitions(kinds::SLICE, &["resourceslice", "resourceslices"]),
    Definitions(kinds::CLAIM, &["resourceclaim", "resourceclaims"]),
    Definitions(kinds::CLAIM_TEMPLATE, &["resourceclaimtemplate", "resourceclaimtemplates"]),
    Definitions(kinds::PRIORITY_CLASS, &["priorityclass", "priorityclasses", "pc"]),
    Definitions(kinds::LIMIT_RANGE, &["limitrange", "limitranges", "limits"]),
    Definitions(kinds::RUNTIME_CLASS, &["runtimeclass", "runtimeclasses"]),
    Definitions(kinds::VOLUME, &["persistentvolume", "persistentvolumes", "pv"]),
    Definitions(kinds::VOLUME_CLAIM, &["persistentvolumeclaim", "persistentvolumeclaims", "pvc"]),
    Definitions(kinds::RUNTIME, &["trainingruntime", "trainingruntimes"]),
    Definitions(kinds::CLUSTER_RUNTIME, &["clustertrainingruntime", "clustertrainingruntimes"]),
    Definitions(
        kinds::INSTANCE_TYPE,
        &["virtualmachineinstancetype", "virtualmachineinstancetypes", "vmf"],
    ),
    Definitions(
        kinds::CLUSTER_INSTANCE_TYPE,
        &["virtualmachineclusterinstancetype", "virtualmachineclusterinstancetypes", "vmcf"],
    ),
];

impl Definitions {
    fn list(&self, client: &Client, namespace: String) -> Result<Vec<Definition>> {
        let mut all = Vec::new();
        pages::each(|page_token| {
            let request = ListDefinitionsRequest {
                kind: self.0.into(),
                namespace: namespace.clone(),
                page_token,
            };
            let page =
                client.call(async |to| to.placement().list_definitions(request.clone()).await)?;
            all.extend(page.definitions);
            Ok(page.next_page_token)
        })?;
        Ok(all)
    }

    fn named(&self, all: &[Definition], name: &str) -> Result<Definition> {
        let missing = Status::not_found(format!("{} {} not found", self.singular(), quoted(name)));
        Ok(all.iter().find(|it| it.name == name).cloned().ok_or(Refused(missing))?)
    }
}

impl Resource for Definitions {
    fn spellings(&self) -> &'static [&'static str] {
        self.1
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        if args.watch || args.selector.is_some() {
            return Err(usage(format!("{} cannot be watched or chosen by labels", self.plural())));
        }
        let all = self.list(client, args.binding_filter().namespace)?;
        if !names.is_empty() {
            return output::print_named(&args.output, names, |name| self.named(&all, name));
        }
        let mut printer = Printer::new(&args.output);
        all.iter().try_for_each(|definition| printer.add(definition))?;
        printer.finish(&json!({})).map(|()| ExitCode::SUCCESS)
    }

    fn describe(&self, client: &Client, name: &str, within: Option<&Name>) -> Result<String> {
        let found =
            self.named(&self.list(client, within.map(Name::to_string).unwrap_or_default())?, name)?;
        let mut page = Description::default();
        ["Name", "Namespace", "Summary"]
            .iter()
            .zip(found.cells())
            .for_each(|(title, text)| page.field(title, text));
        Ok(page.into_text())
    }

    fn delete(&self, client: &Client, names: &[String], args: &delete::Args) -> Result<ExitCode> {
        args.each(self.singular(), names, |name| {
            let request = ReleaseRequest {
                namespace: args.namespace.text(),
                kind: self.0.into(),
                name: name.into(),
                ..<_>::default()
            };
            binding::release(client, request, args)
        })
    }
}
