//! Finds the nodes that scoring every one would put first, without doing so.
//!
//! Preferences divide the feasible nodes into a few classes, and are scored once for each. The
//! classes are searched from the best down. Within one, only the resource scores and the names
//! differ, and a block is passed over if its leader on those cannot make the list. Leaders are
//! remembered, so the next replica, or the next like pod, looks only at the blocks that changed.

mod ceilings;
mod classes;

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::hash::BuildHasher;
use std::num::NonZero;

use rustc_hash::FxBuildHasher;

use crate::index::{BLOCK, Leader, Loan, NameOrder, NodeSet, PodAmounts, Slot, Standing, Word};
use crate::place::Query;
use crate::scorers::resources::Demand;
use crate::scorers::{Feasible, PLUGINS, Scorer};
use crate::{Candidate, Index};
use ceilings::Ceilings;
use classes::Class;

/// About what one class costs beside its words, counted in nodes scored.
const WORK_OF_CLASS: usize = 32;

struct Plugin<'a> {
    name: &'static str,
    weight: u16,
    scorer: Box<dyn Scorer + 'a>,
    /// By class.
    scores: Vec<u8>,
}

impl Plugin<'_> {
    fn weighted(&self, class: usize) -> Option<u16> {
        self.scores.get(class).map(|score| self.weight * u16::from(*score))
    }
}

/// The better node is the lesser.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
pub(crate) struct Ranked<'a> {
    total: Reverse<u16>,
    name: NameOrder<'a>,
    pub slot: Slot,
    class: usize,
}

/// The best nodes so far.
struct Shortlist<'a> {
    nodes: BinaryHeap<Ranked<'a>>,
    limit: usize,
    /// The last of them, once there are enough.
    bar: Option<(Standing, NameOrder<'a>)>,
}

impl<'a> Shortlist<'a> {
    #[inline]
    fn admits(&self, standing: Standing, name: impl FnOnce() -> NameOrder<'a>) -> bool {
        self.bar.is_none_or(|(least, last)| standing > least || standing == least && name() < last)
    }

    /// Whether a node with this total could make the list, given the right name.
    fn is_in_reach(&self, total: u16) -> bool {
        self.bar.is_none() || self.nodes.peek().is_some_and(|last| total >= last.total.0)
    }

    fn add(&mut self, node: Ranked<'a>) {
        if self.bar.is_some() {
            self.nodes.pop();
        }
        self.nodes.push(node);
        let last = self.nodes.peek().filter(|_| self.nodes.len() == self.limit);
        self.bar = last.map(|last| (Standing::new(last.total.0, last.name), last.name));
    }
}

/// Ranks nodes for each replica of a query in turn.
pub(crate) struct Ranker<'a> {
    index: &'a Index,
    plugins: Vec<Plugin<'a>>,
    ceilings: Ceilings<'a>,
    leaders: Loan<'a, PodAmounts, Leader>,
    work: usize,
}

impl<'a> Ranker<'a> {
    pub fn new(query: &Query<'a>) -> Self {
        let plugins = PLUGINS.iter().filter_map(|&(name, weight, prepare)| {
            Some(Plugin { name, weight, scorer: prepare(query)?, scores: Vec::new() })
        });
        let (Query { index, pod, .. }, demand) = (*query, Demand::of(&query.pod.requests));
        // Only so that pods for different nodes do not displace each other's leaders.
        let nodes = FxBuildHasher.hash_one((&pod.node_selector, &pod.node_terms, &pod.tolerations));
        let leaders = index.usage.leaders(demand.amounts(), nodes);
        Self {
            index,
            plugins: plugins.collect(),
            ceilings: Ceilings::new(index, demand),
            leaders,
            work: 0,
        }
    }

    /// About how many nodes could have been scored in the time that it has taken.
    pub fn work(&self) -> usize {
        self.work
    }

    /// The best `limit` of `feasible`, in order. The limit is at least 1.
    pub fn best(&mut self, feasible: &NodeSet, limit: usize) -> Vec<Ranked<'a>> {
        let mut sets = Vec::new();
        self.plugins.iter().for_each(|plugin| plugin.scorer.distinctions(&mut sets));
        let classes = classes::divide(feasible, &sets);
        let words: usize = classes.iter().map(Class::word_count).sum();
        self.work += classes.len() * (WORK_OF_CLASS + sets.len()) + words * (1 + sets.len() / 16);

        let samples: Vec<_> = classes.iter().map(Class::sample).collect();
        for Plugin { scorer, scores, .. } in &mut self.plugins {
            scores.clear();
            scorer.score(&Feasible { set: feasible, samples: &samples }, scores);
        }
        let preference = |class| self.plugins.iter().filter_map(|it| it.weighted(class)).sum();
        let mut order: Vec<(u16, _)> = (0..classes.len()).map(|it| (preference(it), it)).collect();
        order.sort_unstable_by_key(|(preference, _)| Reverse(*preference));

        let mut list =
            Shortlist { nodes: BinaryHeap::with_capacity(limit.min(BLOCK)), limit, bar: None };
        for (preference, class) in order {
            if !list.is_in_reach(preference + self.ceilings.demand.top_total()) {
                break;
            }
            self.search_class(&classes[class], (class, preference), &mut list);
        }
        list.nodes.into_sorted_vec()
    }

    fn search_class(&mut self, nodes: &Class, class: (usize, u16), list: &mut Shortlist<'a>) {
        let (names, is_first_class) = (&self.index.names, list.nodes.is_empty());
        let mut leaders = Vec::with_capacity(nodes.word_count());
        nodes.blocks().for_each(|(block, among)| {
            // The leader of more nodes is a bound too, and serves pods that differ in a few.
            let leader = match self.leaders[block] {
                Some(known) if known.among | among == known.among => known,
                Some(known) if is_first_class => self.note_leader(block, known.among | among),
                None if is_first_class => self.note_leader(block, among),
                _ => self.find_leader(block, among),
            };
            let slot = block * BLOCK + usize::from(leader.place);
            leaders.push((leader.standing.plus(class.1), slot, among));
        });
        // One node from each of the best blocks sets a bar that few others reach.
        if leaders.len() > list.limit {
            leaders.select_nth_unstable_by_key(list.limit - 1, |leader| Reverse(leader.0));
        }
        let mut promising = Vec::new();
        for (standing, slot, among) in leaders {
            if list.admits(standing, || names.order(slot)) {
                let block = slot / BLOCK;
                match self.take_leader(block, among.get(), class, list) {
                    Some(rest) => promising.push((block, rest)),
                    // So that the same bound does not mislead the next query.
                    None if is_first_class => _ = self.note_leader(block, among),
                    None => {}
                }
            }
        }
        for (block, mut nodes) in promising {
            while let Some(rest) = self.take_leader(block, nodes, class, list) {
                nodes = rest;
            }
        }
    }

    fn note_leader(&mut self, block: usize, among: NonZero<Word>) -> Leader {
        let leader = self.find_leader(block, among);
        *self.leaders[block].insert(leader)
    }

    fn find_leader(&mut self, block: usize, among: NonZero<Word>) -> Leader {
        let (slot, ceiling) = self.ceilings.leader(block, among.get());
        let standing = Standing::new(ceiling, self.index.names.order(slot));
        Leader { among, place: (slot % BLOCK) as u8, standing }
    }

    /// Lists the best of some nodes of a block, if it makes the list, and returns the others.
    fn take_leader(
        &mut self,
        block: usize,
        nodes: Word,
        (class, preference): (usize, u16),
        list: &mut Shortlist<'a>,
    ) -> Option<Word> {
        let (names, nodes) = (&self.index.names, NonZero::new(nodes)?.get());
        loop {
            let (slot, ceiling) = self.ceilings.leader(block, nodes);
            let (total, name) = (preference + ceiling, names.order(slot));
            if !list.admits(Standing::new(total, name), || name) {
                return None;
            }
            if self.ceilings.confirm(slot, ceiling) {
                list.add(Ranked { total: Reverse(total), name, slot, class });
                return Some(nodes & !(1 << (slot % BLOCK)));
            }
        }
    }

    /// Describes one of the best nodes for the first replica.
    pub fn candidate(&self, node: &Ranked) -> Candidate {
        let preferences = (self.plugins.iter())
            .filter_map(|plugin| Some((plugin.name, plugin.weighted(node.class)?.into())));
        let resources = self.ceilings.demand.scores(self.index.usage.loads(node.slot));
        let mut scores = Vec::with_capacity(self.plugins.len() + 2);
        scores.extend(preferences);
        scores.extend(resources.map(|(name, score)| (name, u32::from(score))));
        Candidate { node: self.index.name(node.slot).clone(), score: node.total.0.into(), scores }
    }

    pub fn assume(&mut self, slot: Slot) {
        self.plugins.iter_mut().for_each(|plugin| plugin.scorer.assume(slot));
        self.ceilings.assume(slot);
        self.leaders.make_private(slot / BLOCK);
    }
}
