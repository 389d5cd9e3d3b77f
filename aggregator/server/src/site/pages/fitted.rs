//! A page of the parts that are fitted now. It reads only the nodes that have one, which may be few.

use std::sync::Arc;

use muster_proto::v1::GetNodeRequest;
use muster_proto::v1::node_service_server::NodeService;
use muster_tables::part::{Installed, Part};
use tonic::{Code, Request, Status};

use super::lists;
use crate::api;
use crate::questions::facets::{Facet, Having};
use crate::site::Site;
use crate::site::address::Address;
use crate::site::download::Rows;

/// The parts of whole nodes, until there are `wanted`. `facet` has a group for each model of `T`.
pub async fn rows<T: Part>(
    site: &Arc<Site>,
    address: &Address,
    facet: Facet,
    wanted: usize,
) -> Result<Rows, Status> {
    let selector = api::selector(address.get("selector"))?;
    let (having, after) = (Having::read(&lists::having(address))?, address.get("after").to_owned());
    let names = site.with_roll(move |roll, state| {
        let names = roll.select(state, &selector, &having, Some(facet));
        let later = names.into_iter().skip_while(|name| name.as_str() <= after.as_str());
        Vec::from_iter(later.take(wanted + 1).map(ToString::to_string))
    });
    let (names, mut parts) = (names.await?, Vec::new());
    for (place, name) in names.iter().enumerate() {
        let request = GetNodeRequest { name: name.clone(), ..Default::default() };
        match site.api.get_node(Request::new(request)).await {
            Ok(answer) => {
                parts.extend(answer.into_inner().node.into_iter().flat_map(Installed::<T>::all_in))
            }
            Err(deleted) if deleted.code() == Code::NotFound => {}
            Err(status) => return Err(status),
        }
        if place + 1 < names.len() && (parts.len() >= wanted || place + 1 == wanted) {
            return Ok(Rows::of(parts, name.clone()));
        }
    }
    Ok(Rows::of(parts, String::new()))
}
