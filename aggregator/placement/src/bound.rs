//! Where a workload's replicas are, and which devices they hold.
//!
//! The serde forms here are stored, and views read them, so they may only gain defaulted fields.

use std::ops::Range;
use std::sync::Arc;

use muster_model::{ArcStr, LabelKey, Name};
use serde::{Deserialize, Serialize};

use crate::pod::NodeTerm;
use crate::{Kind, Pod, Replicas, Role, Seat, Squad, Workload, WorkloadKey};

/// One device that a replica has.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Given {
    /// In a claim, `REQUEST` or `REQUEST/SUBREQUEST`; otherwise the resource.
    pub request: ArcStr,
    pub driver: ArcStr,
    pub pool: ArcStr,
    pub device: ArcStr,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uuid: Option<ArcStr>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub index: Option<u32>,
    /// The resource of which it is one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub resource: Option<LabelKey>,
    /// It is only watched, and others may have it.
    #[serde(skip_serializing_if = "std::ops::Not::not")]
    pub is_admin: bool,
}

/// The nodes from which some devices can be used.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Reach {
    pub(crate) node: Option<Name>,
    /// A node must match one term of each.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub(crate) selectors: Vec<Vec<NodeTerm>>,
}

/// The devices of one claim, or those for a pod's plain requests.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Grant {
    /// Its name in the pod's `resourceClaims`; empty for plain requests.
    pub claim: ArcStr,
    pub devices: Vec<Given>,
    /// For a ResourceClaim, which other pods may share: its `NAMESPACE/NAME`, and where they can run.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub shared: Option<(ArcStr, Reach)>,
    /// In place of devices, one of the replica's volumes.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub mount: Option<Arc<crate::storage::Mount>>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
struct BoundRole {
    name: ArcStr,
    count: usize,
    pod: Arc<Pod>,
}

/// A replica's position is its place in `nodes`.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Bound {
    /// That of the first role.
    pod: Arc<Pod>,
    pub nodes: Arc<[Name]>,
    /// Empty for a kind that has only one.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    roles: Arc<[BoundRole]>,
    /// Empty unless evictions have left gaps in them.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    numbers: Arc<[u32]>,
    /// By position; empty if no replica has a device.
    #[serde(default, skip_serializing_if = "<[_]>::is_empty")]
    grants: Arc<[Vec<Grant>]>,
    #[serde(default, skip_serializing_if = "Option::is_none")]
    squad: Option<Arc<Squad>>,
    #[serde(default, skip_serializing_if = "is_zero")]
    pub priority: i32,
}

fn is_zero(number: &i32) -> bool {
    *number == 0
}

/// The replicas of one role.
#[derive(Clone)]
pub struct Part<'a> {
    pub name: &'a str,
    pub pod: &'a Arc<Pod>,
    pub positions: Range<usize>,
}

impl Bound {
    /// `seats` are in order, and hold all of `workload`.
    pub fn new(workload: &Workload, seats: &[Seat]) -> Self {
        let role = |(place, role): (usize, &Role)| BoundRole {
            name: role.name.clone(),
            count: seats.iter().filter(|seat| seat.role == place).count(),
            pod: role.pod.clone(),
        };
        let named = workload.roles.iter().enumerate().filter(|(_, role)| !role.name.is_empty());
        let bound = Self {
            pod: workload.roles.first().map(|role| role.pod.clone()).unwrap_or_default(),
            nodes: seats.iter().map(|seat| seat.node.clone()).collect(),
            roles: named.map(role).collect(),
            squad: workload.squad.clone().map(Arc::new),
            priority: workload.priority.value.unwrap_or(0),
            ..Self::default()
        };
        match seats.iter().any(|seat| !seat.grants.is_empty()) {
            true => bound.with_grants(seats.iter().map(|seat| seat.grants.clone()).collect()),
            false => bound,
        }
    }

    /// One pod of a cluster's export.
    pub(crate) fn of_pod(pod: Pod, node: Name, priority: i32) -> Self {
        Self { pod: pod.into(), nodes: [node].into(), priority, ..Self::default() }
    }

    pub(crate) fn with_grants(self, grants: Vec<Vec<Grant>>) -> Self {
        let has_any = grants.iter().any(|grants| !grants.is_empty());
        Self { grants: if has_any { grants.into() } else { Arc::default() }, ..self }
    }

    pub fn parts(&self) -> impl Iterator<Item = Part<'_>> + Clone {
        let only = Part { name: "", pod: &self.pod, positions: 0..self.nodes.len() };
        let named = self.roles.iter().scan(0, |next, role| {
            let positions = *next..*next + role.count;
            *next = positions.end;
            Some(Part { name: &role.name, pod: &role.pod, positions })
        });
        self.roles.is_empty().then_some(only).into_iter().chain(named)
    }

    pub fn part_of(&self, position: usize) -> Part<'_> {
        let part = self.parts().find(|part| part.positions.contains(&position));
        part.unwrap_or(Part { name: "", pod: &self.pod, positions: 0..0 })
    }

    /// Its number in its role.
    pub fn number(&self, position: usize) -> u32 {
        let in_order = || (position - self.part_of(position).positions.start) as u32;
        self.numbers.get(position).copied().unwrap_or_else(in_order)
    }

    pub fn grants(&self, position: usize) -> &[Grant] {
        self.grants.get(position).map_or(&[], Vec::as_slice)
    }

    pub fn replica_name(&self, key: &WorkloadKey, position: usize) -> String {
        replica_name(key, self.part_of(position).name, self.number(position), &self.nodes[position])
    }

    /// For each squad that must be in one domain: the key, and the positions of its replicas.
    pub(crate) fn required_packs(&self) -> Vec<(&LabelKey, Vec<usize>)> {
        let starts: Vec<_> = self.parts().map(|part| part.positions.start).collect();
        let (mut squads, mut found) = (Vec::from_iter(self.squad.as_deref()), Vec::new());
        while let Some(Squad { pack, members, inner }) = squads.pop() {
            let of_role = |(role, numbers): &(usize, Range<u32>)| {
                let start = starts.get(*role).copied().unwrap_or(self.nodes.len());
                start + numbers.start as usize..self.nodes.len().min(start + numbers.end as usize)
            };
            let required = pack.iter().filter(|pack| pack.is_required);
            found.extend(
                required.map(|pack| (&pack.key, members.iter().flat_map(of_role).collect())),
            );
            squads.extend(inner);
        }
        found
    }

    /// Whether losing one replica ends them all.
    pub fn is_gang(&self) -> bool {
        !self.roles.is_empty() || self.squad.is_some()
    }

    /// What is left when the replicas at `positions` are evicted. Each of the others keeps its number.
    pub fn without(&self, positions: &[usize]) -> Option<Self> {
        let gone: std::collections::BTreeSet<_> = positions.iter().collect();
        let left: Vec<_> = (0..self.nodes.len()).filter(|it| !gone.contains(it)).collect();
        let rest = Self {
            nodes: left.iter().map(|it| self.nodes[*it].clone()).collect(),
            numbers: left.iter().map(|it| self.number(*it)).collect(),
            ..self.clone()
        };
        let grants = left.iter().map(|it| self.grants(*it).to_vec()).collect();
        (!left.is_empty() && !self.is_gang()).then(|| rest.with_grants(grants))
    }

    pub(crate) fn seat(&self, role: usize, position: usize) -> Seat {
        let (node, grants) = (self.nodes[position].clone(), self.grants(position).to_vec());
        Seat { role, number: self.number(position), node, grants }
    }

    /// A workload of just these replicas.
    pub fn workload(&self, key: &WorkloadKey) -> Workload {
        let role = |Part { name, pod, positions }: Part| {
            Role::new(name, Replicas::Count(positions.len() as u32), pod.clone())
        };
        let mut workload = Workload::new(key.clone(), self.parts().map(role).collect());
        (workload.squad, workload.priority.value) =
            (self.squad.as_deref().cloned(), Some(self.priority));
        workload
    }
}

/// The view `muster.bindings` spells these too.
pub fn replica_name(key: &WorkloadKey, role: &str, number: u32, node: &Name) -> String {
    let name = &key.name;
    match key.kind {
        Kind::Pod => name.to_string(),
        Kind::DaemonSet => format!("{name}-{node}"),
        _ if role.is_empty() => format!("{name}-{number}"),
        _ => format!("{name}-{role}-{number}"),
    }
}
