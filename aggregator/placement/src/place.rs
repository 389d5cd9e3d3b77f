//! Places a workload's replicas in turn.
//!
//! The index is only read. Constraints and scorers are prepared once, and each keeps its own note
//! of the replicas placed so far.

use muster_model::Name;

use crate::filters::{self, Constraints, Reason};
use crate::index::{NodeSet, Slot};
use crate::ranking::Ranker;
use crate::{Answer, Index, NodeMask, Pod, Replicas, Workload, explain, hints};

/// The most that one query may do, counted in nodes scored: at worst about half a second's work.
const MOST_WORK: usize = 100_000_000;

#[derive(Clone, Copy, Debug, Default)]
pub struct Options<'a> {
    /// How many candidates to list.
    pub candidates: usize,
    /// Whether to list the rejected nodes.
    pub explain: bool,
    /// The nodes that meet [`Pod::hardware`].
    pub hardware: Option<&'a NodeMask>,
    /// The only node to consider. Unlike `nodeName`, it overrides nothing.
    pub node: Option<&'a Name>,
}

#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error(
    "placing {replicas} replicas among {nodes} nodes would hold up other callers: ask for at \
     most {most} more at a time, or select fewer nodes"
)]
pub struct TooMuchWork {
    replicas: usize,
    nodes: usize,
    most: usize,
}

#[derive(Clone, Copy)]
pub(crate) struct Query<'a> {
    pub index: &'a Index,
    pub pod: &'a Pod,
    pub options: Options<'a>,
}

impl Index {
    /// Says where `workload` fits, beside all that is bound.
    pub fn place(&self, workload: &Workload, options: Options) -> Result<Answer, TooMuchWork> {
        let mut placer = Placer::new(self, workload, options);
        match workload.replicas {
            Replicas::Count(count) => placer.place_in_turn(count as usize)?,
            Replicas::PerNode => placer.place_on_each(&placer.eligible()),
        }
        Ok(placer.answer)
    }
}

pub(crate) struct Placer<'a> {
    query: Query<'a>,
    constraints: Constraints<'a>,
    pub answer: Answer,
}

impl<'a> Placer<'a> {
    pub fn new(index: &'a Index, workload: &'a Workload, options: Options<'a>) -> Self {
        let query = Query { index, pod: &workload.pod, options };
        let mut answer = Answer { warnings: workload.warnings.clone(), ..Answer::default() };
        answer.warnings.extend(hints::hints(&query));
        let mut placer = Self { query, constraints: filters::constraints(&query), answer };
        if let (Some(node), None) = (&workload.pod.node_name, options.node) {
            placer.bypass_scheduling(node);
        }
        placer
    }

    /// Drops every constraint that `nodeName` overrides, with a warning for each that fails.
    fn bypass_scheduling(&mut self, node: &Name) {
        let slot = self.query.index.slot_of(node);
        self.constraints.retain(|constraint| {
            let holds = matches!(
                constraint.reason(),
                Reason::NodeName | Reason::Silence | Reason::Resource(_)
            );
            if let Some(slot) = slot.filter(|slot| !holds && constraint.failing().contains(*slot)) {
                let (wanted, actual) = (constraint.wanted(), constraint.actual(slot));
                let warning = format!("nodeName {node} overrides: wanted {wanted}; found {actual}");
                self.answer.warnings.push(explain::shortened(warning));
            }
            holds
        });
    }

    fn passing(&self, applies: impl Fn(Reason) -> bool) -> NodeSet {
        let mut nodes = self.query.index.all_nodes();
        let constraints = self.constraints.iter().filter(|constraint| applies(constraint.reason()));
        constraints.for_each(|constraint| nodes.difference_with(constraint.failing()));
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

    /// Finds the first replica's node. That replica is what candidates and rejections describe.
    fn rank_first(&mut self, ranker: &mut Ranker) -> Option<Slot> {
        let (feasible, listed) = (self.passing(|_| true), self.query.options.candidates);
        let best = ranker.best(&feasible, listed.max(1));
        self.answer.feasible_count = feasible.count_ones(..);
        self.answer.candidates = best.iter().take(listed).map(|it| ranker.candidate(it)).collect();
        if self.query.options.explain {
            let index = self.query.index;
            self.answer.rejections = explain::rejections(index, &self.constraints, &index.live);
        }
        best.first().map(|best| best.slot)
    }

    pub fn place_in_turn(&mut self, replicas: usize) -> Result<(), TooMuchWork> {
        self.check_work(replicas)?;
        self.answer.requested_replicas = replicas;
        let mut ranker = Ranker::new(&self.query);
        let mut best = self.rank_first(&mut ranker);
        for replica in 1..=replicas {
            let Some(slot) = best else {
                self.explain_refusal(&self.query.index.live);
                break;
            };
            self.assign(slot);
            if replica < replicas {
                // No estimate foresees how finely the preferences divide the nodes.
                if ranker.work() > MOST_WORK {
                    let nodes = self.eligible().count_ones(..);
                    return Err(TooMuchWork { replicas, nodes, most: replica });
                }
                ranker.assume(slot);
                best = ranker.best(&self.passing(|_| true), 1).first().map(|best| best.slot);
            }
        }
        Ok(())
    }

    /// Whether the constraints allow replicas on `slots`, in turn.
    pub fn allows_in_turn(&mut self, slots: &[Slot]) -> bool {
        slots.iter().all(|slot| {
            let is_allowed = self.allows(*slot);
            self.constraints.iter_mut().for_each(|constraint| constraint.assume(*slot));
            is_allowed
        })
    }

    fn allows(&self, slot: Slot) -> bool {
        self.constraints.iter().all(|constraint| !constraint.failing().contains(slot))
    }

    fn check_work(&self, replicas: usize) -> Result<(), TooMuchWork> {
        if replicas <= 1 {
            return Ok(());
        }
        let nodes = self.eligible().count_ones(..);
        // Every replica also passes over each constraint's bitmap and each soft spread's column.
        let bitmaps = self.constraints.len() * self.query.index.slot_count() / 512;
        let columns = 1 + self.query.pod.spreads.len() + self.query.pod.peer_terms.len() / 4;
        let most = (MOST_WORK / (1 + nodes * columns + bitmaps)).max(1);
        if replicas > most { Err(TooMuchWork { replicas, nodes, most }) } else { Ok(()) }
    }

    /// Places one replica on each of `nodes` that has room for it.
    pub fn place_on_each(&mut self, nodes: &NodeSet) {
        let index = self.query.index;
        self.rank_first(&mut Ranker::new(&self.query));
        let mut slots: Vec<_> = nodes.ones().collect();
        slots.sort_unstable_by(|a, b| index.by_name(*a, *b));
        self.answer.requested_replicas = slots.len();
        let mut refusing = index.no_nodes();
        for slot in slots {
            if self.allows(slot) {
                self.assign(slot);
            } else {
                refusing.insert(slot);
            }
        }
        if !refusing.is_clear() {
            self.explain_refusal(&refusing);
        } else if self.eligible().is_clear() {
            let message = explain::message(&self.constraints, &index.live);
            self.answer.warnings.push(format!("the DaemonSet has no eligible node: {message}"));
        }
    }

    fn assign(&mut self, slot: Slot) {
        self.answer.assignments.push(self.query.index.name(slot).clone());
        self.constraints.iter_mut().for_each(|constraint| constraint.assume(slot));
    }

    fn explain_refusal(&mut self, nodes: &NodeSet) {
        let (index, constraints) = (self.query.index, &self.constraints);
        self.answer.message = Some(explain::message(constraints, nodes));
        // Other nodes are no alternative to one that was asked for by name.
        let named = &self.passing(|reason| reason == Reason::NodeName) & nodes;
        self.answer.nearest = explain::nearest(index, constraints, &named);
        self.answer.relief = explain::relief(constraints, &named);
        if self.query.options.explain {
            self.answer.rejections = explain::rejections(index, constraints, nodes);
        }
    }
}
