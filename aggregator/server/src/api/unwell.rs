//! Pages through the nodes that have a loss or a finding.

use std::ops::Bound;
use std::sync::Arc;

use muster_fleet::error::Result;
use muster_fleet::state::{Node, State};
use muster_model::Name;
use prost::Message;

use super::paging::{fill_page, page_size, read_name_token};
use super::request::{self, parse};
use crate::background::SURVEYS;

pub struct Search {
    pub selector: String,
    pub page_size: u32,
    pub page_token: String,
    /// This node alone, unless it is empty.
    pub name: String,
}

impl Search {
    /// A page of what `describe` has to say, the next page's token, and the revision.
    pub async fn run<M: Message + 'static>(
        self,
        state: Arc<State>,
        describe: fn(&Node) -> Option<M>,
    ) -> Result<(Vec<M>, String, u64)> {
        let (selector, after) =
            (request::selector(&self.selector)?, read_name_token(&self.page_token)?);
        let search = move || {
            let range = match self.name.as_str() {
                "" => (Bound::Excluded(after.as_str()), Bound::Unbounded),
                name => {
                    state.node(&parse::<Name>("name", name)?)?;
                    (Bound::Included(name), Bound::Included(name))
                }
            };
            let nodes =
                state.unwell.range::<_, str>(range).filter_map(|name| state.nodes.get(name));
            let found = nodes.filter(|node| node.matches(&selector));
            let (mut found, mut names) =
                (found.filter_map(|it| Some((&it.name, describe(it)?))), Vec::new());
            let page = found.by_ref().take(page_size(self.page_size, 500, 5000));
            let page = fill_page(page.map(|(name, message)| {
                names.push(name);
                message
            }));
            let has_more = names.len() > page.len() || found.next().is_some();
            let last = names[..page.len()].last().filter(|_| has_more);
            Ok((
                page,
                last.map(|name| hex::encode(name.as_str())).unwrap_or_default(),
                state.revision,
            ))
        };
        SURVEYS.run(search).await
    }
}
