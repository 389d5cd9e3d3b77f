//! How many replicas fit.

use super::packing::nodes_of;
use super::squads::Planner;
use crate::index::NodeSet;
use crate::place::Placer;
use crate::ranking::Ranker;
use crate::{Answer, Index, MOST_REPLICAS, TooMuchWork};

impl Planner<'_> {
    pub fn place_most(&self) -> Result<Answer, TooMuchWork> {
        let squads =
            std::iter::successors(self.workload.squad.as_ref(), |squad| squad.inner.first());
        let required =
            squads.filter_map(|squad| squad.pack.as_ref()).filter(|pack| pack.is_required);
        let key = required.map(|pack| &pack.key).last().or(self.affinity_keys().pop());
        let mut best = Answer::default();
        match key {
            None => best = self.most_within(self.index, 0, None, usize::MAX)?,
            Some(key) => {
                let mut domains = self.measure(self.index, key, &[(0, 1)], None)?;
                domains.sort_by_key(|domain| std::cmp::Reverse(domain.room));
                for domain in &domains {
                    if domain.room > best.placed_replicas() {
                        let scope = nodes_of(self.index, [domain], None);
                        let answer = self.most_within(self.index, 0, Some(&scope), usize::MAX)?;
                        best = std::cmp::max_by_key(answer, best, Answer::placed_replicas);
                    }
                }
            }
        }
        best.requested_replicas = best.placed_replicas().max(1);
        if !best.all_fit() {
            let mut placer = Placer::new(self.query(self.index, 0, None));
            placer.explain_refusal(&self.index.live, self.options.explain, &mut best);
            best.message = match key.filter(|_| !placer.feasible().is_clear()) {
                Some(key) => Some(format!("no node that it fits has the label {key}")),
                None => best.message,
            };
        }
        Ok(self.with_candidates(best))
    }

    /// As many replicas of a role as fit, up to `most`.
    pub fn most_within(
        &self,
        index: &Index,
        role: usize,
        scope: Option<&NodeSet>,
        most: usize,
    ) -> Result<Answer, TooMuchWork> {
        let mut placer = self.placer(index, role, scope)?;
        let room = placer.room().into_iter().map(|room| room as usize).sum::<usize>().min(most);
        let mut listed = room.min(MOST_REPLICAS as usize);
        if placer.is_entangled() {
            listed = listed.min(placer.most_in_turn());
        }
        let is_counted = !placer.is_entangled();
        self.fill(&mut placer, &mut Ranker::new(&self.query(index, role, scope)), listed, true)?;
        let beyond = if placer.placed.len() == listed { room - listed } else { 0 };
        placer.warnings.extend((beyond > 0).then(|| match is_counted {
            true => format!("only the first {listed} replicas are listed"),
            false => format!("it stopped at {listed} replicas, and more may fit"),
        }));
        let unlisted_count = if is_counted { beyond } else { 0 };
        Ok(Answer { seats: self.seats_of(placer, role, 0..), unlisted_count, ..Answer::default() })
    }
}
