//! Binds and releases the workloads of files.

use anyhow::{Result, bail};
use muster_placement::manifest::Object;
use muster_proto::v1::{BatchBindRequest, BindResponse, ReleaseRequest};

use super::{Entry, LARGEST_OBJECT, Outcome, report};
use crate::client::{Client, request_id};
use crate::console;
use crate::flags::Write;

const NODES_SHOWN: usize = 8;

/// Fails, naming every fault, unless all of `entries` can be bound.
pub fn check(entries: &[Entry]) -> Result<()> {
    let refusals: Vec<_> = entries.iter().filter_map(Entry::refusal_to_bind).collect();
    if !refusals.is_empty() {
        bail!("{}\nNothing was changed.", refusals.join("\n"));
    }
    entries.iter().for_each(Entry::note_if_skipped);
    Ok(())
}

/// Binds checked `entries` in order, with the settings in `request`.
pub fn bind_all(
    client: &Client,
    entries: &[Entry],
    mut request: BatchBindRequest,
    write: &Write,
) -> Result<Outcome> {
    (request.reason, request.validate_only) = (write.reason.clone(), write.is_dry_run());
    let mut outcome = Outcome::Done;
    send_all(client, entries, request, |response| {
        show(response, write).map(|shown| outcome = outcome.max(shown))
    })?;
    Ok(outcome)
}

pub fn send_all(
    client: &Client,
    entries: &[Entry],
    mut request: BatchBindRequest,
    mut visit: impl FnMut(&BindResponse) -> Result<()>,
) -> Result<()> {
    // A workload may come before what it refers to, and in another request.
    let mut entries: Vec<_> = entries.iter().filter(|entry| !entry.json.is_empty()).collect();
    entries.sort_by_key(|entry| !matches!(entry.object, Object::Definition(_)));
    let mut objects = entries.iter().map(|entry| &entry.json).peekable();
    while objects.peek().is_some() {
        request.manifest.clear();
        while let Some(json) =
            objects.next_if(|json| request.manifest.len() + json.len() <= LARGEST_OBJECT)
        {
            request.manifest.extend([json, "\n"]);
        }
        loop {
            request.request_id = request_id();
            let page = client.call(async |to| to.placement().batch_bind(request.clone()).await)?;
            page.responses.iter().try_for_each(&mut visit)?;
            request.page_token = page.next_page_token;
            if request.page_token.is_empty() {
                break;
            }
        }
    }
    Ok(())
}

pub fn show(response: &BindResponse, write: &Write) -> Result<Outcome> {
    let placement = response.placement.clone().unwrap_or_default();
    let title = report::title(&placement);
    report::warn(&placement);
    let verb = match response.outcome.as_str() {
        "UNPLACED" => {
            let (placed, wanted) = (placement.placed_replicas, placement.requested_replicas);
            let why = report::refusal(&placement);
            console::error(format_args!(
                "{title} was not bound: {placed} of {wanted} replicas fit\n{why}"
            ));
            return write.report(response, []).map(|()| Outcome::FitsNowhere);
        }
        "CREATED" => "created",
        "UNCHANGED" => "unchanged",
        _ => "configured",
    };
    let place = match report::destinations(&placement, NODES_SHOWN) {
        nowhere if nowhere.is_empty() => nowhere,
        nodes => format!(", bound to {nodes}"),
    };
    let victims = placement.preemption.iter().flat_map(|it| &it.victims);
    for victim in victims.filter(|_| write.is_for_people()) {
        write.report_one(
            "pod",
            &victim.name,
            &format!("preempted from {}, in namespace {}", victim.node, victim.namespace),
        )?;
    }
    let (kind, name) = title.split_once('/').unwrap_or(("workload", &title));
    write.report(response, [(kind, name, format!("{verb}{place}"))])?;
    Ok(Outcome::Done)
}

/// What frees `entry`, unless it is of a kind that is skipped.
pub fn release_request(entry: &Entry) -> Option<ReleaseRequest> {
    let (namespace, kind, name) = match &entry.object {
        Object::Workload(it) => (it.key.namespace.as_str(), it.key.kind.as_str(), &it.key.name),
        Object::Namespace { name, .. } => ("", "Namespace", name),
        Object::Definition(it) => {
            (it.key.namespace.as_deref().unwrap_or_default(), &*it.key.kind, &it.key.name)
        }
        Object::Other { .. } | Object::Refused { .. } => return None,
    };
    let [namespace, kind, name] = [namespace, kind, name].map(String::from);
    Some(ReleaseRequest { namespace, kind, name, ..Default::default() })
}
