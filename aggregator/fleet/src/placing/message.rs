//! Answers and bindings as the API shows them.

use std::collections::BTreeMap;
use std::fmt::Display;

use muster_placement::{
    Answer, Failure, Grant, Rejection, Seat, Shortfall, Victim, Workload, replica_name,
};
use muster_proto::v1;
use prost::Message;

use crate::state::Binding;

/// Clients refuse messages over 4 MiB unless told otherwise.
pub const USUAL_BYTES: usize = 3 << 20;
/// A candidate has at least two scores.
pub const SMALLEST_CANDIDATE: usize = 48;
/// What a list adds to an item, at most.
const ITEM_OVERHEAD: usize = 4;

pub fn size_limit(asked: u32) -> usize {
    if asked == 0 { USUAL_BYTES } else { asked as usize }
}

/// All of the answer but its revision, in about `bytes`.
pub fn place_response(workload: &Workload, answer: Answer, bytes: usize) -> v1::PlaceResponse {
    let (key, placed_replicas) = (&workload.key, answer.placed_replicas() as u32);
    let mut response = v1::PlaceResponse {
        workload: key.name.to_string(),
        namespace: key.namespace.to_string(),
        kind: key.kind.to_string(),
        feasible_count: answer.feasible_count as u32,
        message: answer.message.unwrap_or_default(),
        requested_replicas: answer.requested_replicas as u32,
        placed_replicas,
        domains: answer.domains.into_iter().map(shortfall).collect(),
        nearest: answer.nearest.into_iter().map(rejection).collect(),
        relief: answer.relief.map(|relief| v1::Relief {
            constraint: relief.constraint,
            node_count: relief.node_count as u32,
        }),
        missing_kinds: answer.lack.iter().map(|lack| lack.resource.into()).collect(),
        warnings: answer.warnings,
        ..Default::default()
    };
    let assignments = |seats: Vec<Seat>| seats.into_iter().map(|seat| assignment(workload, &seat));
    let candidates = answer.candidates.into_iter().map(|candidate| v1::Candidate {
        node: candidate.node.to_string(),
        score: candidate.score,
        scores: candidate.scores.into_iter().map(|(name, score)| (name.into(), score)).collect(),
    });
    let mut room = Room { bytes: bytes.saturating_sub(response.encoded_len()), cut: Vec::new() };
    response.assignments = room.fill("assignments", assignments(answer.seats));
    response.preemption = answer.preemption.map(|it| v1::Preemption {
        victims: room.fill("victims", it.victims.into_iter().map(victim)),
        assignments: room.fill("assignments", assignments(it.seats)),
    });
    response.rejections = room.fill("rejections", answer.rejections.into_iter().map(rejection));
    response.candidates = room.fill("candidates", candidates);
    let notes =
        room.cut.iter().map(|list| format!("{list} were cut short to fit max_response_bytes"));
    response.warnings.extend(notes);
    response
}

fn assignment(workload: &Workload, seat: &Seat) -> v1::Assignment {
    let (role, before) = (&workload.roles[seat.role].name, &workload.roles[..seat.role]);
    v1::Assignment {
        replica: before.iter().map(|role| role.count()).sum::<u32>() + seat.number,
        node: seat.node.to_string(),
        devices: devices(&seat.grants),
        role: role.to_string(),
        name: replica_name(&workload.key, role, seat.number, &seat.node),
    }
}

fn devices(grants: &[Grant]) -> Vec<v1::AssignedDevice> {
    let all = grants.iter().flat_map(|grant| grant.devices.iter().map(move |given| (grant, given)));
    let describe = all.map(|(grant, given)| v1::AssignedDevice {
        claim: grant.claim.to_string(),
        request: given.request.to_string(),
        driver: given.driver.to_string(),
        pool: given.pool.to_string(),
        device: given.device.to_string(),
        uuid: given.uuid.as_deref().unwrap_or_default().into(),
        index: given.index,
    });
    describe.collect()
}

fn shortfall(Shortfall { key, value, placed, wanted, message }: Shortfall) -> v1::DomainShortfall {
    let (key, value) = (key.to_string(), value.to_string());
    v1::DomainShortfall {
        key,
        value,
        placed_replicas: placed as u32,
        requested_replicas: wanted as u32,
        message,
    }
}

fn victim(Victim { workload, name, node, priority, .. }: Victim) -> v1::Victim {
    let [namespace, kind, workload] =
        [&workload.namespace, workload.kind.as_str(), &workload.name].map(String::from);
    v1::Victim { name, namespace, kind, workload, node: node.to_string(), priority }
}

struct Room {
    bytes: usize,
    cut: Vec<&'static str>,
}

impl Room {
    fn fill<T: Message>(&mut self, list: &'static str, items: impl Iterator<Item = T>) -> Vec<T> {
        let fits = |item: &T| {
            let left = self.bytes.checked_sub(item.encoded_len() + ITEM_OVERHEAD);
            left.map_or_else(|| self.cut.push(list), |left| self.bytes = left);
            left.is_some()
        };
        items.take_while(fits).collect()
    }
}

fn rejection(rejection: Rejection) -> v1::Rejection {
    v1::Rejection {
        nodes: rejection.nodes.iter().map(ToString::to_string).collect(),
        node_count: rejection.node_count as u32,
        failures: rejection.failures.into_iter().map(failure).collect(),
    }
}

pub fn failure(Failure { reason, wanted, actual }: Failure) -> v1::FailedConstraint {
    v1::FailedConstraint { reason, wanted, actual }
}

/// Why a workload was not bound, for a status, which has room for little.
pub fn refusal(placement: &v1::PlaceResponse) -> String {
    let v1::PlaceResponse { kind, workload, placed_replicas, requested_replicas, .. } = placement;
    let mut text = format!(
        "{kind} {workload} was not bound, as {placed_replicas} of {requested_replicas} replicas fit: {}",
        placement.message
    );
    if let Some(nearest) = placement.nearest.first() {
        for [wanted, actual] in nearest.failures.iter().map(super::words::failure) {
            text += &format!(" On {}, wanted {wanted}; found {actual}.", nearest.nodes.concat());
        }
    }
    if let Some(preemption) = &placement.preemption {
        let victims = muster_units::count(preemption.victims.len(), "replica");
        text += &format!(" It would fit if {victims} of lower priority were preempted.");
    }
    placement.warnings.iter().fold(text, |text, warning| format!("{text} Note: {warning}"))
}

pub fn binding(binding: &Binding, replica: usize) -> v1::Binding {
    let part = binding.part_of(replica);
    v1::Binding {
        name: binding.replica_name(replica),
        namespace: binding.key.namespace.to_string(),
        kind: binding.key.kind.to_string(),
        workload: binding.key.name.to_string(),
        node: binding.nodes[replica].to_string(),
        labels: as_text(part.pod.labels()),
        requests: as_text(&part.pod.requests()),
        devices: devices(binding.grants(replica)),
        role: part.name.into(),
        priority: binding.priority,
        create_time: Some(binding.created),
        lease_expire_time: binding.lease.map(|lease| lease.expires),
        revision: binding.revision,
    }
}

pub fn as_text(map: &BTreeMap<impl Display, impl Display>) -> BTreeMap<String, String> {
    map.iter().map(|(key, value)| (key.to_string(), value.to_string())).collect()
}
