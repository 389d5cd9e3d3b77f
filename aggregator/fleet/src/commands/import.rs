//! Stores what Kubernetes' `NodeFeature` objects say of a node.

use std::sync::Arc;

use muster_model::Name;
use muster_proto::v1::{Inventory, NodeFeature, NodeFeatures};
use prost::Message;

use super::report::check_size;
use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Digest, Node, SectionCache, SectionId};

pub const SECTION: &str = "node_features";
/// For a node's objects together, which leaves its agent room for the rest.
const MOST_BYTES: usize = 512 << 10;
const MOST_OBJECTS: usize = 100;

pub struct FeatureEdit {
    /// Its place in the request.
    pub index: u32,
    pub object: NodeFeature,
    pub removes: bool,
}

pub struct Import {
    pub node: Name,
    pub edits: Vec<FeatureEdit>,
}

impl Import {
    /// Returns the node if it has changed. Each edit that is not made is told to `refuse`.
    pub fn decide(
        &self,
        cache: &SectionCache,
        draft: &mut Draft<'_>,
        mut refuse: impl FnMut(u32, &Error),
    ) -> Option<Arc<Node>> {
        let outcome = self.store(cache, draft, &mut refuse);
        let refuse_all = |why: &Error| self.edits.iter().for_each(|edit| refuse(edit.index, why));
        outcome
            .inspect_err(refuse_all)
            .ok()?
            .then(|| draft.state().nodes.get(&self.node).cloned())?
    }

    fn store(
        &self,
        cache: &SectionCache,
        draft: &mut Draft<'_>,
        refuse: &mut impl FnMut(u32, &Error),
    ) -> Result<bool> {
        let mut node = Node::clone(draft.state().node(&self.node)?);
        let stored = node.machine().section_inventory(SECTION).node_features.unwrap_or_default();
        let mut objects = stored.objects.clone();
        for FeatureEdit { index, object, removes } in &self.edits {
            let is_other =
                |it: &NodeFeature| (&it.namespace, &it.name) != (&object.namespace, &object.name);
            let all = || objects.iter().filter(|it| is_other(it)).chain([object]);
            if !removes
                && (all().count() > MOST_OBJECTS
                    || all().map(Message::encoded_len).sum::<usize>() > MOST_BYTES)
            {
                let size = MOST_BYTES >> 10;
                let limit =
                    format!("a node has at most {MOST_OBJECTS} objects, of {size} KiB together");
                refuse(*index, &Error::Precondition(limit));
                continue;
            }
            objects.retain(is_other);
            objects.extend((!removes).then(|| object.clone()));
        }
        objects.sort_by(|a, b| precedence(a).cmp(&precedence(b)));
        if objects == stored.objects {
            return Ok(false);
        }

        let inventory =
            Inventory { node_features: Some(NodeFeatures { objects }), ..Inventory::default() };
        let data = inventory.encode_to_vec();
        let id = SectionId { kind: SECTION.into(), digest: Digest::of(&data) };
        node.set_section(cache.insert(id, data, Some(&inventory)));
        check_size(&node)?;
        draft.put_node(node);
        Ok(true)
    }
}

/// NFD's order. The greatest wins.
fn precedence(object: &NodeFeature) -> (bool, &str, &str) {
    (!object.in_nfd_namespace, &object.name, &object.namespace)
}
