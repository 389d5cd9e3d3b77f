//! Binds, releases and renews workloads. The writer runs these in turn, so racing callers cannot
//! overcommit a node.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::text::quoted;
use muster_model::{ArcStr, Name};
use muster_placement::{Answer, Bound, Index, Kind as WorkloadKind, Options, Victim, Workload};
use muster_proto::v1::{BindResponse, RenewLeaseResponse};
use parking_lot::Mutex;

use crate::Draft;
use crate::error::{Error, Result};
use crate::placing::hardware::Needs;
use crate::placing::{message, warn_of_faults};
use crate::state::{Binding, Kind, Lease, State};

pub const UNPLACED: &str = "UNPLACED";
/// On a larger fleet, looking for what was meant would hold up other writes.
const MOST_BINDINGS_SEARCHED: usize = 10_000;

pub struct Bind {
    workload: Workload,
    hardware: Needs,
    terms: Terms,
    /// The last answer, and how many there have been.
    earlier: Mutex<(Option<Answer>, u32)>,
}

/// What a caller asks beside the workload.
#[derive(Clone)]
pub struct Terms {
    pub node: Option<Name>,
    pub nodes: Arc<[Name]>,
    pub lease: LeaseWish,
    pub preempts: bool,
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
    pub fn new(workload: Workload, hardware: Needs, terms: Terms) -> Result<Self> {
        if !workload.is_named {
            return Err(Error::invalid("manifest", "a workload needs a name to be bound"));
        }
        Ok(Self { hardware, workload, terms, earlier: Mutex::default() })
    }

    /// In a hurry it only checks its last answer, since a search could keep everyone waiting.
    fn answer(
        &self,
        workload: &Workload,
        old: Option<&Bound>,
        draft: &Draft<'_>,
    ) -> Result<Answer> {
        let (placement, masks) = (&draft.state().placement, self.hardware.masks(draft.state()));
        let (node, nodes) = (self.terms.node.as_ref(), &*self.terms.nodes);
        let options = Options {
            hardware: &masks,
            node,
            nodes,
            tenants: Some(placement),
            ..Options::default()
        };
        let (earlier, count) = &mut *self.earlier.lock();
        if draft.must_hurry() {
            let answer = earlier.as_ref().ok_or(Error::NeedsTime)?;
            let checked = match answer.preemption.as_ref().filter(|_| self.terms.preempts) {
                _ if answer.all_fit() => {
                    placement.index.still_fits(workload, old, &answer.nodes(), options)
                }
                Some(preemption) => {
                    let mut index = placement.index.clone();
                    for victim in &preemption.victims {
                        let binding = placement.bindings.get(&*victim.workload.to_string());
                        let binding =
                            binding.filter(|it| is_as_found(it, victim, &preemption.victims));
                        index.remove_replicas(
                            binding.ok_or(Error::NeedsTime)?,
                            [victim.position].into_iter(),
                        );
                    }
                    let nodes: Vec<_> =
                        preemption.seats.iter().map(|seat| seat.node.clone()).collect();
                    index.still_fits(workload, old, &nodes, options).map(|fresh| {
                        let mut answer = answer.clone();
                        answer
                            .preemption
                            .iter_mut()
                            .for_each(|it| it.seats.clone_from(&fresh.seats));
                        answer
                    })
                }
                // The first may have missed a release that was committed before the call.
                None => (*count > 1).then(|| answer.clone()),
            };
            return checked.ok_or(Error::NeedsTime);
        }
        let answer = match old {
            Some(old) => placement.index.place_instead(old, workload, options),
            None => placement.index.place(workload, options),
        };
        *count += 1;
        Ok(earlier.insert(answer.map_err(|why| self.refusal(why))?).clone())
    }

    fn refusal(&self, why: impl std::fmt::Display) -> Error {
        Error::invalid("manifest", format!("{}: {why}", self.workload.key))
    }

    /// Stores the binding if every replica fits. The answer lacks its revision.
    pub fn decide(&self, draft: &mut Draft<'_>) -> Result<BindResponse> {
        let placement = &draft.state().placement;
        let workload =
            &*placement.index.resolve(&self.workload).map_err(|why| self.refusal(why))?;
        let key = workload.key.to_string();
        let old = placement.bindings.get(key.as_str()).cloned();
        let mut answer = self.answer(workload, old.as_ref().map(|old| &old.bound), draft)?;
        if let Some(mut preemption) = answer.preemption.take_if(|_| self.terms.preempts) {
            evict(&preemption.victims, draft);
            let (seats, Answer { requested_replicas, warnings, .. }) =
                (std::mem::take(&mut preemption.seats), answer);
            answer = Answer {
                requested_replicas,
                seats,
                warnings,
                preemption: Some(preemption),
                ..Answer::default()
            };
        }

        let old_seconds = old.as_ref().and_then(|old| old.lease).map_or(0, |lease| lease.seconds);
        let seconds = match self.terms.lease {
            LeaseWish::Keep => old_seconds,
            LeaseWish::Seconds(seconds) => seconds,
            LeaseWish::Remove => 0,
        };
        let mut new = Binding {
            key: workload.key.clone(),
            bound: Bound::new(workload, &answer.seats),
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
        warn_of_faults(&draft.state().placement.index, &mut answer);
        let placement = message::place_response(workload, answer, message::USUAL_BYTES / 2);
        Ok(BindResponse { placement: Some(placement), outcome: outcome.into(), lease_expire_time })
    }
}

/// Whether evicting `victim` from `binding` still does what it did when the victims were chosen.
fn is_as_found(binding: &Binding, victim: &Victim, all: &[Victim]) -> bool {
    let is_first = binding.is_gang() && victim.position == 0;
    binding.nodes.get(victim.position) == Some(&victim.node)
        && binding.priority == victim.priority
        && (!is_first
            || all.iter().filter(|it| it.workload == binding.key).count() == binding.nodes.len())
}

fn evict(victims: &[Victim], draft: &mut Draft<'_>) {
    let mut by_workload = BTreeMap::<_, Vec<_>>::new();
    victims
        .iter()
        .for_each(|it| by_workload.entry(it.workload.to_string()).or_default().push(it.position));
    for (key, positions) in by_workload {
        let Some(old) = draft.state().placement.bindings.get(&*key).cloned() else { continue };
        match old.without(&positions) {
            Some(bound) => draft.put(
                &key,
                Binding { bound, revision: draft.next_revision(), ..Binding::clone(&old) },
            ),
            None => draft.remove(Kind::Binding, &key),
        }
    }
}

/// The bindings that may have requested cards and got none, as all of release 0.1.0 did. Oldest first.
pub fn lacking_cards(state: &State) -> Vec<ArcStr> {
    let lacks = |binding: &Binding| {
        let is_card = |resource: &str| muster_parts::gpu::RESOURCES.contains(&resource);
        let wanting =
            binding.parts().filter(|part| part.pod.requests().keys().any(|it| is_card(it)));
        wanting.flat_map(|part| part.positions).any(|position| binding.grants(position).is_empty())
    };
    let mut found: Vec<_> =
        state.placement.bindings.iter().filter(|(_, binding)| lacks(binding)).collect();
    found.sort_by_key(|(_, binding)| binding.created);
    found.into_iter().map(|(key, _)| key.clone()).collect()
}

/// Gives a binding's replicas the cards that they requested, as far as those are free.
pub fn give_cards(key: &str, draft: &mut Draft<'_>) {
    amend(key, draft, Index::with_cards);
}

/// Keeps the number by which a launcher selects a card from coming to name a neighbour's.
pub(super) fn renumber_cards(node: &Name, draft: &mut Draft<'_>) {
    for key in draft.state().placement.keys_on(node).clone() {
        amend(&key, draft, |index, bound| index.renumbered(bound, node));
    }
}

fn amend(key: &str, draft: &mut Draft<'_>, change: impl FnOnce(&Index, &Bound) -> Option<Bound>) {
    let Some(old) = draft.state().placement.bindings.get(key).cloned() else { return };
    if let Some(bound) = change(&draft.state().placement.index, &old) {
        draft.put(key, Binding { bound, revision: draft.next_revision(), ..Binding::clone(&old) });
    }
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
