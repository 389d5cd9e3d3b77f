//! Places a whole workload.

mod drain;
mod kept;
mod most;
mod numbered;
mod packing;
mod preemption;
mod quota;
mod resolve;
mod squads;

use muster_model::Name;

pub use drain::Displaced;
use kept::Kept;
pub use preemption::{Tenancy, Tenants};
use squads::{Mode, Planner};

use crate::index::NodeSet;
use crate::place::Placer;
use crate::pod::Role as TermRole;
use crate::ranking::Ranker;
use crate::{Answer, Bound, Index, NodeMask, Pack, Replicas, Squad, TooMuchWork, Workload, hints};

const GATED: &str = "Scheduling is blocked due to non-empty scheduling gates";

#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    /// How many candidates to list.
    pub candidates: usize,
    /// Whether to list the rejected nodes.
    pub explain: bool,
    /// By role: the nodes that meet [`crate::Pod::hardware`].
    pub hardware: &'a [Option<NodeMask>],
    /// The only node to consider. Unlike `nodeName`, it overrides nothing.
    pub node: Option<&'a Name>,
    /// The caller's choice for each replica, role after role, if it has made one.
    pub nodes: &'a [Name],
    /// Those who might be evicted. A cluster's export knows its own.
    pub tenants: Option<&'a dyn Tenants>,
}

/// Why a question gets no answer.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum Refusal {
    #[error(transparent)]
    TooMuchWork(#[from] TooMuchWork),
    #[error("{0}")]
    Invalid(String),
}

impl Index {
    /// Says where `workload` fits, beside all that is bound.
    pub fn place(&self, workload: &Workload, options: Options) -> Result<Answer, Refusal> {
        self.plan(&*self.resolve(workload)?, &Kept::default(), options)
    }

    /// Tries the claims of `workload` on the fleet's devices. Copies of the index remember the outcome.
    pub fn learn_claims(&self, workload: &Workload) {
        let Ok(workload) = self.resolve(workload) else { return };
        let claiming = workload
            .roles
            .iter()
            .filter(|role| workload.blocker.is_none() && !role.pod.claims.is_empty());
        for query in claiming.map(|role| crate::place::Query::new(self, &role.pod)) {
            Placer::new(query).rank(&mut Ranker::new(&query), 0, false, &mut Answer::default());
        }
    }

    /// Says where `workload` goes if it replaces `old`.
    ///
    /// A role whose pod is unchanged keeps its replicas' nodes, devices and numbers, and only the
    /// missing ones are placed. The others are placed anew, as a rollout would.
    pub fn place_instead(
        &self,
        old: &Bound,
        workload: &Workload,
        options: Options,
    ) -> Result<Answer, Refusal> {
        let workload = self.resolve(workload)?;
        let (kept, index) = Kept::of(self, old, &workload, options);
        index.plan(&workload, &kept, options)
    }

    /// The answer that puts the replicas on `nodes`, if every filter still allows that and it moves
    /// no replica that should stay. No node is scored, so they need not be the best.
    pub fn still_fits(
        &self,
        workload: &Workload,
        old: Option<&Bound>,
        nodes: &[Name],
        options: Options,
    ) -> Option<Answer> {
        let workload = self.resolve(workload).ok()?;
        let (kept, index) = old.map(|old| Kept::of(self, old, &workload, options)).unzip();
        let is_counted = workload.roles.iter().all(|role| role.replicas != Replicas::PerNode);
        let options =
            Options { nodes: if is_counted { nodes } else { &[] }, tenants: None, ..options };
        let answer = index
            .as_ref()
            .unwrap_or(self)
            .plan(&workload, &kept.unwrap_or_default(), options)
            .ok()?;
        (answer.all_fit() && answer.seats.iter().map(|seat| &seat.node).eq(nodes)).then_some(answer)
    }

    /// The replicas in `kept` are in the index.
    fn plan(&self, workload: &Workload, kept: &Kept, options: Options) -> Result<Answer, Refusal> {
        let wanted: usize = workload.roles.iter().map(|role| role.count() as usize).sum();
        if !options.nodes.is_empty() && options.nodes.len() != wanted {
            let given = muster_units::count(options.nodes.len(), "node");
            return Err(Refusal::Invalid(format!(
                "{given} named for {wanted} replicas; name one for each"
            )));
        }
        let planner = Planner::new(self, workload, kept, options);
        let mut answer = match (&workload.blocker, &workload.roles[..]) {
            (Some(blocker), _) => Answer::blocked(blocker, wanted.max(1)),
            (_, [role]) if role.replicas == Replicas::PerNode => planner.place_on_each(),
            (_, [role]) if role.replicas == Replicas::Most => planner.place_most()?,
            _ => Answer { requested_replicas: wanted, ..planner.place_counted()? },
        };
        let is_held = workload.blocker.is_some()
            || self.hold_to_quotas(workload, &mut answer)
            || hold_at_gates(workload, &mut answer);
        if !answer.all_fit() && !is_held {
            answer.preemption = planner.preempt();
        }
        kept.add_to(&mut answer.seats);
        answer.warnings.extend(kept.warning(self, workload));
        answer.warnings.extend(answer.lack.map(|it| it.warning("the answer may be wrong")));
        let hints = (0..workload.roles.len())
            .flat_map(|role| hints::hints(&planner.query(self, role, None)));
        let all: Vec<_> = workload
            .warnings
            .iter()
            .cloned()
            .chain(hints)
            .chain(workload.squad.iter().flat_map(|it| hints::of_packs(self, it)))
            .chain(planner.warnings.take())
            .collect();
        for warning in all {
            if !answer.warnings.contains(&warning) {
                answer.warnings.push(warning);
            }
        }
        Ok(answer)
    }
}

/// A gated pod goes nowhere, and a warning keeps what would come of it otherwise.
fn hold_at_gates(workload: &Workload, answer: &mut Answer) -> bool {
    let gates: std::collections::BTreeSet<_> = workload.gates().collect();
    if gates.is_empty() || answer.requested_replicas == 0 {
        return false;
    }
    let (gates, nodes) =
        (crate::filters::joined(gates, ", "), muster_units::count(answer.feasible_count, "node"));
    let then = answer.message.take().unwrap_or_else(|| format!("it fits {nodes}"));
    *answer = Answer::blocked(&GATED.to_owned().into(), answer.requested_replicas);
    answer.warnings.push(format!("without its gates ({gates}): {then}"));
    true
}

impl Planner<'_> {
    fn place_counted(&self) -> Result<Answer, TooMuchWork> {
        let mut answer = match &self.workload.roles[..] {
            [role] if self.workload.squad.is_none() && self.options.nodes.is_empty() => {
                match self.numbering(role) {
                    Some(template) => self.place_numbered(role, template)?,
                    None => self.place_plainly(role.count())?,
                }
            }
            _ => {
                let answer = self.squad(self.index, &self.workload.whole(), Mode::explaining())?;
                self.with_candidates(answer)
            }
        };
        if answer.message.is_some()
            && let Some(elsewhere) = self.try_other_domains()?
        {
            answer = self.with_candidates(elsewhere);
        }
        Ok(answer)
    }

    /// One search finds both the candidates and the first replica's node.
    fn place_plainly(&self, count: u32) -> Result<Answer, TooMuchWork> {
        let (query, mut answer) = (self.query(self.index, 0, None), Answer::default());
        let (mut placer, mut ranker) = (Placer::new(query), Ranker::new(&query));
        let best =
            placer.rank(&mut ranker, self.options.candidates, self.options.explain, &mut answer);
        let numbers = self.kept.missing(0, 0..count);
        let wanted = numbers.clone().count();
        placer.place_in_turn(&mut ranker, best, wanted)?;
        if placer.placed.len() < wanted {
            placer.explain_refusal(&self.index.live, self.options.explain, &mut answer);
        }
        answer.seats = self.seats_of(placer, 0, numbers);
        Ok(answer)
    }

    /// Candidates are those of the first replica, were it alone.
    pub(super) fn with_candidates(&self, answer: Answer) -> Answer {
        let first = self.workload.roles.iter().position(|role| role.replicas != Replicas::Count(0));
        let Some(role) = first.filter(|_| self.options.nodes.is_empty()) else { return answer };
        let (query, mut answer) = (self.query(self.index, role, None), answer);
        let explains = self.options.explain && answer.message.is_none();
        Placer::new(query).rank(
            &mut Ranker::new(&query),
            self.options.candidates,
            explains,
            &mut answer,
        );
        answer
    }

    /// The keys by which its replicas must be near each other.
    pub(super) fn affinity_keys(&self) -> Vec<&muster_model::LabelKey> {
        let pods = self.workload.roles.iter().map(|role| &role.pod);
        let terms = pods.clone().flat_map(|pod| pod.terms(TermRole::Affinity));
        let is_own =
            |term: &&_| pods.clone().any(|pod| self.index.peers.is_sought(term, &pod.identity));
        let mut keys: Vec<_> = terms.filter(is_own).map(|term| &term.topology_key).collect();
        keys.sort_unstable();
        keys.dedup();
        keys
    }

    /// The first replica's choice ties the rest to its domain, which may be too small.
    fn try_other_domains(&self) -> Result<Option<Answer>, TooMuchWork> {
        let count: u32 = self.workload.roles.iter().map(crate::Role::count).sum();
        for key in
            self.affinity_keys().into_iter().filter(|_| count > 1 && self.options.nodes.is_empty())
        {
            let squad =
                Squad::around(vec![self.workload.whole()], Some(Pack::by(key.clone(), true)));
            // Nobody asked for this domain, so spread constraints still count the others.
            let mut planner = Planner::new(self.index, self.workload, self.kept, self.options);
            planner.scopes_select = false;
            let answer = planner.squad(self.index, &squad, Mode::default())?;
            if answer.message.is_none() {
                self.warnings.borrow_mut().extend(self.index.export.as_ref().map(|_| format!(
                    "kube-scheduler would start in a {key} that has too little room, and try no other; \
                     select the one that is given here"
                )));
                return Ok(Some(answer));
            }
        }
        Ok(None)
    }

    /// Places one replica on each node that the pod selects and tolerates, if it has room.
    fn place_on_each(&self) -> Answer {
        let (index, mut answer) = (self.index, Answer::default());
        let query = self.query(index, 0, None);
        let mut placer = Placer::new(query);
        placer.rank(
            &mut Ranker::new(&query),
            self.options.candidates,
            self.options.explain,
            &mut answer,
        );
        let pod = self.workload.roles[0].as_written.as_deref().unwrap_or(query.pod);
        let eligible: NodeSet = Placer::new(crate::place::Query { pod, ..query }).eligible();
        let mut missing = eligible.clone();
        missing.difference_with(&index.named(self.kept.seats().map(|seat| &seat.node)));
        let mut slots: Vec<_> = missing.ones().collect();
        slots.sort_unstable_by(|a, b| index.by_name(*a, *b));
        answer.requested_replicas = slots.len() + self.kept.seats().count();
        for slot in slots {
            if placer.allows(slot) {
                placer.assign(slot);
                missing.remove(slot);
            }
        }
        if !missing.is_clear() {
            placer.explain_refusal(&missing, self.options.explain, &mut answer);
        } else if eligible.is_clear() {
            let message = placer.message(&index.live);
            placer.warnings.push(format!("the DaemonSet has no eligible node: {message}"));
        }
        answer.seats = self.seats_of(placer, 0, self.kept.missing(0, 0..u32::MAX));
        answer
    }
}
