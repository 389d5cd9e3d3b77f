//! The replicas that stay where they are when a workload is bound again.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use super::{Options, Planner};
use crate::place::Placer;
use crate::{Bound, Failure, Index, Replicas, Seat, Squad, Workload, replica_name};

/// By role and number, each with its position in the old binding.
#[derive(Default)]
pub(super) struct Kept(BTreeMap<(usize, u32), (Seat, usize)>);

impl Kept {
    /// Also returns the index without the other replicas of `old`.
    pub fn of(index: &Index, old: &Bound, workload: &Workload, options: Options) -> (Self, Index) {
        let (mut kept, mut first, nothing) = (Self::default(), 0, Self::default());
        let planner = Planner::new(index, workload, &nothing, options);
        for (place, role) in workload.roles.iter().enumerate() {
            let allowed = match role.replicas {
                Replicas::PerNode => {
                    Placer::new(planner.query(index, place, None)).eligible_or_silent()
                }
                _ => options.node.map_or_else(|| index.all_nodes(), |node| index.named([node])),
            };
            let same = old.parts().filter(|part| part.name == role.name && *part.pod == role.pod);
            for position in same.flat_map(|part| part.positions) {
                let (node, number) = (&old.nodes[position], old.number(position));
                let stays = (role.replicas == Replicas::PerNode || number < role.count())
                    && index.slot_of(node).is_some_and(|slot| allowed.contains(slot))
                    && options
                        .nodes
                        .get(first + number as usize)
                        .is_none_or(|chosen| chosen == node);
                if stays {
                    kept.0.insert((place, number), (old.seat(place, position), position));
                }
            }
            first += role.count() as usize;
        }
        workload.squad.iter().for_each(|squad| kept.drop_scattered(index, squad));
        let index = kept.rid(index, old);
        (kept, index)
    }

    /// All of `old` whose node is in the index, numbered from 0 without a gap.
    pub fn surviving(index: &Index, old: &Bound) -> Self {
        let mut kept = Self::default();
        for (role, part) in old.parts().enumerate() {
            for (number, position) in (0..).zip(part.positions) {
                if index.slot_of(&old.nodes[position]).is_some() {
                    kept.0.insert(
                        (role, number),
                        (Seat { number, ..old.seat(role, position) }, position),
                    );
                }
            }
        }
        kept
    }

    /// The index without the replicas of `old` that are not kept.
    pub fn rid(&self, index: &Index, old: &Bound) -> Index {
        let staying: BTreeSet<_> = self.0.values().map(|(_, position)| *position).collect();
        let mut index = index.clone();
        index.remove_replicas(old, (0..old.nodes.len()).filter(|it| !staying.contains(it)));
        index
    }

    /// A squad that must be in one domain, and is not, is placed anew.
    fn drop_scattered(&mut self, index: &Index, squad: &Squad) {
        if let Some(pack) = squad.pack.as_ref().filter(|pack| pack.is_required) {
            let value = |seat: &Seat| index.labels.value(index.slot_of(&seat.node)?, &pack.key);
            let values: BTreeSet<_> = self.in_squad(squad).map(value).collect();
            if values.len() > 1 || values.contains(&None) {
                let scattered: Vec<_> =
                    self.in_squad(squad).map(|it| (it.role, it.number)).collect();
                scattered.iter().for_each(|key| drop(self.0.remove(key)));
            }
        }
        squad.inner.iter().for_each(|inner| self.drop_scattered(index, inner));
    }

    /// For the first that keeps a device which is lost or sick.
    pub fn warning(&self, index: &Index, workload: &Workload) -> Option<String> {
        self.seats().find_map(|Seat { role, number, node, grants }| {
            let Failure { wanted, actual, .. } =
                index.device_violations(node, grants).pop()?.failure;
            let name = replica_name(&workload.key, &workload.roles[*role].name, *number, node);
            Some(format!(
                "{name} stays on {node}, where it wanted {wanted} and found {actual}; to get \
                 another, delete the workload first"
            ))
        })
    }

    pub fn seats(&self) -> impl Iterator<Item = &Seat> {
        self.0.values().map(|(seat, _)| seat)
    }

    pub fn in_squad<'a>(&'a self, squad: &'a Squad) -> impl Iterator<Item = &'a Seat> {
        let of = |(role, numbers): &(usize, Range<u32>)| {
            self.0.range((*role, numbers.start)..(*role, numbers.end))
        };
        squad.members.iter().flat_map(of).map(|(_, (seat, _))| seat)
    }

    pub fn missing(&self, role: usize, numbers: Range<u32>) -> impl Iterator<Item = u32> + Clone {
        numbers.filter(move |number| !self.0.contains_key(&(role, *number)))
    }

    /// Leaves `seats` in order.
    pub fn add_to(&self, seats: &mut Vec<Seat>) {
        seats.extend(self.seats().cloned());
        seats.sort_by_key(|seat| (seat.role, seat.number));
    }
}
