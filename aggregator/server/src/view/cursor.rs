//! For an index of the nodes that catches up only when it is asked.

use std::sync::Arc;

use muster_fleet::state::State;
use muster_model::Name;

use super::View;

/// How often the view had been loaded, and its revision.
#[derive(Default)]
pub struct Cursor(Option<(u64, u64)>);

/// The nodes that must be looked at again.
pub enum Changed {
    These(Vec<Name>),
    /// The changes are no longer kept, but a node with the same revision is the same.
    Any,
    /// The state does not follow from the last one, if there was one.
    All,
}

impl Cursor {
    /// Returns a state that has all that has changed.
    pub fn advance(&mut self, view: &View) -> (Arc<State>, Changed) {
        let status = view.status();
        let last = self.0.filter(|(loads, _)| *loads == status.loads);
        let (changed, revision) = match last.map(|(_, at)| view.changes_after(at, usize::MAX)) {
            None => (Changed::All, status.revision),
            Some(Err(_)) => (Changed::Any, status.revision),
            Some(Ok((changes, end))) => {
                let nodes = changes.iter().filter_map(|it| it.new_node().or(it.old_node()));
                (Changed::These(nodes.map(|node| node.name.clone()).collect()), end)
            }
        };
        self.0 = Some((status.loads, revision));
        // Read last, so that it has all that the revision stands for.
        (view.read(), changed)
    }
}
