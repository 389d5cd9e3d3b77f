//! Places a workload in the stead of what is already bound under its key.

use muster_model::Name;

use crate::place::Placer;
use crate::{Answer, Index, Options, Pod, Replicas, TooMuchWork, Workload};

impl Index {
    /// Says where `workload` goes if it replaces `old_pod`'s replicas on `old_nodes`, and leaves
    /// the index as it was.
    ///
    /// If the pod is unchanged, its replicas keep their nodes and their numbers, and only the
    /// missing ones are placed. Otherwise all are placed anew, as a rollout would.
    pub fn place_instead(
        &mut self,
        old_pod: &Pod,
        old_nodes: &[Name],
        workload: &Workload,
        options: Options,
    ) -> Result<Answer, TooMuchWork> {
        let mut kept = self.replicas_to_keep(old_pod, old_nodes, workload, options);
        let is_dropped = |(number, _): &(usize, _)| kept.get(*number).is_none_or(Option::is_none);
        let dropped: Vec<_> =
            old_nodes.iter().enumerate().filter(is_dropped).map(|(_, node)| node).collect();
        self.remove_pods(old_pod, dropped.iter().copied());
        let answer = self.place_rest(&kept, workload, options);
        self.add_pods(old_pod, dropped);

        let mut answer = answer?;
        answer.requested_replicas += kept.iter().flatten().count();
        let mut placed = std::mem::take(&mut answer.assignments).into_iter();
        kept.iter_mut().filter(|node| node.is_none()).for_each(|node| *node = placed.next());
        answer.assignments = kept.into_iter().flatten().chain(placed).collect();
        Ok(answer)
    }

    /// The node of each old replica that stays.
    fn replicas_to_keep(
        &self,
        old_pod: &Pod,
        old_nodes: &[Name],
        workload: &Workload,
        options: Options,
    ) -> Vec<Option<Name>> {
        if *old_pod != *workload.pod {
            return Vec::new();
        }
        let (count, allowed) = match (workload.replicas, options.node) {
            (Replicas::Count(count), None) => (count as usize, self.live.clone()),
            (Replicas::Count(count), Some(node)) => (count as usize, self.named([node])),
            (Replicas::PerNode, _) => (usize::MAX, Placer::new(self, workload, options).eligible()),
        };
        let stays = |node: &&Name| self.slot_of(node).is_some_and(|slot| allowed.contains(slot));
        old_nodes.iter().take(count).map(|node| Some(node).filter(stays).cloned()).collect()
    }

    fn place_rest(
        &self,
        kept: &[Option<Name>],
        workload: &Workload,
        options: Options,
    ) -> Result<Answer, TooMuchWork> {
        let mut placer = Placer::new(self, workload, options);
        let kept = kept.iter().flatten();
        match workload.replicas {
            Replicas::Count(count) => placer.place_in_turn(count as usize - kept.count())?,
            Replicas::PerNode => {
                let mut missing = placer.eligible();
                missing.difference_with(&self.named(kept));
                placer.place_on_each(&missing);
            }
        }
        Ok(placer.answer)
    }
}
