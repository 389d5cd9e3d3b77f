//! Pages through the nodes that have a loss or a finding.

use std::ops::Bound;
use std::sync::Arc;

use muster_fleet::error::Result;
use muster_fleet::state::{Node, State};
use muster_model::Name;
use prost::Message;

use super::paging::{page_size, read_name_token, take_page};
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
    pub async fn run<M: Message + Clone + 'static>(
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
            let found = found.filter_map(|it| Some((&it.name, describe(it)?)));
            let size = page_size(self.page_size, 500, 5000);
            let (page, last) = take_page(found, size, |(_, message)| message.clone());
            let token = last.map(|(name, _)| hex::encode(name.as_str())).unwrap_or_default();
            Ok((page, token, state.revision))
        };
        SURVEYS.run(search).await
    }
}
