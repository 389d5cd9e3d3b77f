//! Finds the fewest and lowest replicas whose eviction makes room, as kube-scheduler chooses them.
//!
//! For one replica, each node offers the victims that it cannot spare, and the cheapest offer is taken.
//! A workload takes offers until all its replicas fit. A gang is evicted whole, or not at all.

use std::cmp::Reverse;
use std::collections::BTreeSet;

use rustc_hash::FxHashMap;

use super::packing::nodes_of;
use super::squads::{Mode, Planner};
use crate::index::{NodeSet, Slot};
use crate::pod::PODS;
use crate::ranking::Ranker;
use crate::{Bound, Index, Preemption, Seat, Squad, TooMuchWork, Victim, WorkloadKey};

/// With more, no victim is tried again once all are known.
const MOST_RECONSIDERED: usize = 32;

#[derive(Clone, Copy)]
pub struct Tenancy<'a> {
    pub key: &'a WorkloadKey,
    pub bound: &'a Bound,
    /// Only the order matters.
    pub started: i64,
}

pub trait Tenants {
    fn tenancies(&self) -> Box<dyn Iterator<Item = Tenancy<'_>> + '_>;
}

/// What is evicted as one: a replica, or a gang.
struct Unit<'a> {
    tenancy: Tenancy<'a>,
    positions: std::ops::Range<usize>,
}

/// The lesser is the better: the highest priority, the sum of all, their number, and how long the
/// highest have run.
type Cost = (i32, i64, usize, Reverse<i64>);

struct Evictor<'a> {
    planner: &'a Planner<'a>,
    /// The most important first.
    units: Vec<Unit<'a>>,
    /// Each node's units, with a position for each replica there.
    by_slot: FxHashMap<Slot, Vec<(usize, usize)>>,
}

/// The fleet with some units gone, and some of the workload in their place.
#[derive(Clone)]
struct Trial {
    index: Index,
    evicted: BTreeSet<usize>,
}

impl Planner<'_> {
    pub fn preempt(&self) -> Option<Preemption> {
        let (index, workload) = (self.index, self.workload);
        let tenants = self.options.tenants.or(index.export.as_deref().map(|it| it as _))?;
        let priority = workload.priority.value.unwrap_or(0);
        let is_counted =
            workload.roles.iter().all(|it| matches!(it.replicas, crate::Replicas::Count(_)));
        if !is_counted || index.priorities.keys().all(|it| *it >= priority) {
            return None;
        }
        if workload.priority.never_preempts {
            self.warnings.borrow_mut().push(
                "its preemptionPolicy is Never, so it evicts nothing of lower priority".into(),
            );
            return None;
        }
        let lower = tenants
            .tenancies()
            .filter(|it| it.bound.priority < priority && *it.key != workload.key);
        self.rest();
        Evictor::new(self, lower).search().unwrap_or_else(|_| {
            self.warnings
                .borrow_mut()
                .push("there are too many ways to evict others to try them".into());
            None
        })
    }
}

impl<'a> Evictor<'a> {
    fn new(planner: &'a Planner<'a>, tenancies: impl Iterator<Item = Tenancy<'a>>) -> Self {
        let mut units = Vec::new();
        for tenancy in tenancies {
            let count = tenancy.bound.nodes.len();
            match tenancy.bound.is_gang() {
                true => units.push(Unit { tenancy, positions: 0..count }),
                false => units.extend((0..count).map(|it| Unit { tenancy, positions: it..it + 1 })),
            }
        }
        units.sort_by_key(|it| {
            (Reverse(it.tenancy.bound.priority), it.tenancy.started, it.tenancy.key)
        });
        let mut by_slot = FxHashMap::<_, Vec<_>>::default();
        for (number, unit) in units.iter().enumerate() {
            for position in unit.positions.clone() {
                let slot = planner.index.slot_of(&unit.tenancy.bound.nodes[position]);
                slot.into_iter()
                    .for_each(|slot| by_slot.entry(slot).or_default().push((number, position)));
            }
        }
        Self { planner, units, by_slot }
    }

    fn search(&self) -> Result<Option<Preemption>, TooMuchWork> {
        let start = Trial { index: self.planner.index.clone(), evicted: BTreeSet::new() };
        let Some(Trial { mut evicted, .. }) =
            self.for_squad(start, &self.planner.workload.whole(), None)?
        else {
            return Ok(None);
        };
        self.planner.rest();
        let Some(mut seats) = self.seats_without(&evicted)? else { return Ok(None) };
        // A later victim may have freed the room of an earlier one.
        if seats.len() > 1 && evicted.len() <= MOST_RECONSIDERED {
            for unit in evicted.clone() {
                evicted.remove(&unit);
                match self.seats_without(&evicted).ok().flatten() {
                    Some(fewer) => seats = fewer,
                    None => _ = evicted.insert(unit),
                }
            }
        }
        self.planner.kept.add_to(&mut seats);
        let victims =
            evicted.iter().map(|it| &self.units[*it]).flat_map(|Unit { tenancy, positions }| {
                positions.clone().map(|position| Victim {
                    workload: tenancy.key.clone(),
                    position,
                    name: tenancy.bound.replica_name(tenancy.key, position),
                    node: tenancy.bound.nodes[position].clone(),
                    priority: tenancy.bound.priority,
                })
            });
        Ok(Some(Preemption { victims: victims.collect(), seats })
            .filter(|it| !it.victims.is_empty()))
    }

    fn seats_without(&self, evicted: &BTreeSet<usize>) -> Result<Option<Vec<Seat>>, TooMuchWork> {
        let mut index = self.planner.index.clone();
        evicted.iter().for_each(|unit| self.remove(&mut index, *unit));
        let answer = self.planner.squad(&index, &self.planner.workload.whole(), Mode::default())?;
        Ok(answer.message.is_none().then_some(answer.seats))
    }

    fn remove(&self, index: &mut Index, unit: usize) {
        index.remove_replicas(self.units[unit].tenancy.bound, self.units[unit].positions.clone());
    }

    fn cost(&self, units: impl Iterator<Item = usize> + Clone) -> Cost {
        let units = units.map(|unit| &self.units[unit]);
        let highest =
            units.clone().map(|it| (it.tenancy.bound.priority, Reverse(it.tenancy.started))).max();
        let (priority, started) = highest.unwrap_or((i32::MIN, Reverse(0)));
        // Each counts for something, however low its priority.
        let weight = |it: &Unit| {
            (i64::from(it.tenancy.bound.priority) + (1 << 31)) * it.positions.len() as i64
        };
        (
            priority,
            units.clone().map(weight).sum(),
            units.map(|it| it.positions.len()).sum(),
            started,
        )
    }

    fn for_squad(
        &self,
        mut trial: Trial,
        squad: &Squad,
        scope: Option<&NodeSet>,
    ) -> Result<Option<Trial>, TooMuchWork> {
        let planner = self.planner;
        let answer = planner.squad(&trial.index, squad, Mode { scope, ..Mode::default() })?;
        if answer.message.is_none() {
            planner.add(&mut trial.index, &answer.seats);
            return Ok(Some(trial));
        }
        let Some(pack) = squad.pack.as_ref().filter(|pack| pack.is_required) else {
            return self.for_contents(trial, squad, scope);
        };
        let (pinned, mut best) =
            (planner.pinned(&trial.index, squad, &pack.key), None::<(Cost, Trial)>);
        let mut domains =
            planner.measure(&trial.index, &pack.key, &planner.wanted_by(squad), scope)?;
        domains.sort_by_key(|domain| Reverse(domain.room));
        for domain in
            domains.iter().filter(|it| pinned.is_empty() || pinned.contains(&Some(it.value)))
        {
            let nodes = nodes_of(&trial.index, [domain], scope);
            if best.is_some() && planner.has_spent_half() {
                break;
            } else if nodes.ones().any(|slot| self.by_slot.contains_key(&slot)) {
                let found = self.for_contents(trial.clone(), squad, Some(&nodes))?;
                let found = found.map(|it| (self.cost(it.evicted.iter().copied()), it));
                best = best.into_iter().chain(found).min_by_key(|(cost, _)| *cost);
            }
        }
        Ok(best.map(|(_, trial)| trial))
    }

    fn for_contents(
        &self,
        trial: Trial,
        squad: &Squad,
        scope: Option<&NodeSet>,
    ) -> Result<Option<Trial>, TooMuchWork> {
        let mut trial = Some(trial);
        for inner in &squad.inner {
            trial = trial.map(|it| self.for_squad(it, inner, scope)).transpose()?.flatten();
        }
        for (role, count) in
            self.planner.wanted_by(squad).into_iter().filter(|_| squad.inner.is_empty())
        {
            let named = squad
                .members
                .iter()
                .filter(|it| it.0 == role && !self.planner.options.nodes.is_empty());
            let named =
                named.flat_map(|(_, numbers)| self.planner.kept.missing(role, numbers.clone()));
            let named: Vec<_> =
                named.map(|it| self.planner.index.named([self.planner.chosen(role, it)])).collect();
            let steps = named
                .iter()
                .map(|node| (1, Some(node)))
                .chain(named.is_empty().then_some((count, scope)));
            for (count, scope) in steps {
                trial =
                    trial.map(|it| self.for_role(it, role, count, scope)).transpose()?.flatten();
            }
        }
        Ok(trial)
    }

    fn for_role(
        &self,
        mut trial: Trial,
        role: usize,
        mut left: usize,
        scope: Option<&NodeSet>,
    ) -> Result<Option<Trial>, TooMuchWork> {
        let (planner, original) = (self.planner, self.planner.index);
        let placer = planner.placer(&trial.index, role, scope)?;
        let (mut unasked, is_plain) = (placer.eligible(), placer.needs_only_room());
        drop(placer);
        let mut offers = BTreeSet::new();
        loop {
            let mut placer = planner.placer(&trial.index, role, scope)?;
            planner.fill(
                &mut placer,
                &mut Ranker::new(&planner.query(&trial.index, role, scope)),
                left,
                true,
            )?;
            let seats = planner.seats_of(placer, role, 0..);
            planner.add(&mut trial.index, &seats);
            left -= seats.len();
            if left == 0 {
                return Ok(Some(trial));
            }
            let ask = |slot| self.offer(&trial, role, slot, is_plain, scope);
            for slot in unasked.ones().filter(|slot| self.by_slot.contains_key(slot)) {
                if !offers.is_empty() && planner.has_spent_half() {
                    break;
                }
                offers.extend(
                    ask(slot)?
                        .map(|units| (self.cost(units.into_iter()), original.name(slot), slot)),
                );
            }
            unasked.clear();
            // An offer may be out of date, since other evictions and replicas have come between.
            let victims = loop {
                let Some((cost, name, slot)) = offers.pop_first() else { return Ok(None) };
                match ask(slot)?.map(|units| (self.cost(units.iter().copied()), units)) {
                    Some((now, units)) if now <= cost && !units.is_empty() => {
                        unasked.insert(slot);
                        break units;
                    }
                    Some((now, _)) if now > cost => _ = offers.insert((now, name, slot)),
                    _ => {}
                }
            };
            victims.iter().for_each(|unit| self.remove(&mut trial.index, *unit));
            trial.evicted.extend(victims);
        }
    }

    /// The units that must leave a node for one more replica. All are taken off, and then each that can
    /// be is put back, the most important first.
    fn offer(
        &self,
        trial: &Trial,
        role: usize,
        slot: Slot,
        is_plain: bool,
        scope: Option<&NodeSet>,
    ) -> Result<Option<Vec<usize>>, TooMuchWork> {
        let mut present = self.by_slot.get(&slot).cloned().unwrap_or_default();
        present.retain(|(unit, _)| !trial.evicted.contains(unit));
        let groups: Vec<_> = present.chunk_by(|a, b| a.0 == b.0).collect();
        self.planner.spend(20 * present.len())?;
        let mut victims = Vec::new();
        if is_plain && !trial.index.holdings.is_corrected(slot) {
            let requests = self.planner.workload.roles[role].pod.requests.amounts.iter();
            let wanted: Vec<_> = requests
                .map(|(name, amount)| (name.as_str(), *amount))
                .chain([(PODS, 1)])
                .collect();
            let taken = |replicas: &[(usize, usize)], resource: &str| {
                let pods = replicas
                    .iter()
                    .map(|(unit, at)| self.units[*unit].tenancy.bound.part_of(*at).pod);
                pods.map(|pod| if resource == PODS { 1 } else { pod.requests.of(resource) })
                    .fold(0, i64::saturating_add)
            };
            let spare = |(resource, amount): &(&str, i64)| {
                trial
                    .index
                    .usage
                    .amounts(slot, resource)
                    .free
                    .saturating_add(taken(&present, resource))
                    - amount
            };
            let mut spare: Vec<_> = wanted.iter().map(spare).collect();
            if spare.iter().any(|amount| *amount < 0) {
                return Ok(None);
            }
            for group in groups {
                let less: Vec<_> = wanted
                    .iter()
                    .zip(&spare)
                    .map(|(it, spare)| spare - taken(group, it.0))
                    .collect();
                if less.iter().all(|amount| *amount >= 0) {
                    spare = less
                } else {
                    victims.push(group[0].0)
                }
            }
            return Ok(Some(victims));
        }
        let fits = |index: &Index| {
            Ok::<_, TooMuchWork>(self.planner.placer(index, role, scope)?.allows(slot))
        };
        let mut index = trial.index.clone();
        groups.iter().for_each(|group| self.remove(&mut index, group[0].0));
        if !fits(&index)? {
            return Ok(None);
        }
        for unit in groups.iter().map(|group| group[0].0) {
            let (Unit { tenancy, positions }, mut with_it) = (&self.units[unit], index.clone());
            self.planner.spend(500 * positions.len())?;
            with_it.add_replicas(tenancy.bound, positions.clone());
            if fits(&with_it)? { index = with_it } else { victims.push(unit) }
        }
        Ok(Some(victims))
    }
}
