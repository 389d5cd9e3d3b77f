//! What would become of the work on some nodes, if they went.

use muster_model::Name;

use super::{Kept, Options, Refusal};
use crate::{Answer, Bound, Index, Kind, NodeMask, WorkloadKey};

pub struct Displaced<'a> {
    pub key: &'a WorkloadKey,
    pub bound: &'a Bound,
    /// As in [`Options`].
    pub hardware: Vec<Option<NodeMask>>,
}

impl Index {
    /// Places each workload again in turn, without `nodes`. An answer's seats are numbered by their
    /// places in their roles. A DaemonSet's is empty, since its replicas end with their nodes.
    pub fn drain(
        &self,
        nodes: &[Name],
        displaced: &[Displaced],
        is_late: impl Fn() -> bool,
    ) -> Result<Vec<Answer>, Refusal> {
        let mut index = self.clone();
        nodes.iter().for_each(|node| index.remove_node(node));
        let kept: Vec<_> = displaced.iter().map(|it| Kept::surviving(&index, it.bound)).collect();
        for (kept, displaced) in kept.iter().zip(displaced) {
            index = kept.rid(&index, displaced.bound);
        }
        let mut answers = Vec::new();
        for (kept, Displaced { key, bound, hardware }) in kept.iter().zip(displaced) {
            if is_late() {
                return Err(Refusal::Invalid(
                    "there is too much work on these nodes to try; choose fewer".into(),
                ));
            } else if key.kind == Kind::DaemonSet {
                answers.push(Answer::default());
                continue;
            }
            let (mut workload, options) =
                (bound.workload(key), Options { hardware, ..Options::default() });
            workload.priority.never_preempts = true;
            let (mut answer, mut rest) = (index.plan(&workload, kept, options)?, index.clone());
            let staying = Bound::new(&workload, &Vec::from_iter(kept.seats().cloned()));
            rest.remove_replicas(&staying, 0..staying.nodes.len());
            // What is packed may fit only if all of it moves.
            if !answer.all_fit() && workload.squad.is_some() {
                answer = Some(rest.plan(&workload, &Kept::default(), options)?)
                    .filter(Answer::all_fit)
                    .unwrap_or(answer);
            }
            if answer.all_fit() || !bound.is_gang() {
                let moved = Bound::new(&workload, &answer.seats);
                rest.add_replicas(&moved, 0..moved.nodes.len());
                index = rest;
            } else {
                answer.seats = kept.seats().cloned().collect();
            }
            answers.push(answer);
        }
        Ok(answers)
    }
}
