//! Places a workload in the stead of what is bound under its key, and checks an earlier answer.

use muster_model::Name;

use crate::index::Slot;
use crate::place::Placer;
use crate::{Answer, Index, Options, Pod, Replicas, TooMuchWork, Workload};

impl Index {
    /// Says where `workload` goes if it replaces `old_pod`'s replicas on `old_nodes`.
    ///
    /// If the pod is unchanged, its replicas keep their nodes and their numbers, and only the
    /// missing ones are placed. Otherwise all are placed anew, as a rollout would.
    pub fn place_instead(
        &self,
        old_pod: &Pod,
        old_nodes: &[Name],
        workload: &Workload,
        options: Options,
    ) -> Result<Answer, TooMuchWork> {
        let kept = self.replicas_to_keep(old_pod, old_nodes, workload, options);
        let index = self.keeping_only(&kept, old_pod, old_nodes);
        let mut answer = index.place_rest(&kept, workload, options)?;
        answer.requested_replicas += kept.iter().flatten().count();
        answer.assignments = merged(kept, std::mem::take(&mut answer.assignments));
        Ok(answer)
    }

    /// Whether `assignments` place all of `workload` in a way that every filter allows, replica
    /// by replica. No node is scored, so they need not be the best.
    ///
    /// `old` is the pod and the nodes of what it replaces, as for [`Self::place_instead`]. The
    /// replicas that stay must be where they are.
    pub fn still_fits(
        &self,
        workload: &Workload,
        old: Option<(&Pod, &[Name])>,
        assignments: &[Name],
        options: Options,
    ) -> bool {
        let Some((old_pod, old_nodes)) = old else {
            return self.allows_rest(Vec::new(), workload, assignments, options);
        };
        let kept = self.replicas_to_keep(old_pod, old_nodes, workload, options);
        let index = self.keeping_only(&kept, old_pod, old_nodes);
        index.allows_rest(kept, workload, assignments, options)
    }

    fn keeping_only(&self, kept: &[Option<Name>], old_pod: &Pod, old_nodes: &[Name]) -> Self {
        let dropped = old_nodes.iter().enumerate().filter(|(number, _)| !is_kept(kept, *number));
        let mut index = self.clone();
        index.remove_pods(old_pod, dropped.map(|(_, node)| node));
        index
    }

    fn allows_rest(
        &self,
        kept: Vec<Option<Name>>,
        workload: &Workload,
        assignments: &[Name],
        options: Options,
    ) -> bool {
        let slots: Option<Vec<Slot>> = assignments.iter().map(|node| self.slot_of(node)).collect();
        let Some(mut slots) = slots else { return false };
        let mut placer = Placer::new(self, workload, options);
        let is_whole = match workload.replicas {
            Replicas::Count(count) => {
                let mut numbers = 0..;
                slots.retain(|_| numbers.next().is_some_and(|number| !is_kept(&kept, number)));
                assignments.len() == count as usize
            }
            Replicas::PerNode => {
                let (staying, mut missing) = (self.named(kept.iter().flatten()), placer.eligible());
                missing.difference_with(&staying);
                slots.retain(|slot| !staying.contains(*slot));
                let count = missing.count_ones(..);
                slots.iter().for_each(|slot| missing.remove(*slot));
                slots.len() == count && missing.is_clear()
            }
        };
        let placed = slots.iter().map(|slot| self.name(*slot).clone()).collect();
        is_whole && merged(kept, placed) == assignments && placer.allows_in_turn(&slots)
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
            (Replicas::Count(count), None) => (count as usize, self.all_nodes()),
            (Replicas::Count(count), Some(node)) => (count as usize, self.named([node])),
            (Replicas::PerNode, _) => {
                (usize::MAX, Placer::new(self, workload, options).eligible_or_silent())
            }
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

fn is_kept(kept: &[Option<Name>], number: usize) -> bool {
    kept.get(number).is_some_and(Option::is_some)
}

/// New replicas take the numbers that are free.
fn merged(mut kept: Vec<Option<Name>>, placed: Vec<Name>) -> Vec<Name> {
    let mut placed = placed.into_iter();
    kept.iter_mut().filter(|node| node.is_none()).for_each(|node| *node = placed.next());
    kept.into_iter().flatten().chain(placed).collect()
}
