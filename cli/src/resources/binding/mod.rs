//! `get` and `delete` for bound replicas, under the names that kubectl's users reach for.

use std::collections::{BTreeMap, BTreeSet};
use std::process::ExitCode;

use anyhow::Result;
use muster_model::Name;
use muster_model::text::quoted;
use muster_placement::WorkloadKey;
use muster_proto::v1::{
    Binding, BindingFilter, ListBindingsRequest, ListBindingsResponse, ReleaseRequest,
    WatchBindingsRequest, WatchBindingsResponse,
};
use serde_json::{Value, json};
use tonic::Status;

use super::Resource;
use super::watch::{self, Watched};
use crate::client::{Client, Refused, request_id};
use crate::commands::{delete, get};
use crate::exit;
use crate::output::{Description, Item, Printer, units};

/// The replicas of one kind of workload or, if `kind` is empty, of all.
pub struct Bindings {
    kind: &'static str,
    spellings: &'static [&'static str],
}

pub const BINDINGS: Bindings = Bindings { kind: "", spellings: &["binding", "bindings"] };
pub const PODS: Bindings = Bindings { kind: "", spellings: &["pod", "pods", "po"] };
pub const DEPLOYMENTS: Bindings =
    Bindings { kind: "Deployment", spellings: &["deployment", "deployments", "deploy"] };
pub const STATEFUL_SETS: Bindings =
    Bindings { kind: "StatefulSet", spellings: &["statefulset", "statefulsets", "sts"] };
pub const DAEMON_SETS: Bindings =
    Bindings { kind: "DaemonSet", spellings: &["daemonset", "daemonsets", "ds"] };
pub const REPLICA_SETS: Bindings =
    Bindings { kind: "ReplicaSet", spellings: &["replicaset", "replicasets", "rs"] };
pub const REPLICATION_CONTROLLERS: Bindings = Bindings {
    kind: "ReplicationController",
    spellings: &["replicationcontroller", "replicationcontrollers", "rc"],
};
pub const JOBS: Bindings = Bindings { kind: "Job", spellings: &["job", "jobs"] };
pub const CRON_JOBS: Bindings =
    Bindings { kind: "CronJob", spellings: &["cronjob", "cronjobs", "cj"] };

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
            let filter = Some(BindingFilter { name, ..filter });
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
                return crate::output::print_named(&args.output, names, |_| Ok(only.clone()));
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

    fn is_bound(&self) -> bool {
        true
    }

    fn describe(&self, client: &Client, name: &str, within: Option<&Name>) -> Result<String> {
        let namespace = within.map(Name::to_string).unwrap_or_default();
        let ReleaseRequest { namespace, mut kind, name, .. } = self.target(name, namespace);
        // As in `get pods`, a pod may be a replica of any kind of workload.
        if kind == "Pod" && self.kind.is_empty() {
            kind.clear();
        }
        let filter = BindingFilter { namespace, kind, ..Default::default() };
        let pages = self.named(client, &name, filter)?.into_iter().map(|binding| {
            let mut page = Description::default();
            page.field("Name", &binding.name);
            page.field("Namespace", &binding.namespace);
            page.field("Workload", workload(&binding));
            page.field("Node", &binding.node);
            page.field("Created", units::moment(binding.create_time));
            page.field("Lease ends", lease_end(&binding));
            page.field("Requests", pairs(&binding.requests));
            page.field("Labels", pairs(&binding.labels));
            page.into_text()
        });
        Ok(pages.collect::<Vec<_>>().join("\n"))
    }

    fn delete(&self, client: &Client, name: &str, args: &delete::Args) -> Result<()> {
        release(client, self.target(name, args.namespace.text()), args)
    }
}

impl Bindings {
    /// Reads a bare name, or one that [`Resource::find`] gave.
    fn target(&self, name: &str, namespace: String) -> ReleaseRequest {
        let (namespace, kind, name) = match name.parse::<WorkloadKey>() {
            Ok(key) => (key.namespace.to_string(), key.kind.as_str(), key.name.to_string()),
            Err(_) if self.singular() == "pod" => (namespace, "Pod", name.into()),
            Err(_) => (namespace, self.kind, name.into()),
        };
        ReleaseRequest { namespace, kind: kind.into(), name, ..Default::default() }
    }

    fn named(&self, client: &Client, name: &str, filter: BindingFilter) -> Result<Vec<Binding>> {
        let found = all(client, BindingFilter { name: name.into(), ..filter })?;
        if found.is_empty() {
            let message = format!("{} {} not found", self.singular(), quoted(name));
            return Err(Refused(Status::not_found(message)).into());
        }
        Ok(found)
    }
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
    let (revision, stale) = super::each_page(|page_token, min_revision| {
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
        [it.namespace.clone(), it.name.clone(), pairs(&it.requests), units::age(it.create_time)]
    });
    page.table("Bindings", ["NAMESPACE", "NAME", "REQUESTS", "AGE"], rows);
    Ok(())
}

fn workload(binding: &Binding) -> String {
    format!("{}/{}", binding.kind.to_lowercase(), binding.workload)
}

fn lease_end(binding: &Binding) -> String {
    let to_the_second = |time| muster_proto::Timestamp { nanos: 0, ..time }.to_string();
    binding.lease_expire_time.map(to_the_second).unwrap_or_default()
}

fn pairs(map: &BTreeMap<String, String>) -> String {
    map.iter().map(|(key, value)| format!("{key}={value}")).collect::<Vec<_>>().join(",")
}

impl Item for Binding {
    const PLURAL: &str = "bindings";
    const COLUMNS: &[&str] = &["NAME", "NAMESPACE", "WORKLOAD", "AGE", "NODE"];
    const WIDE_COLUMNS: &[&str] = &["REQUESTS", "LEASE-ENDS"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        let age = units::age(self.create_time);
        vec![self.name.clone(), self.namespace.clone(), workload(self), age, self.node.clone()]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![pairs(&self.requests), lease_end(self)]
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.labels)
    }

    fn kubernetes_fields(&self) -> Value {
        json!({
            "metadata": {
                "name": self.name,
                "namespace": self.namespace,
                "labels": self.labels,
                "creationTimestamp": self.create_time,
            },
            "spec": {"nodeName": self.node},
        })
    }
}

impl Watched for Binding {
    type Message = WatchBindingsResponse;

    fn unpack(message: WatchBindingsResponse) -> (String, Option<Self>, u64) {
        (message.r#type, message.binding, message.revision)
    }

    fn key(&self) -> String {
        format!("{}/{}/{}/{}", self.namespace, self.kind, self.workload, self.name)
    }

    fn is_unchanged_since(&self, old: &Self) -> bool {
        (&self.node, &self.labels, &self.requests) == (&old.node, &old.labels, &old.requests)
    }
}
