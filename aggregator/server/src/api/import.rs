//! `ImportNodeFeatures`.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_fleet::Draft;
use muster_fleet::commands::import::{FeatureEdit, Import};
use muster_fleet::error::{Error, Result};
use muster_fleet::state::Cause;
use muster_model::Name;
use muster_proto::v1::{ImportNodeFeaturesRequest, ImportNodeFeaturesResponse, NodeFeatureEdit};
use tonic::Request;

use super::mask::Mask;
use super::request::{at_most, origin, parse};
use super::{Backend, node_message};

const MOST_EDITS: usize = 1000;
const LONGEST_VERSION: usize = 128;
/// Keeps each command well within the writer's time for a batch.
const NODES_PER_COMMAND: usize = 50;

pub async fn import(
    backend: &Arc<Backend>,
    request: Request<ImportNodeFeaturesRequest>,
) -> Result<ImportNodeFeaturesResponse> {
    let origin = origin(&request, Cause::REPORT, "imported from Kubernetes")?;
    let ImportNodeFeaturesRequest { edits, validate_only, return_nodes } = request.into_inner();
    if edits.len() > MOST_EDITS {
        return Err(Error::invalid("edits", format!("give at most {MOST_EDITS}")));
    }
    let mut response = ImportNodeFeaturesResponse::default();
    let mut by_node = BTreeMap::<Name, Vec<_>>::new();
    for (index, edit) in (0..).zip(edits) {
        match read(index, edit) {
            Ok((node, edit)) => by_node.entry(node).or_default().push(edit),
            Err(why) => drop(response.refusals.insert(index, why.to_string())),
        }
    }

    let mut imports = by_node.into_iter().map(|(node, edits)| Import { node, edits }).peekable();
    while imports.peek().is_some() {
        let some: Vec<_> = imports.by_ref().take(NODES_PER_COMMAND).collect();
        let cache = backend.sections.clone();
        let command = move |draft: &mut Draft<'_>| {
            let mut refusals = BTreeMap::new();
            let mut refuse = |index, why: &Error| drop(refusals.insert(index, why.to_string()));
            let nodes: Vec<_> =
                some.iter().filter_map(|it| it.decide(&cache, draft, &mut refuse)).collect();
            if validate_only {
                draft.discard();
            }
            Ok((nodes, refusals, draft.state().revision))
        };
        let (nodes, refusals, revision) = backend.writer.submit(origin.clone(), command).await?;
        let (state, mask) = (backend.view.read(), Mask::whole(false));
        let nodes = nodes.iter().filter(|_| return_nodes);
        response.nodes.extend(nodes.map(|node| node_message::node(node, &state, backend, &mask)));
        response.refusals.extend(refusals);
        response.revision = revision;
    }
    Ok(response)
}

fn read(index: u32, edit: NodeFeatureEdit) -> Result<(Name, FeatureEdit)> {
    let object = edit.object.unwrap_or_default();
    parse::<Name>("object.namespace", &object.namespace)?;
    parse::<Name>("object.name", &object.name)?;
    at_most(LONGEST_VERSION, "object.version", &object.version)?;
    Ok((parse("node", &edit.node)?, FeatureEdit { index, object, removes: edit.remove }))
}
