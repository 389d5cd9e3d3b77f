//! What is bound to some nodes, and where it would fit without them.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use muster_model::Name;
use muster_placement::{Displaced, Kind};
use muster_proto::v1::{Move, PreviewDrainResponse};
use prost::Message;

use super::hardware::Needs;
use super::message;
use crate::error::{Error, Result};
use crate::state::State;

pub fn preview(
    state: &State,
    nodes: &[Name],
    is_late: impl Fn() -> bool,
) -> Result<PreviewDrainResponse> {
    let (placement, going) = (&state.placement, BTreeSet::from_iter(nodes));
    let keys: BTreeSet<_> = nodes.iter().flat_map(|node| placement.keys_on(node)).collect();
    let mut bindings: Vec<_> =
        keys.into_iter().filter_map(|key| placement.bindings.get(key)).collect();
    bindings.sort_by_key(|binding| (Reverse(binding.priority), binding.created));
    let mut displaced = Vec::new();
    for binding in &bindings {
        let hardware =
            Needs::search(&binding.workload(&binding.key), state, &is_late)?.masks(state);
        displaced.push(Displaced { key: &binding.key, bound: binding, hardware });
    }
    let answers = placement
        .index
        .drain(nodes, &displaced, is_late)
        .map_err(|why| Error::invalid("names", why))?;

    let mut response = PreviewDrainResponse {
        node_count: going.len() as u32,
        revision: state.revision,
        ..<_>::default()
    };
    let mut bytes = 0;
    for (binding, answer) in bindings.iter().zip(answers) {
        let seats: BTreeMap<_, _> =
            answer.seats.iter().map(|it| ((it.role, it.number), &it.node)).collect();
        let is_daemon = binding.key.kind == Kind::DaemonSet;
        for (role, part) in binding.parts().enumerate() {
            for (number, position) in (0..).zip(part.positions) {
                let (old, new) = (&binding.nodes[position], seats.get(&(role, number)));
                if !going.contains(old) && new.is_none_or(|new| *new == old) {
                    continue;
                }
                let message = match new {
                    Some(_) => String::new(),
                    None if is_daemon => "it ends with its node".into(),
                    None => answer.message.clone().unwrap_or_default(),
                };
                response.move_count += 1;
                response.stranded_count += u32::from(new.is_none() && !is_daemon);
                if bytes < message::USUAL_BYTES {
                    let node = new.map(ToString::to_string).unwrap_or_default();
                    response.moves.push(Move {
                        binding: Some(message::binding(binding, position)),
                        node,
                        message,
                    });
                    bytes += response.moves.last().map_or(0, Message::encoded_len);
                }
            }
        }
    }
    Ok(response)
}
