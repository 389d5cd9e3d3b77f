//! Places roles and squads one after another, each on an index that holds the ones before.
//!
//! An attempt gives an [`Answer`] with its new seats, and a message if it fell short.

use std::borrow::Cow;
use std::cell::{Cell, RefCell};
use std::cmp::Reverse;
use std::ops::Range;

use super::{Kept, Options};
use crate::index::NodeSet;
use crate::place::{MOST_WORK, Placer, Query};
use crate::pod::{CPU, MEMORY};
use crate::ranking::Ranker;
use crate::{Answer, Index, Seat, Squad, TooMuchWork, Workload};

/// About what it costs to prepare a pod's constraints, beside a pass over the nodes.
const WORK_OF_PREPARING: usize = 2_000;

pub(super) struct Planner<'a> {
    /// Before anything new is placed.
    pub index: &'a Index,
    pub workload: &'a Workload,
    pub kept: &'a Kept,
    pub options: Options<'a>,
    /// See [`Query::scope_selects`].
    pub scopes_select: bool,
    work: Cell<usize>,
    pub warnings: RefCell<Vec<String>>,
}

#[derive(Clone, Copy, Default)]
pub(super) struct Mode<'a> {
    pub scope: Option<&'a NodeSet>,
    /// Whether replicas fill as few nodes as they can.
    pub is_tight: bool,
    /// Otherwise a failure's message is empty.
    pub explains: bool,
}

impl Mode<'_> {
    pub fn explaining() -> Self {
        Self { explains: true, ..Self::default() }
    }
}

impl<'a> Planner<'a> {
    pub fn new(
        index: &'a Index,
        workload: &'a Workload,
        kept: &'a Kept,
        options: Options<'a>,
    ) -> Self {
        Self {
            index,
            workload,
            kept,
            options,
            scopes_select: true,
            work: Cell::new(0),
            warnings: RefCell::default(),
        }
    }

    pub fn query<'q>(
        &'q self,
        index: &'q Index,
        role: usize,
        scope: Option<&'q NodeSet>,
    ) -> Query<'q> {
        Query {
            hardware: self.options.hardware.get(role).and_then(Option::as_ref),
            node: self.options.node,
            scope,
            scope_selects: self.scopes_select,
            before: (!std::ptr::eq(index, self.index)).then_some(self.index),
            workload: Some(self.workload),
            default_spreads: &self.workload.roles[role].default_spreads,
            ..Query::new(index, &self.workload.roles[role].pod)
        }
    }

    /// A placer for a role, whose making is counted as work.
    pub fn placer<'q>(
        &'q self,
        index: &'q Index,
        role: usize,
        scope: Option<&'q NodeSet>,
    ) -> Result<Placer<'q>, TooMuchWork> {
        self.spend(WORK_OF_PREPARING + index.slot_count() / 4)?;
        Ok(Placer::new(self.query(index, role, scope)))
    }

    pub fn spend(&self, work: usize) -> Result<(), TooMuchWork> {
        self.work.set(self.work.get() + work);
        if self.work.get() <= MOST_WORK {
            return Ok(());
        }
        let replicas: usize = self.workload.roles.iter().map(|role| role.count() as usize).sum();
        Err(TooMuchWork { replicas, nodes: self.index.node_count(), most: (replicas / 2).max(1) })
    }

    /// Gives what follows a budget of its own.
    pub fn rest(&self) {
        self.work.set(0);
    }

    pub fn has_spent_half(&self) -> bool {
        self.work.get() > MOST_WORK / 2
    }

    pub fn seats_of(
        &self,
        mut placer: Placer,
        role: usize,
        numbers: impl Iterator<Item = u32>,
    ) -> Vec<Seat> {
        let (seats, mut warnings) = (placer.take_seats(role, numbers), self.warnings.borrow_mut());
        let new: Vec<_> = placer.warnings.into_iter().filter(|it| !warnings.contains(it)).collect();
        warnings.extend(new);
        seats
    }

    pub fn add(&self, index: &mut Index, seats: &[Seat]) {
        for of_role in seats.chunk_by(|a, b| a.role == b.role) {
            index.add_pods(
                &self.workload.roles[of_role[0].role].pod,
                of_role.iter().map(|it| &it.node),
            );
        }
        index.count_grants(seats.iter().flat_map(|seat| &seat.grants), true);
    }

    /// The greater goes first, while there is most room.
    pub fn weight(&self, (role, numbers): &(usize, Range<u32>)) -> [i64; 4] {
        let pod = &self.workload.roles[*role].pod;
        let devices = pod.requests.amounts.iter().filter(|it| it.0.contains('/')).map(|it| *it.1);
        let devices = devices.fold(pod.claims.len() as i64, i64::saturating_add);
        [devices, pod.requests.of(CPU), pod.requests.of(MEMORY), numbers.len() as i64]
    }

    pub fn squad(&self, index: &Index, squad: &Squad, mode: Mode) -> Result<Answer, TooMuchWork> {
        match &squad.pack {
            Some(pack) => self.pack(index, squad, pack, mode),
            None => self.contents(index, squad, mode),
        }
    }

    /// Tries the heaviest first, and then the written order, in which one role may need another's pods.
    pub fn contents(
        &self,
        index: &Index,
        squad: &Squad,
        mode: Mode,
    ) -> Result<Answer, TooMuchWork> {
        let alone = |member: &(usize, Range<u32>)| Squad::of(vec![member.clone()], None);
        let steps = match (&squad.inner[..], &squad.members[..]) {
            ([], [(role, numbers)]) => return self.role(index, *role, numbers.clone(), mode),
            ([], members) => Cow::Owned(members.iter().map(alone).collect()),
            (inner, _) => Cow::Borrowed(inner),
        };
        let written: Vec<_> = steps.iter().collect();
        let mut heaviest = written.clone();
        heaviest.sort_by_cached_key(|it| {
            Reverse((it.pack.is_some(), it.members.iter().map(|it| self.weight(it)).max()))
        });
        let first = self.in_turn(index, &heaviest, mode)?;
        if first.message.is_none() || heaviest == written {
            return Ok(first);
        }
        let second = self.in_turn(index, &written, mode)?;
        Ok(if second.seats.len() > first.seats.len() { second } else { first })
    }

    fn in_turn(&self, index: &Index, steps: &[&Squad], mode: Mode) -> Result<Answer, TooMuchWork> {
        let (mut index, mut all, mut unadded) = (Cow::Borrowed(index), Answer::default(), 0);
        let mut taken = index.no_nodes();
        steps
            .iter()
            .for_each(|step| note_exclusive(&index, step, self.kept.in_squad(step), &mut taken));
        for step in steps {
            // After a failure, the rest are placed only to say how many would fit.
            if all.message.is_some() && (!mode.explains || step.pack.is_some()) {
                continue;
            }
            if unadded < all.seats.len() {
                self.add(index.to_mut(), &all.seats[unadded..]);
                unadded = all.seats.len();
            }
            let is_exclusive = step.pack.as_ref().is_some_and(|pack| pack.is_exclusive);
            let apart = (is_exclusive && self.kept.in_squad(step).next().is_none()).then(|| {
                let mut scope = mode.scope.unwrap_or(&index.live).clone();
                scope.difference_with(&taken);
                scope
            });
            let explains = mode.explains && all.message.is_none();
            let mut answer = self.squad(
                &index,
                step,
                Mode { scope: apart.as_ref().or(mode.scope), explains, ..mode },
            )?;
            note_exclusive(&index, step, answer.seats.iter(), &mut taken);
            all.seats.append(&mut answer.seats);
            if all.message.is_none() {
                all = Answer { seats: all.seats, ..answer };
            }
        }
        Ok(all)
    }

    pub fn role(
        &self,
        index: &Index,
        role: usize,
        numbers: Range<u32>,
        mode: Mode,
    ) -> Result<Answer, TooMuchWork> {
        let (numbers, mut answer) = (self.kept.missing(role, numbers), Answer::default());
        let wanted = numbers.clone().count();
        if wanted == 0 {
            return Ok(answer);
        }
        let mut placer = self.placer(index, role, mode.scope)?;
        let mut refusing = placer.scope();
        if self.options.nodes.is_empty() {
            self.fill(
                &mut placer,
                &mut Ranker::new(&self.query(index, role, mode.scope)),
                wanted,
                mode.is_tight,
            )?;
        } else {
            for name in numbers.clone().map(|number| self.chosen(role, number)) {
                match index.slot_of(name).filter(|slot| placer.allows(*slot)) {
                    Some(slot) => placer.assign(slot),
                    None => {
                        refusing = index.named([name]);
                        placer.warnings.extend(
                            refusing.is_clear().then(|| format!("no node is named {name}")),
                        );
                        break;
                    }
                }
            }
        }
        if placer.placed.len() < wanted && mode.explains {
            placer.explain_refusal(&refusing, self.options.explain, &mut answer);
            let name = &self.workload.roles[role].name;
            answer
                .message
                .iter_mut()
                .filter(|_| !name.is_empty())
                .for_each(|it| *it = format!("{name}: {it}"));
        } else if placer.placed.len() < wanted {
            answer.message = Some(String::new());
        }
        answer.seats = self.seats_of(placer, role, numbers);
        Ok(answer)
    }

    /// Places up to `count` replicas.
    pub fn fill(
        &self,
        placer: &mut Placer,
        ranker: &mut Ranker,
        count: usize,
        is_tight: bool,
    ) -> Result<(), TooMuchWork> {
        if is_tight && !placer.is_entangled() {
            placer.place_tightly(ranker, count);
        } else {
            let best = placer.rank(ranker, 0, false, &mut Answer::default());
            placer.place_in_turn(ranker, best, count)?;
        }
        self.spend(ranker.work())
    }

    /// The node that the caller has named for a replica.
    pub fn chosen(&self, role: usize, number: u32) -> &muster_model::Name {
        let before: u32 = self.workload.roles[..role].iter().map(crate::Role::count).sum();
        &self.options.nodes[(before + number) as usize]
    }
}

fn note_exclusive<'a>(
    index: &Index,
    squad: &Squad,
    seats: impl Iterator<Item = &'a Seat>,
    taken: &mut NodeSet,
) {
    if let Some(pack) = squad.pack.as_ref().filter(|pack| pack.is_exclusive) {
        let slots = seats.filter_map(|seat| index.slot_of(&seat.node));
        taken.union_with(&index.topology(&pack.key).around(slots));
    }
}
