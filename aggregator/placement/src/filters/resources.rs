//! Room for the pod's requests, and for one more pod.

use rustc_hash::FxHashMap;

use super::{Constraint, Constraints, Effort, Reason};
use crate::index::{NodeSet, Slot, Usage};
use crate::place::Query;
use crate::pod::{PODS, quantity};

struct Room<'a> {
    usage: &'a Usage,
    /// Before its workload's other roles were placed.
    before: &'a Usage,
    resource: &'a str,
    amount: i64,
    replicas: FxHashMap<Slot, i32>,
    failing: NodeSet,
}

pub(super) fn add<'a>(query: &Query<'a>, constraints: &mut Constraints<'a>) {
    let (usage, before) = (&query.index.usage, &query.before.unwrap_or(query.index).usage);
    let requests = query.pod.requests.amounts.iter().map(|(name, n)| (name.as_str(), *n));
    for (resource, amount) in [(PODS, 1)].into_iter().chain(requests) {
        let (replicas, failing) = (FxHashMap::default(), usage.short_of(resource, amount));
        constraints.push(Box::new(Room { usage, before, resource, amount, replicas, failing }));
    }
}

impl Room<'_> {
    fn free(&self, slot: Slot) -> i64 {
        let replicas = self.replicas.get(&slot).map_or(0, |count| i64::from(*count));
        let free = self.usage.amounts(slot, self.resource).free;
        free.saturating_sub(replicas.saturating_mul(self.amount)).max(0)
    }
}

impl Constraint for Room<'_> {
    fn reason(&self) -> Reason<'_> {
        Reason::Resource(self.resource)
    }

    fn failing(&self) -> &NodeSet {
        &self.failing
    }

    fn wanted(&self) -> String {
        match self.resource {
            PODS => "room for a pod".into(),
            resource => format!("{resource} {}", quantity(resource, self.amount)),
        }
    }

    fn actual(&self, slot: Slot) -> String {
        let show = |steps| quantity(self.resource, steps);
        let (free, at_first) = (self.free(slot), self.before.amounts(slot, self.resource).free);
        match self.usage.amounts(slot, self.resource).allocatable {
            0 => format!("no {}", self.resource),
            all if at_first > free => {
                let own = show(at_first - free);
                format!("{} free of {}, after its own replicas took {own}", show(free), show(all))
            }
            all => format!("{} free of {}", show(free), show(all)),
        }
    }

    fn effort(&self, slot: Slot) -> Effort {
        match self.usage.amounts(slot, self.resource).allocatable {
            0 => Effort::OtherHardware,
            all if all < self.amount => Effort::OtherWish,
            _ => Effort::Waiting,
        }
    }

    fn distance(&self, slot: Slot) -> f64 {
        1.0 - self.free(slot) as f64 / self.amount as f64
    }

    fn assume(&mut self, slot: Slot) {
        *self.replicas.entry(slot).or_default() += 1;
        self.failing.set(slot, self.free(slot) < self.amount);
    }
}
