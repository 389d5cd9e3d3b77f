//! Operators' edits and deletions of nodes.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_model::{Edit, Name, Selector};
use muster_proto::v1::EditedNode;

use super::holds::{self, HoldEdit};
use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Kind, Node, State};

/// An edit is one transaction, and every other write waits for it.
pub(super) const MOST_NODES: usize = 10_000;

pub enum Target {
    Named(BTreeSet<Name>),
    Matching(Selector),
}

pub struct NodeEdits {
    pub target: Target,
    pub edits: Vec<Edit>,
    pub hold: Option<HoldEdit>,
    pub overwrite: bool,
}

impl NodeEdits {
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<Vec<EditedNode>> {
        let mut outcomes = Vec::new();
        for node in self.target.nodes(draft.state())? {
            let refused = |why| Error::Precondition(format!("node {}: {why}", node.name));
            let operator = node.operator.edited(&self.edits, &node.derived, self.overwrite);
            let mut operator = operator.map_err(|error| refused(error.to_string()))?;
            self.hold
                .iter()
                .try_for_each(|hold| hold.apply(&mut operator, draft))
                .map_err(refused)?;
            let changed = operator != node.operator;
            let holds = self.hold.as_ref().map(|_| holds::describe(&operator)).unwrap_or_default();
            outcomes.push(EditedNode {
                name: node.name.to_string(),
                changed,
                holds,
                accepted: Vec::new(),
            });
            if changed {
                draft.put_node(Node { operator, ..Arc::unwrap_or_clone(node) });
            }
        }
        Ok(outcomes)
    }
}

impl Target {
    pub(super) fn nodes(&self, state: &State) -> Result<Vec<Arc<Node>>> {
        let nodes: Vec<_> = match self {
            Self::Named(names) => {
                names.iter().map(|name| state.node(name).cloned()).collect::<Result<_>>()?
            }
            Self::Matching(selector) => state.select(selector, "").cloned().collect(),
        };
        if nodes.len() > MOST_NODES {
            return Err(Error::Precondition(format!(
                "this selects {} nodes, and one edit takes at most {MOST_NODES}; narrow it",
                nodes.len()
            )));
        }
        Ok(nodes)
    }
}

pub fn delete(name: &Name, draft: &mut Draft<'_>) -> Result<()> {
    // A machine that has joined but never reported has only an enrolment.
    if !draft.state().enrolments.contains_key(name) {
        draft.state().node(name)?;
    }
    draft.remove(Kind::Enrolment, name);
    draft.remove(Kind::Attachment, name);
    draft.remove(Kind::Promise, name);
    let node = draft.state().nodes.get(name).cloned();
    draft.remove(Kind::Node, name);
    node.iter().for_each(|node| super::declare::await_again(node, draft));
    Ok(())
}
