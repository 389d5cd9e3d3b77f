//! Warns of the keys and values in a selector that nothing has.

use anyhow::Result;
use muster_model::Selector;
use muster_model::hints::{GatheredLabels, KnownLabels};
use muster_proto::FieldMask;
use muster_proto::v1::ListNodesRequest;

use crate::client::Client;
use crate::console;

pub fn check_on_nodes(client: &Client, selector: &str) -> Result<()> {
    if !selector.trim().is_empty() {
        let (selector, read_mask) = (selector.into(), FieldMask::of("name"));
        let request = ListNodesRequest { selector, read_mask, page_size: 1, ..Default::default() };
        let answer = client.call(async |to| to.nodes().list_nodes(request.clone()).await)?;
        answer.hints.iter().for_each(console::warn);
    }
    Ok(())
}

/// `labels` are those of every object that is a `noun`.
pub fn check_on(noun: &'static str, labels: Vec<(String, String)>, selector: &str) {
    let known = GatheredLabels::new(noun, labels);
    selector.parse::<Selector>().iter().flat_map(|it| known.hints(it)).for_each(console::warn);
}
