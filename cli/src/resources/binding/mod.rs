//! `get`, `describe` and `delete` for bound replicas, under the names that kubectl's users reach for.

mod item;

use std::collections::BTreeSet;
use std::process::ExitCode;
use std::sync::LazyLock;

use anyhow::Result;
use muster_model::Name;
use muster_model::text::quoted;
use muster_placement::{Kind, WorkloadKey};
use muster_proto::v1::{
    Binding, BindingFilter, ListBindingsRequest, ListBindingsResponse, ReleaseRequest,
    WatchBindingsRequest,
};
use muster_tables::binding::{devices_in_words, requests};
use serde_json::json;
use tonic::Status;

use super::{Resource, watch};
use crate::client::{Client, Refused, request_id};
use crate::commands::{delete, get};
use crate::output::{self, Description, Printer, units};
use crate::{exit, pages};

/// The replicas of one kind of workload or, if `kind` is empty, of all.
pub struct Bindings {
    kind: &'static str,
    spellings: &'static [&'static str],
}

pub const BINDINGS: Bindings = Bindings { kind: "", spellings: &["binding", "bindings"] };
pub const PODS: Bindings = Bindings { kind: "", spellings: &["pod", "pods", "po"] };

/// One for each kind of workload but the Pod.
pub static KINDS: LazyLock<Vec<Bindings>> = LazyLock::new(|| {
    let of_kind = |kind: Kind| {
        let singular: &str = kind.as_str().to_lowercase().leak();
        let mut spellings = vec![singular, format!("{singular}s").leak(), kind.short_name()];
        spellings.truncate(if kind.short_name() == singular { 2 } else { 3 });
        Bindings { kind: kind.as_str(), spellings: spellings.leak() }
    };
    Kind::all().filter(|kind| *kind != Kind::Pod).map(of_kind).collect()
});

impl Resource for Bindings {
    fn spellings(&self) -> &'static [&'static str] {
        self.spellings
    }

    fn get(&self, client: &Client, names: &[String], args: &get::Args) -> Result<ExitCode> {
        let filter = BindingFilter { kind: self.kind.into(), ..args.binding_filter() };
        if args.watch {
            let name = match names {
                [] | [_] => names.concat(),
                _ => return Err(exit::usage("watch one workload, or choose several with -l")),
            };
            let filter = Some(narrow(filter, &name));
            return watch::run::<Binding>(client, args, async |to, after_revision| {
                to.placement()
                    .watch_bindings(WatchBindingsRequest { filter: filter.clone(), after_revision })
                    .await
            });
        }
        let mut printer = Printer::new(&args.output);
        if names.is_empty() {
            let rest = list(client, filter, |binding| printer.add(&binding))?;
            return printer.finish(&rest).map(|()| ExitCode::SUCCESS);
        }
        let mut found = Vec::new();
        let code = exit::for_each(names, |name| {
            let replicas = args.output.unless_ignored(self.named(client, name, filter.clone()))?;
            found.extend(replicas.into_iter().flatten());
            Ok(())
        })?;
        match (names, &found[..]) {
            (_, []) => {}
            ([_], [only]) => {
                return output::print_named(&args.output, names, |_| Ok(only.clone()));
            }
            _ => {
                found.iter().try_for_each(|binding| printer.add(binding))?;
                printer.finish(&json!({}))?;
            }
        }
        Ok(code)
    }

    /// Gives workloads, not replicas, as `NAMESPACE/KIND/NAME`.
    fn find(&self, client: &Client, selector: &str, within: Option<&Name>) -> Result<Vec<String>> {
        let (kind, selector) = (self.kind.into(), selector.into());
        let namespace = within.map(Name::to_string).unwrap_or_default();
        let mut keys = BTreeSet::new();
        list(client, BindingFilter { kind, selector, namespace, ..Default::default() }, |it| {
            keys.insert(format!("{}/{}/{}", it.namespace, it.kind, it.workload));
            Ok(())
        })?;
        Ok(keys.into_iter().collect())
    }

    fn check_selector(&self, client: &Client, selector: &str) -> Result<()> {
        // One page, so that a large fleet's replicas are not all read for a hint.
        let request = ListBindingsRequest::default();
        let page = client.call(async |to| to.placement().list_bindings(request.clone()).await)?;
        if page.next_page_token.is_empty() && !page.bindings.is_empty() {
            crate::selector::check_on(
                "pod",
                page.bindings.into_iter().flat_map(|it| it.labels).collect(),
                selector,
            );
        }
        Ok(())
    }

    fn is_bound(&self) -> bool {
        true
    }

    fn describe(&self, client: &Client, name: &str, within: Option<&Name>) -> Result<String> {
        let namespace = within.map(Name::to_string).unwrap_or_default();
        let replicas =
            self.named(client, name, BindingFilter { namespace, ..Default::default() })?;
        Ok(replicas.iter().map(item::describe).collect::<Vec<_>>().join("\n"))
    }

    fn delete(&self, client: &Client, names: &[String], args: &delete::Args) -> Result<ExitCode> {
        // `get pods` lists replicas of any kind of workload, but only a Pod can be deleted as one.
        let kind = if self.singular() == "pod" { "Pod" } else { self.kind };
        let within = BindingFilter {
            namespace: args.namespace.text(),
            kind: kind.into(),
            ..Default::default()
        };
        args.each(self.singular(), names, |name| {
            let BindingFilter { namespace, kind, name, .. } = narrow(within.clone(), name);
            release(client, ReleaseRequest { namespace, kind, name, ..Default::default() }, args)
        })
    }
}

impl Bindings {
    fn named(&self, client: &Client, name: &str, within: BindingFilter) -> Result<Vec<Binding>> {
        let found = all(client, narrow(BindingFilter { kind: self.kind.into(), ..within }, name))?;
        if found.is_empty() {
            let message = format!("{} {} not found", self.singular(), quoted(name));
            return Err(Refused(Status::not_found(message)).into());
        }
        Ok(found)
    }
}

/// Narrows a filter to a bare name, or to `NAMESPACE/KIND/NAME`.
fn narrow(filter: BindingFilter, name: &str) -> BindingFilter {
    let Ok(key) = name.parse::<WorkloadKey>() else {
        return BindingFilter { name: name.into(), ..filter };
    };
    let [namespace, kind, name] = [&key.namespace, key.kind.as_str(), &key.name].map(String::from);
    BindingFilter { namespace, kind, name, ..filter }
}

pub fn release(client: &Client, target: ReleaseRequest, args: &delete::Args) -> Result<()> {
    let (reason, validate_only) = (args.write.reason.clone(), args.write.is_dry_run());
    let request = ReleaseRequest { reason, validate_only, request_id: request_id(), ..target };
    client.call(async |to| to.placement().release(request.clone()).await).map(drop)
}

fn all(client: &Client, filter: BindingFilter) -> Result<Vec<Binding>> {
    let mut found = Vec::new();
    list(client, filter, |binding| {
        found.push(binding);
        Ok(())
    })?;
    Ok(found)
}

/// Visits the replicas of every page. Returns the rest of the answer, with the first page's revision.
fn list(
    client: &Client,
    filter: BindingFilter,
    mut visit: impl FnMut(Binding) -> Result<()>,
) -> Result<ListBindingsResponse> {
    let request =
        ListBindingsRequest { filter: Some(filter), page_size: 5000, ..Default::default() };
    let (revision, stale) = pages::each_in_order(|page_token, min_revision| {
        let request = ListBindingsRequest { page_token, min_revision, ..request.clone() };
        let page = client.call(async |to| to.placement().list_bindings(request.clone()).await)?;
        page.bindings.into_iter().try_for_each(&mut visit)?;
        Ok((page.next_page_token, page.revision, page.stale))
    })?;
    Ok(ListBindingsResponse { revision, stale, ..Default::default() })
}

/// Adds what is bound to a node to its description.
pub fn describe_on_node(client: &Client, node: &str, page: &mut Description) -> Result<()> {
    let bindings = all(client, BindingFilter { node: node.into(), ..Default::default() })?;
    let rows = bindings.iter().map(|it| {
        [
            it.namespace.clone(),
            it.name.clone(),
            requests(it),
            devices_in_words(&it.devices),
            units::age(it.create_time),
        ]
    });
    page.table("Bindings", ["NAMESPACE", "NAME", "REQUESTS", "DEVICES", "AGE"], rows);
    Ok(())
}
