//! Turns requests to bind and release into commands for the writer.

use std::sync::Arc;
use std::time::Instant;

use muster_fleet::commands::bind::{Bind, LeaseWish, Target, Terms, UNPLACED};
use muster_fleet::commands::define;
use muster_fleet::error::{Error, Result};
use muster_fleet::placing::hardware::Needs;
use muster_fleet::placing::source::{Source, optional_name};
use muster_fleet::placing::with_definitions;
use muster_fleet::state::{Role, State};
use muster_fleet::{Caller, Draft};
use muster_model::Name;
use muster_placement::definition::{Definition, DefinitionKey};
use muster_placement::manifest::Object;
use muster_placement::{Index, Workload};
use muster_proto::v1::{
    BatchBindRequest, BatchBindResponse, BindRequest, BindResponse, ReleaseRequest, ReleaseResponse,
};
use tonic::Request;

use super::place::search_hardware;
use crate::api::paging::{PAGE_TIME, answer_page, read_position_token};
use crate::api::request::{caller, parse};

/// Who asks; nobody if the call is made in process.
#[derive(Clone)]
pub struct Rights(Option<Caller>);

impl Rights {
    pub fn of<T>(request: &Request<T>) -> Self {
        Self(caller(request).ok())
    }

    /// What lies in no namespace bears on everyone's work.
    fn may_change(&self, key: &DefinitionKey, draft: &Draft<'_>) -> Result<()> {
        let Some(caller) = self.0.as_ref().filter(|_| key.namespace.is_none()) else {
            return Ok(());
        };
        match caller.confirm(draft.state(), draft.now())?.role {
            Some(Role::Admin) => Ok(()),
            _ => Err(Error::Denied(format!(
                "{key} is the whole fleet's; changing it needs the role admin"
            ))),
        }
    }

    fn define(&self, definition: &Arc<Definition>, draft: &mut Draft<'_>) -> Result<BindResponse> {
        if draft.state().placement.index.definition(&definition.key.to_string()) != Some(definition)
        {
            self.may_change(&definition.key, draft)?;
        }
        define::define(definition, draft)
    }
}

fn terms(node: &str, nodes: &[String], lease: LeaseWish, preempts: bool) -> Result<Terms> {
    if !node.is_empty() && !nodes.is_empty() {
        return Err(Error::invalid("nodes", "give this or node, not both"));
    }
    let nodes = nodes.iter().map(|name| parse("nodes", name)).collect::<Result<_>>()?;
    Ok(Terms { node: optional_name("node", node)?, nodes, lease, preempts })
}

/// Does here what would be slow on the writer: trying hardware terms and selectors on every node.
fn prepared(workload: Workload, terms: Terms, state: &State, index: &Index) -> Result<Bind> {
    index.learn_claims(&workload);
    let hardware = search_hardware(&workload, state)?;
    Bind::new(workload, hardware, terms)
}

pub fn one(
    workload: Workload,
    definitions: Vec<Arc<Definition>>,
    request: &BindRequest,
    rights: Rights,
    state: &State,
) -> Result<impl Fn(&mut Draft<'_>) -> Result<BindResponse> + use<>> {
    let lease = LeaseWish::new(request.lease_seconds, request.remove_lease)?;
    let terms = terms(&request.node, &request.nodes, lease, request.preempt)?;
    let bind =
        prepared(workload, terms, state, &with_definitions(&state.placement.index, &definitions))?;
    let validate_only = request.validate_only;
    Ok(move |draft: &mut Draft<'_>| {
        definitions.iter().try_for_each(|it| rights.define(it, draft).map(drop))?;
        let mut response = bind.decide(draft)?;
        if let Some(placement) = response.placement.take_if(|_| response.outcome == UNPLACED) {
            return Err(Error::Unplaced(placement.into()));
        }
        conclude(draft, validate_only, [&mut response]);
        Ok(response)
    })
}

type Step = Box<dyn Fn(&mut Draft<'_>) -> Result<BindResponse> + Send>;

pub fn batch(
    request: BatchBindRequest,
    rights: Rights,
    state: &State,
) -> Result<impl Fn(&mut Draft<'_>) -> Result<BatchBindResponse> + use<>> {
    let (steps, skipped) = read_steps(&request, &rights, state)?;
    Ok(move |draft: &mut Draft<'_>| {
        let (mut responses, next_page_token) =
            answer_page(&steps, &request.page_token, |step| step(draft))?;
        conclude(draft, request.validate_only, &mut responses);
        Ok(BatchBindResponse { responses, skipped: skipped.clone(), next_page_token })
    })
}

/// What to do for each object of a batch, and the names of those that are skipped.
fn read_steps(
    request: &BatchBindRequest,
    rights: &Rights,
    state: &State,
) -> Result<(Vec<Step>, Vec<String>)> {
    let BatchBindRequest { manifest, namespace, match_features, pack_by, prefer_pack_by, .. } =
        request;
    let source = Source {
        manifest,
        namespace,
        match_features,
        pack_by: [prefer_pack_by, pack_by],
        ..Source::default()
    };
    let lease = LeaseWish::new(request.lease_seconds, request.remove_lease)?;
    let terms = terms(&request.node, &request.nodes, lease, request.preempt)?;
    let (mut objects, skipped) = source.objects()?;
    objects.sort_by_key(|object| !matches!(object, Object::Definition(_)));
    let definitions = objects.iter().map_while(|object| match object {
        Object::Definition(definition) => Some(definition.clone()),
        _ => None,
    });
    let index = with_definitions(&state.placement.index, &Vec::from_iter(definitions));
    let first = read_position_token(&request.page_token)?;
    let (mut steps, start) = (Vec::<Step>::new(), Instant::now());
    for object in objects {
        match object {
            Object::Workload(workload) => {
                // The page ends before the first workload that there is no time to search for.
                let is_on_page =
                    steps.len() == first || steps.len() > first && start.elapsed() < PAGE_TIME;
                if !workload.asks_only_for_amounts() && !is_on_page {
                    Bind::new(workload, Needs::default(), terms.clone())?;
                    steps.push(Box::new(|_| Err(Error::NeedsTime)));
                    continue;
                }
                let bind = prepared(workload, terms.clone(), state, &index)?;
                steps.push(Box::new(move |draft| bind.decide(draft)));
            }
            Object::Namespace { name, labels } => {
                steps.push(Box::new(move |draft| {
                    Ok(define::label_namespace(&name, &labels, draft))
                }));
            }
            Object::Definition(definition) => {
                let rights = rights.clone();
                steps.push(Box::new(move |draft| rights.define(&definition, draft)));
            }
            Object::Refused { error, .. } => return Err(source.refusal(&error)),
            Object::Other { .. } => {}
        }
    }
    Ok((steps, skipped))
}

pub fn release(
    request: ReleaseRequest,
    rights: Rights,
) -> Result<impl Fn(&mut Draft<'_>) -> Result<ReleaseResponse>> {
    let Target { namespace, name, .. } = target(&request.namespace, "", &request.name)?;
    let definition = DefinitionKey::new(&request.kind, &namespace, name);
    let is_namespace = request.kind.eq_ignore_ascii_case("Namespace");
    let kind = if is_namespace || definition.is_some() { "" } else { &request.kind };
    let target = target(&request.namespace, kind, &request.name)?;
    Ok(move |draft: &mut Draft<'_>| {
        let replicas = match &definition {
            Some(key) => rights
                .may_change(key, draft)
                .and_then(|()| define::undefine(key, draft))
                .map(|()| 0)?,
            None if is_namespace => define::forget_namespace(&target.name, draft).map(|()| 0)?,
            None => target.release(draft)?,
        };
        conclude(draft, request.validate_only, []);
        Ok(ReleaseResponse { revision: draft.state().revision, released_replicas: replicas as u32 })
    })
}

/// Ends a command, and gives its answers their revision.
fn conclude<'a>(
    draft: &mut Draft<'_>,
    validate_only: bool,
    responses: impl IntoIterator<Item = &'a mut BindResponse>,
) {
    if validate_only {
        draft.discard();
    }
    for placement in responses.into_iter().filter_map(|response| response.placement.as_mut()) {
        placement.revision = draft.state().revision;
    }
}

pub fn target(namespace: &str, kind: &str, name: &str) -> Result<Target> {
    Ok(Target {
        namespace: optional_name("namespace", namespace)?
            .unwrap_or_else(|| Name::literal("default")),
        kind: (!kind.is_empty()).then(|| parse("kind", kind)).transpose()?,
        name: parse("name", name)?,
    })
}
