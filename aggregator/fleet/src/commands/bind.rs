//! Binds, releases and renews workloads. The writer runs these in turn, so racing callers cannot
//! overcommit a node.

use std::sync::Arc;

use muster_model::text::quoted;
use muster_model::{Labels, Name};
use muster_placement::{Answer, Kind as WorkloadKind, Options, Workload};
use muster_proto::v1::{BindResponse, PlaceResponse, RenewLeaseResponse};
use parking_lot::Mutex;

use crate::Draft;
use crate::error::{Error, Result};
use crate::placing::hardware::Hardware;
use crate::placing::message;
use crate::state::{Binding, Kind, Lease, Namespace, State};

pub const UNPLACED: &str = "UNPLACED";
/// On a larger fleet, looking for what was meant would hold up other writes.
const MOST_BINDINGS_SEARCHED: usize = 10_000;

pub struct Bind {
    workload: Workload,
    hardware: Option<Hardware>,
    node: Option<Name>,
    lease: LeaseWish,
    /// The last answer, and how many there have been.
    earlier: Mutex<(Option<Answer>, u32)>,
}

#[derive(Clone, Copy)]
pub enum LeaseWish {
    /// Renews the one that the workload has, if any.
    Keep,
    Seconds(u32),
    Remove,
}

impl LeaseWish {
    pub fn new(seconds: u32, remove: bool) -> Result<Self> {
        match (seconds, remove) {
            (0, false) => Ok(Self::Keep),
            (0, true) => Ok(Self::Remove),
            (_, false) => Ok(Self::Seconds(seconds)),
            (_, true) => {
                Err(Error::invalid("remove_lease", "give this or lease_seconds, not both"))
            }
        }
    }
}

impl Bind {
    /// `hardware` is the workload's, and should have searched the fleet.
    pub fn new(
        workload: Workload,
        hardware: Option<Hardware>,
        node: Option<Name>,
        lease: LeaseWish,
    ) -> Result<Self> {
        if !workload.is_named {
            return Err(Error::invalid("manifest", "a workload needs a name to be bound"));
        }
        Ok(Self { hardware, workload, node, lease, earlier: Mutex::default() })
    }

    /// In a hurry it only checks its last answer, since a search could keep everyone waiting.
    fn answer(&self, old: Option<&Binding>, draft: &Draft<'_>) -> Result<Answer> {
        let (workload, index) = (&self.workload, &draft.state().placement.index);
        let mask = self.hardware.as_ref().map(|hardware| hardware.mask(draft.state()));
        let options =
            Options { hardware: mask.as_ref(), node: self.node.as_ref(), ..Options::default() };
        let old = old.map(|old| (&*old.pod, &*old.nodes));
        let (earlier, count) = &mut *self.earlier.lock();
        if draft.must_hurry() {
            let answer = earlier.as_ref().ok_or(Error::NeedsTime)?;
            let holds = match answer.all_fit() {
                true => index.still_fits(workload, old, &answer.assignments, options),
                // The first may have missed a release that was committed before the call.
                false => *count > 1,
            };
            return holds.then(|| answer.clone()).ok_or(Error::NeedsTime);
        }
        let answer = match old {
            Some((pod, nodes)) => index.place_instead(pod, nodes, workload, options),
            None => index.place(workload, options),
        };
        let refusal = |why| Error::invalid("manifest", format!("{}: {why}", workload.key));
        *count += 1;
        Ok(earlier.insert(answer.map_err(refusal)?).clone())
    }

    /// Stores the binding if every replica fits. The answer lacks its revision.
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<BindResponse> {
        let Self { workload, .. } = self;
        let key = workload.key.to_string();
        let old = draft.state().placement.bindings.get(key.as_str()).cloned();
        let answer = self.answer(old.as_deref(), draft)?;

        let old_seconds = old.as_ref().and_then(|old| old.lease).map_or(0, |lease| lease.seconds);
        let seconds = match self.lease {
            LeaseWish::Keep => old_seconds,
            LeaseWish::Seconds(seconds) => seconds,
            LeaseWish::Remove => 0,
        };
        let mut new = Binding {
            key: workload.key.clone(),
            pod: workload.pod.clone(),
            nodes: answer.assignments.as_slice().into(),
            created: old.as_ref().map_or(draft.now(), |old| old.created),
            revision: draft.next_revision(),
            lease: Lease::starting(draft.now(), seconds),
        };
        let outcome = match &old {
            _ if !answer.all_fit() => UNPLACED,
            None => "CREATED",
            Some(old) if !old.is_placed_as(&new) || seconds != old_seconds => "CHANGED",
            Some(old) => {
                new.revision = old.revision;
                "UNCHANGED"
            }
        };
        let lease_expire_time = new.lease.filter(|_| answer.all_fit()).map(|lease| lease.expires);
        if answer.all_fit()
            && old.is_none_or(|old| (old.revision, old.lease) != (new.revision, new.lease))
        {
            draft.put(&key, new);
        }
        let placement = message::place_response(&workload.key, answer, message::USUAL_BYTES / 2);
        Ok(BindResponse { placement: Some(placement), outcome: outcome.into(), lease_expire_time })
    }
}

pub fn label_namespace(name: &Name, labels: &Labels, draft: &mut Draft<'_>) -> BindResponse {
    let outcome = match draft.state().placement.namespaces.get(name) {
        None => "CREATED",
        Some(old) if old.labels == *labels => "UNCHANGED",
        Some(_) => "CHANGED",
    };
    if outcome != "UNCHANGED" {
        draft.put(name, Namespace { labels: labels.clone() });
    }
    let placement = PlaceResponse {
        workload: name.to_string(),
        kind: "Namespace".into(),
        ..Default::default()
    };
    BindResponse { placement: Some(placement), outcome: outcome.into(), lease_expire_time: None }
}

pub fn forget_namespace(name: &Name, draft: &mut Draft<'_>) -> Result<()> {
    if !draft.state().placement.namespaces.contains_key(name) {
        return Err(Error::NotFound(format!("namespace {} not found", quoted(name))));
    }
    draft.remove(Kind::Namespace, name);
    Ok(())
}

/// A bound workload as a caller names it.
pub struct Target {
    pub namespace: Name,
    pub kind: Option<WorkloadKind>,
    pub name: Name,
}

impl Target {
    /// Returns how many replicas it had.
    pub fn release(&self, draft: &mut Draft<'_>) -> Result<usize> {
        let binding = self.find(draft.state())?;
        draft.remove(Kind::Binding, &binding.key.to_string());
        Ok(binding.nodes.len())
    }

    /// Zero seconds keep the lease's length.
    pub fn renew(&self, seconds: u32, draft: &mut Draft<'_>) -> Result<RenewLeaseResponse> {
        let binding = self.find(draft.state())?;
        let key = binding.key.to_string();
        let old = binding.lease.ok_or_else(|| {
            Error::Precondition(format!("{key} has no lease; bind it again with one"))
        })?;
        let lease = Lease::starting(draft.now(), if seconds == 0 { old.seconds } else { seconds });
        draft.put(&key, Binding { lease, ..Arc::unwrap_or_clone(binding) });
        let lease_expire_time = lease.map(|lease| lease.expires);
        Ok(RenewLeaseResponse { revision: draft.state().revision, lease_expire_time })
    }

    fn find(&self, state: &State) -> Result<Arc<Binding>> {
        let Self { namespace, name, .. } = self;
        let kinds = WorkloadKind::all().filter(|kind| self.kind.is_none_or(|own| own == *kind));
        let keys = kinds.map(|kind| format!("{namespace}/{kind}/{name}"));
        let found: Vec<_> = keys.filter_map(|key| state.placement.bindings.get(&*key)).collect();
        match found[..] {
            [binding] => Ok(binding.clone()),
            [] => {
                let kind = self.kind.map_or("workload", WorkloadKind::as_str);
                let hint = self.what_was_meant(state).unwrap_or_default();
                let name = quoted(name);
                Err(Error::NotFound(format!(
                    "{kind} {name} not found in namespace {namespace}{hint}"
                )))
            }
            _ => {
                let kinds: Vec<_> = found.iter().map(|binding| binding.key.kind.as_str()).collect();
                let message = format!("{name} is both a {}; say which", kinds.join(" and a "));
                Err(Error::invalid("kind", message))
            }
        }
    }

    fn what_was_meant(&self, state: &State) -> Option<String> {
        state.placement.bindings.values().take(MOST_BINDINGS_SEARCHED).find_map(|binding| {
            let key = &binding.key;
            match self.name.strip_prefix(key.name.as_str())? {
                "" => Some(format!(
                    "; there is a {} of that name in namespace {}",
                    key.kind, key.namespace
                )),
                _ => (0..binding.nodes.len())
                    .any(|replica| binding.replica_name(replica) == *self.name)
                    .then(|| {
                        format!(
                            "; that is a replica of {key}, which is released or scaled as a whole"
                        )
                    }),
            }
        })
    }
}
