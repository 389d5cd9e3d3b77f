//! Each node's groups and problems, kept up to date from the changes, so that no page reads every node.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_fleet::state::State;
use muster_model::{Name, Selector};
use muster_tables::problem::Problem;
use rustc_hash::{FxHashMap, FxHashSet};

use crate::api::{Backend, standing};
use crate::background::give_way;
use crate::questions::facets::{Facet, Group, Having, Sorter};
use crate::view::{Changed, Cursor};

const FACETS: usize = Facet::ALL.len();

#[derive(Default)]
pub struct Roll {
    entries: BTreeMap<Name, Entry>,
    /// Each distinct list of groups in a facet, and how many nodes have it.
    lists: Vec<(Facet, Arc<[Group]>, usize)>,
    list_ids: [FxHashMap<Arc<[Group]>, u32>; FACETS],
    /// Only of the nodes that have any, the worst first.
    pub problems: FxHashMap<Name, Vec<Problem>>,
    cursor: Cursor,
}

struct Entry {
    revision: u64,
    lists: [u32; FACETS],
}

/// A group, with the amounts of its nodes added up.
#[derive(Clone)]
pub struct Tally {
    pub group: Group,
    pub nodes: usize,
}

impl Roll {
    /// Returns a state that is no older than the roll.
    pub fn catch_up(&mut self, backend: &Backend) -> Arc<State> {
        let has_outlived_lists = self.lists.len() > 2 * FACETS * (self.entries.len() + 100);
        if has_outlived_lists {
            self.cursor = Cursor::default();
        }
        let (state, changed) = self.cursor.advance(&backend.view);
        if let Changed::All = changed {
            *self = Self { cursor: std::mem::take(&mut self.cursor), ..Self::default() };
        }
        let mut sorter = Sorter::default();
        let names: Vec<Name> = match changed {
            Changed::These(names) => names,
            Changed::Any | Changed::All => {
                let gone = self.entries.keys().filter(|name| !state.nodes.contains_key(*name));
                gone.chain(state.nodes.keys()).cloned().collect()
            }
        };
        for (done, name) in names.iter().enumerate() {
            give_way(done);
            self.set(name, &state, backend, &mut sorter);
        }
        state
    }

    fn set(&mut self, name: &Name, state: &State, backend: &Backend, sorter: &mut Sorter) {
        let node = state.nodes.get(name);
        if self.entries.get(name).map(|it| it.revision) == node.map(|it| it.revision) {
            return;
        }
        self.problems.remove(name);
        let old = match node {
            None => self.entries.remove(name),
            Some(node) => {
                let mut problems = Problem::of_node(&standing(node, state, backend));
                problems.sort();
                self.problems.extend((!problems.is_empty()).then(|| (name.clone(), problems)));
                let lists = Facet::ALL.map(|facet| self.join(facet, &sorter.groups(node, facet)));
                self.entries.insert(name.clone(), Entry { revision: node.revision, lists })
            }
        };
        old.iter().flat_map(|old| old.lists).for_each(|id| self.lists[id as usize].2 -= 1);
    }

    fn join(&mut self, facet: Facet, groups: &[Group]) -> u32 {
        let ids = &mut self.list_ids[facet as usize];
        let id = ids.get(groups).copied().unwrap_or_else(|| {
            let (id, groups) = (self.lists.len() as u32, Arc::<[Group]>::from(groups));
            ids.insert(groups.clone(), id);
            self.lists.push((facet, groups, 0));
            id
        });
        self.lists[id as usize].2 += 1;
        id
    }

    pub fn node_count(&self) -> usize {
        self.entries.len()
    }

    /// By name.
    pub fn tallies(&self, facet: Facet) -> Vec<Tally> {
        let mut tallies = BTreeMap::new();
        for (_, groups, nodes) in
            self.lists.iter().filter(|(own, _, nodes)| *own == facet && *nodes > 0)
        {
            for group in groups.iter() {
                let new = || Tally { group: Group { amount: 0, ..group.clone() }, nodes: 0 };
                let tally = tallies.entry(&group.name).or_insert_with(new);
                tally.nodes += nodes;
                tally.group.amount += group.amount * *nodes as u64;
            }
        }
        tallies.into_values().collect()
    }

    pub fn groups(&self, name: &Name, facet: Facet) -> &[Group] {
        self.entries
            .get(name)
            .map_or(&[], |entry| &self.lists[entry.lists[facet as usize] as usize].1)
    }

    /// In the order of their names. With `grouped`, only those in some group of that facet.
    pub fn select(
        &self,
        state: &State,
        selector: &Selector,
        having: &Having,
        grouped: Option<Facet>,
    ) -> Vec<&Name> {
        let passing_lists = having.groups.iter().map(|(facet, wanted)| {
            let passes =
                self.lists.iter().map(|(_, groups, _)| groups.iter().any(|it| it.name == *wanted));
            (*facet as usize, passes.collect::<Vec<_>>())
        });
        let passing_lists: Vec<_> = passing_lists.collect();
        let selected = selected(state, selector);
        let admitted = self.entries.iter().filter(|(name, entry)| {
            passing_lists.iter().all(|(facet, passes)| passes[entry.lists[*facet] as usize])
                && grouped
                    .is_none_or(|it| !self.lists[entry.lists[it as usize] as usize].1.is_empty())
                && having.admits_name(name)
                && selected.as_ref().is_none_or(|names| names.contains(name))
        });
        admitted.map(|(name, _)| name).collect()
    }
}

/// Absent for all.
pub fn selected<'a>(state: &'a State, selector: &Selector) -> Option<FxHashSet<&'a Name>> {
    let names =
        (!selector.0.is_empty()).then(|| state.placement.index.few_matching(selector, usize::MAX));
    names.flatten().map(FxHashSet::from_iter)
}
