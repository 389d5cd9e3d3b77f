//! Finds the nodes that a selector matches.

use std::ops::Bound;
use std::sync::Arc;

use muster_model::Selector;

use super::{Node, State};

/// Sorting so many names costs about as much as a page of nodes.
const MOST_SORTED: usize = 5000;

impl State {
    /// In the order of their names, from the first after `after`.
    pub fn select<'a>(
        &'a self,
        selector: &'a Selector,
        after: &'a str,
    ) -> Box<dyn Iterator<Item = &'a Arc<Node>> + 'a> {
        let few = (!selector.0.is_empty())
            .then(|| self.placement.index.few_matching(selector, MOST_SORTED));
        let Some(mut names) = few.flatten() else {
            let later = self.nodes.range::<_, str>((Bound::Excluded(after), Bound::Unbounded));
            return Box::new(later.map(|(_, node)| node).filter(|node| node.matches(selector)));
        };
        names.retain(|name| name.as_str() > after);
        names.sort_unstable();
        Box::new(names.into_iter().filter_map(|name| self.nodes.get(name)))
    }
}
