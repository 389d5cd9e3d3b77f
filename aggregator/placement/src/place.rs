//! Places the replicas of one pod in turn.
//!
//! The index is only read. Constraints and scorers are prepared once, and each keeps its own note
//! of the replicas placed so far.

use std::collections::BTreeMap;

use muster_model::Name;

use crate::devices::{Claims, Giver};
use crate::filters::{self, Constraint, Constraints, Reason};
use crate::index::{NodeSet, Slot};
use crate::pod::{PODS, Role as TermRole, Spread};
use crate::ranking::Ranker;
use crate::storage::Volumes;
use crate::{Answer, Grant, Index, NodeMask, Pod, Seat, Workload, explain};

/// The most that one query may do, counted in nodes scored: at worst about half a second's work.
pub(crate) const MOST_WORK: usize = 100_000_000;

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "placing {replicas} replicas among {nodes} nodes would hold up other callers: ask for at \
     most {most} more at a time, or select fewer nodes"
)]
pub struct TooMuchWork {
    pub(crate) replicas: usize,
    pub(crate) nodes: usize,
    pub(crate) most: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub index: &'a Index,
    pub pod: &'a Pod,
    /// The nodes that meet [`Pod::hardware`].
    pub hardware: Option<&'a NodeMask>,
    /// The only node to consider. Unlike `nodeName`, it overrides nothing.
    pub node: Option<&'a Name>,
    /// The domains that it is packed into.
    pub scope: Option<&'a NodeSet>,
    /// Whether they narrow the fleet as a node selector does, so that it spreads only within them.
    pub scope_selects: bool,
    /// The fleet before any of its workload was placed, if `index` has some of that.
    pub before: Option<&'a Index>,
    /// The pod's, if it is to respect the nominated pods that it does not outrank.
    pub workload: Option<&'a Workload>,
    /// What the scheduler spreads it by, if it has no constraints of its own.
    pub default_spreads: &'a [Spread],
}

impl<'a> Query<'a> {
    pub fn new(index: &'a Index, pod: &'a Pod) -> Self {
        Self {
            index,
            pod,
            hardware: None,
            node: None,
            scope: None,
            scope_selects: true,
            before: None,
            workload: None,
            default_spreads: &[],
        }
    }
}

pub(crate) struct Placer<'a> {
    query: Query<'a>,
    constraints: Constraints<'a>,
    claims: Option<Box<Claims<'a>>>,
    /// For a pod without claims that requests something which may be cards.
    giver: Option<Box<Giver<'a>>>,
    volumes: Option<Box<Volumes<'a>>>,
    /// The replicas placed so far.
    pub placed: Vec<(Slot, Vec<Grant>)>,
    pub warnings: Vec<String>,
}

impl<'a> Placer<'a> {
    pub fn new(query: Query<'a>) -> Self {
        let claims = (!query.pod.claims.is_empty()).then(|| Claims::new(query).into());
        let wants_cards =
            claims.is_none() && query.pod.requests.amounts.keys().any(|it| it.contains('/'));
        let (giver, constraints) =
            (wants_cards.then(|| Giver::new(query).into()), filters::constraints(&query));
        let (volumes, placed, warnings) = Default::default();
        let mut placer = Self { query, constraints, claims, giver, volumes, placed, warnings };
        if !query.pod.volumes.is_empty() {
            placer.volumes = Some(Volumes::new(query).into());
            placer.renew_volume_constraints();
        }
        if let (Some(node), None) = (&query.pod.node_name, query.node) {
            placer.bypass_scheduling(node);
        }
        placer
    }

    /// Each replica may have claims of its own, so these are made anew for each.
    fn renew_volume_constraints(&mut self) {
        let Some(volumes) = &self.volumes else { return };
        self.constraints.retain(|it| !it.reason().is_of_volumes());
        let place = self.constraints.partition_point(|it| it.reason() < Reason::DiskConflict);
        self.constraints.splice(place..place, volumes.constraints());
    }

    /// Drops every constraint that `nodeName` overrides, with a warning for each that fails.
    fn bypass_scheduling(&mut self, node: &Name) {
        let slot = self.query.index.slot_of(node);
        self.volumes = None;
        self.constraints.retain(|constraint| {
            let holds = matches!(
                constraint.reason(),
                Reason::NodeName | Reason::Silence | Reason::Resource(_)
            );
            if let Some(slot) = slot.filter(|slot| !holds && constraint.failing().contains(*slot)) {
                let (wanted, actual) = (constraint.wanted(), constraint.actual(slot));
                let warning = format!("nodeName {node} overrides: wanted {wanted}; found {actual}");
                self.warnings.push(explain::shortened(warning));
            }
            holds
        });
    }

    pub fn scope(&self) -> NodeSet {
        self.query.scope.unwrap_or(&self.query.index.live).clone()
    }

    fn passing(&self, applies: impl Fn(Reason) -> bool) -> NodeSet {
        let mut nodes = self.scope();
        let constraints = self.constraints.iter().filter(|constraint| applies(constraint.reason()));
        constraints.for_each(|constraint| nodes.difference_with(constraint.failing()));
        nodes
    }

    /// The nodes that the next replica fits.
    pub fn feasible(&mut self) -> NodeSet {
        let mut nodes = self.passing(|_| true);
        self.claims.iter_mut().for_each(|claims| claims.retain(&mut nodes, true));
        nodes
    }

    /// The nodes that the pod selects and tolerates.
    pub fn eligible(&self) -> NodeSet {
        self.passing(|reason| reason.decides_eligibility())
    }

    /// Those, and the ones that it would select if they were heard from.
    pub fn eligible_or_silent(&self) -> NodeSet {
        self.passing(|reason| reason.decides_eligibility() && reason != Reason::Silence)
    }

    pub fn allows(&mut self, slot: Slot) -> bool {
        let passes = self.query.scope.is_none_or(|scope| scope.contains(slot))
            && self.constraints.iter().all(|constraint| !constraint.failing().contains(slot));
        passes
            && self.claims.as_mut().is_none_or(|claims| {
                let mut node = self.query.index.no_nodes();
                node.insert(slot);
                claims.retain(&mut node, true);
                node.contains(slot)
            })
    }

    /// Why the pod can go nowhere, whatever the nodes have.
    pub fn stop(&self) -> Option<&String> {
        let of_volumes = self.volumes.as_ref().and_then(|it| it.stop.as_ref());
        of_volumes.map(|stop| &stop.why).or_else(|| self.claims.as_ref()?.stop.as_ref())
    }

    /// Whether only its requests decide if it fits a node that it selects and tolerates.
    pub fn needs_only_room(&self) -> bool {
        let is_plain =
            |reason: Reason| reason.decides_eligibility() || matches!(reason, Reason::Resource(_));
        self.claims.is_none() && self.constraints.iter().all(|it| is_plain(it.reason()))
    }

    /// Whether a replica on one node can change how many fit another.
    pub fn is_entangled(&self) -> bool {
        let Query { index, pod, .. } = self.query;
        let is_about_itself =
            |term: &&crate::pod::PeerTerm| index.peers.is_sought(term, &pod.identity);
        let mut apart = pod.terms(TermRole::AntiAffinity).filter(is_about_itself);
        pod.spreads.iter().any(|spread| spread.is_required)
            || pod.terms(TermRole::Affinity).any(|term| is_about_itself(&term))
            || apart.any(|term| !index.topology(&term.topology_key).is_per_node)
            || self.claims.as_ref().is_some_and(|claims| claims.is_entangled())
            || self.volumes.as_ref().is_some_and(|volumes| volumes.is_entangled())
            || filters::nominated::rivals(&self.query).next().is_some()
    }

    /// How many replicas each node has room for, by slot. Unless it is entangled, that many fit.
    pub fn room(&mut self) -> Vec<u32> {
        let Query { index, pod, .. } = self.query;
        let nodes = match self.is_entangled() {
            true => self.passing(|reason| reason != Reason::Spread && !reason.is_of_volumes()),
            false => self.feasible(),
        };
        let mut room = vec![0; index.slot_count()];
        nodes.ones().for_each(|slot| room[slot] = if pod.ports.is_empty() { u32::MAX } else { 1 });
        let requests = pod.requests.amounts.iter().map(|(name, amount)| (name.as_str(), *amount));
        for (resource, amount) in requests.rev().chain([(PODS, 1)]) {
            index.usage.limit_room(resource, amount, &nodes, &mut room);
        }
        for term in
            pod.terms(TermRole::AntiAffinity).filter(|it| index.peers.is_sought(it, &pod.identity))
        {
            let with_key = index.topology(&term.topology_key).nodes();
            nodes.intersection(&with_key).for_each(|slot| room[slot] = room[slot].min(1));
        }
        if let Some(claims) = &self.claims {
            nodes
                .ones()
                .for_each(|slot| room[slot] = claims.room(slot, room[slot] as usize) as u32);
        }
        room
    }

    /// Describes the next replica: its best `listed` nodes and, if asked, the rejected ones. Returns the best.
    pub fn rank(
        &mut self,
        ranker: &mut Ranker,
        listed: usize,
        explains: bool,
        answer: &mut Answer,
    ) -> Option<Slot> {
        let feasible = self.feasible();
        let best = ranker.best(&feasible, listed.max(1));
        answer.feasible_count = feasible.count_ones(..);
        answer.candidates = best.iter().take(listed).map(|it| ranker.candidate(it)).collect();
        if explains && self.stop().is_none() {
            let (index, nodes) = (self.query.index, self.scope());
            answer.rejections = explain::rejections(index, &self.all_constraints(&nodes), &nodes);
        }
        best.first().map(|best| best.slot)
    }

    /// Places up to `replicas`, each on its best node, starting on `best`. Returns the work done.
    pub fn place_in_turn(
        &mut self,
        ranker: &mut Ranker,
        mut best: Option<Slot>,
        replicas: usize,
    ) -> Result<usize, TooMuchWork> {
        self.check_work(replicas)?;
        for replica in 1..=replicas {
            let Some(slot) = best else { break };
            self.assign(slot);
            if replica < replicas {
                // No estimate foresees how finely the preferences divide the nodes.
                if ranker.work() > MOST_WORK {
                    let nodes = self.eligible().count_ones(..);
                    return Err(TooMuchWork { replicas, nodes, most: replica });
                }
                ranker.assume(slot);
                best = ranker.best(&self.feasible(), 1).first().map(|best| best.slot);
            }
        }
        Ok(ranker.work())
    }

    /// Places up to `replicas` on as few nodes as it can: the roomiest first, and last the one that the
    /// rest fill best. The scores choose among nodes with equal room.
    pub fn place_tightly(&mut self, ranker: &mut Ranker, replicas: usize) {
        let (room, mut tiers) = (self.room(), BTreeMap::<_, Vec<_>>::new());
        self.scope()
            .ones()
            .filter(|it| room[*it] > 0)
            .for_each(|it| tiers.entry(room[it] as usize).or_default().push(it));
        while let left @ 1.. = replicas - self.placed.len() {
            let tier = tiers.range(left..).next().or(tiers.iter().next_back());
            let Some((&each, slots)) = tier else { return };
            let mut nodes = self.query.index.no_nodes();
            nodes.extend(slots.iter().copied());
            let best: Vec<_> =
                ranker.best(&nodes, (left / each).max(1)).iter().map(|it| it.slot).collect();
            for slot in &best {
                for _ in 0..each.min(left) {
                    if self.allows(*slot) {
                        self.assign(*slot);
                    }
                }
                nodes.remove(*slot);
            }
            let rest: Vec<_> = nodes.ones().collect();
            if rest.is_empty() {
                tiers.remove(&each)
            } else {
                tiers.insert(each, rest)
            };
        }
    }

    fn check_work(&self, replicas: usize) -> Result<(), TooMuchWork> {
        if replicas <= 1 {
            return Ok(());
        }
        let (nodes, most) = (self.eligible().count_ones(..), self.most_in_turn());
        if replicas > most { Err(TooMuchWork { replicas, nodes, most }) } else { Ok(()) }
    }

    /// How many replicas one query may place in turn.
    pub fn most_in_turn(&self) -> usize {
        let nodes = self.eligible().count_ones(..);
        // Every replica also passes over each constraint's bitmap and each soft spread's column.
        let bitmaps = self.constraints.len() * self.query.index.slot_count() / 512;
        let columns = 1 + self.query.pod.spreads.len() + self.query.pod.peer_terms.len() / 4;
        (MOST_WORK / (1 + nodes * columns + bitmaps)).max(1)
    }

    pub fn assign(&mut self, slot: Slot) {
        let mut grants = self.claims.as_mut().map(|claims| claims.grant(slot)).unwrap_or_default();
        let giver =
            self.claims.as_mut().map(|claims| &mut claims.giver).or(self.giver.as_deref_mut());
        grants.extend(giver.and_then(|giver| giver.give_cards(slot)));
        grants.extend(self.volumes.iter_mut().flat_map(|volumes| volumes.assign(slot)));
        self.placed.push((slot, grants));
        self.constraints.iter_mut().for_each(|constraint| constraint.assume(slot));
        self.renew_volume_constraints();
    }

    /// Gives up the replicas that it has placed, under these numbers.
    pub fn take_seats(&mut self, role: usize, numbers: impl IntoIterator<Item = u32>) -> Vec<Seat> {
        self.warnings.extend(self.claims.iter().filter_map(|claims| claims.warning.take()));
        self.warnings
            .extend(self.volumes.iter_mut().flat_map(|it| std::mem::take(&mut it.warnings)));
        let seat = |((slot, grants), number)| Seat {
            role,
            number,
            node: self.query.index.name(slot).clone(),
            grants,
        };
        self.placed.drain(..).zip(numbers).map(seat).collect()
    }

    /// With the claims tried on all of `nodes`, even where another filter rejects them.
    fn all_constraints(&mut self, nodes: &NodeSet) -> Vec<&dyn Constraint> {
        self.claims.iter_mut().for_each(|claims| claims.retain(&mut nodes.clone(), false));
        let of_claims = self.claims.iter().flat_map(|claims| claims.constraints());
        self.constraints.iter().map(|constraint| &**constraint as _).chain(of_claims).collect()
    }

    /// kube-scheduler's message for the next replica, which fits none of `nodes`.
    pub fn message(&mut self, nodes: &NodeSet) -> String {
        self.stop()
            .cloned()
            .unwrap_or_else(|| explain::message(&self.all_constraints(nodes), nodes))
    }

    pub fn explain_refusal(&mut self, nodes: &NodeSet, explains: bool, answer: &mut Answer) {
        answer.message = Some(self.message(nodes));
        if self.stop().is_some() {
            answer.lack = self.volumes.as_ref().and_then(|it| it.stop.as_ref()?.lack);
            return;
        }
        // Other nodes are no alternative to one that was asked for by name.
        let named = &self.passing(|reason| reason == Reason::NodeName) & nodes;
        let (index, constraints) = (self.query.index, &self.all_constraints(nodes));
        answer.nearest = explain::nearest(index, constraints, &named);
        answer.relief = explain::relief(constraints, &named);
        if explains {
            answer.rejections = explain::rejections(index, constraints, nodes);
        }
    }
}
