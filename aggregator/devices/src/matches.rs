//! Which devices of a layout suit each request, and which agree on each constraint.

use std::borrow::Cow;

use rustc_hash::FxHashMap;

use crate::bits::{Bits, MOST_DEVICES, MOST_WORDS};
use crate::cel::Failure;
use crate::search::Search;
use crate::wish::Choice;
use crate::{
    Attribute, Device, DeviceSet, Fault, MOST_PER_CLAIM, Picks, Stop, Supply, Traits, Wish,
};

/// Devices are numbered through the supplies, one after another.
pub struct Matches {
    masks: Sized,
    reads_marks: bool,
}

enum Sized {
    Small(Box<Masks<1>>),
    Large(Box<Masks<MOST_WORDS>>),
}

pub(crate) struct Masks<const WORDS: usize> {
    /// By choice: the devices that it selects, and those on which a selector fails.
    pub choices: Vec<(Bits<WORDS>, Bits<WORDS>)>,
    /// By constraint: the devices that have its attribute.
    pub having: Vec<Bits<WORDS>>,
    /// By constraint and device: those with the same value.
    pub agreeing: Vec<Vec<Bits<WORDS>>>,
    /// By device: those that nothing in the wish tells from it.
    pub twins: Vec<Bits<WORDS>>,
    pub in_invalid_pools: Bits<WORDS>,
    /// By choice and device.
    faults: Vec<((usize, usize), Fault)>,
    /// One that holds before any search.
    pub fatal: Option<Fault>,
    /// The first failure of a selector that only made a discovered device no match.
    passed_over: Option<Fault>,
    /// Each device's driver, pool and name.
    pub names: Vec<(muster_model::ArcStr, usize, muster_model::ArcStr)>,
}

/// A device, and the pool's number as [`Wish::describe`] reads it.
struct Entry<'a> {
    device: &'a Device,
    traits: Cow<'a, Traits>,
    pool: usize,
    is_discovered: bool,
}

/// What only one node's own marks can tell.
struct NeedsMarks;

impl Matches {
    /// `work` is what may still be spent, in steps of a selector.
    pub fn new(wish: &Wish, supplies: &[&dyn Supply], work: &mut usize) -> Self {
        let count: usize = supplies.iter().map(|supply| supply.layout().devices.len()).sum();
        let mut attempt = |with_marks| match count <= 64 {
            true => Masks::new(wish, supplies, with_marks, work).map(Box::new).map(Sized::Small),
            false => Masks::new(wish, supplies, with_marks, work).map(|it| Sized::Large(it.into())),
        };
        match attempt(false) {
            Ok(masks) => Self { masks, reads_marks: false },
            Err(NeedsMarks) => {
                let masks =
                    attempt(true).unwrap_or_else(|_| Sized::Small(Masks::empty(wish).into()));
                Self { masks, reads_marks: true }
            }
        }
    }

    /// If so, it holds for these very supplies, and not for all that have their layouts.
    pub fn reads_marks(&self) -> bool {
        self.reads_marks
    }

    pub fn passed_over(&self) -> Option<&Fault> {
        match &self.masks {
            Sized::Small(masks) => masks.passed_over.as_ref(),
            Sized::Large(masks) => masks.passed_over.as_ref(),
        }
    }

    /// How many devices a choice selects, and how many of those are not `held`.
    pub fn count(&self, choice: usize, held: &DeviceSet) -> [usize; 2] {
        match &self.masks {
            Sized::Small(masks) => masks.count(choice, held),
            Sized::Large(masks) => masks.count(choice, held),
        }
    }

    /// The allocation that kube-scheduler would find first.
    #[inline]
    pub fn search(&self, wish: &Wish, held: &DeviceSet, work: &mut usize) -> Result<Picks, Stop> {
        match &self.masks {
            Sized::Small(masks) => Search::run(wish, masks, held, work),
            Sized::Large(masks) => Search::run(wish, masks, held, work),
        }
    }
}

impl<const WORDS: usize> Masks<WORDS> {
    fn empty(wish: &Wish) -> Self {
        Self {
            choices: vec![(Bits::NONE, Bits::NONE); wish.choices.len()],
            having: vec![Bits::NONE; wish.constraints.len()],
            agreeing: Vec::new(),
            twins: Vec::new(),
            in_invalid_pools: Bits::NONE,
            faults: Vec::new(),
            fatal: None,
            passed_over: None,
            names: Vec::new(),
        }
    }

    fn new(
        wish: &Wish,
        supplies: &[&dyn Supply],
        with_marks: bool,
        work: &mut usize,
    ) -> Result<Self, NeedsMarks> {
        let (mut masks, entries) = (Self::empty(wish), entries(supplies, with_marks));
        let name = |it: &Entry| (it.traits.driver.clone(), it.pool, it.device.name.clone());
        masks.names = entries.iter().map(name).collect();
        let invalid = pools(supplies, |supply| &supply.layout().invalid_pools);
        for (pool, name) in &invalid {
            for (device, _) in entries.iter().enumerate().filter(|(_, it)| it.pool == *pool) {
                masks.in_invalid_pools = masks.in_invalid_pools.with(device);
                let fault = Fault::InvalidPool { pool: *pool, name: name.clone() };
                masks.faults.push(((usize::MAX, device), fault));
            }
        }
        for choice in 0..wish.choices.len() {
            masks.select(wish, choice, &entries, work)?;
        }
        for (constraint, (attribute, _)) in wish.constraints.iter().enumerate() {
            let values: Vec<_> = entries.iter().map(|it| it.traits.attribute(attribute)).collect();
            if values.contains(&Some(&Attribute::Mark)) {
                return Err(NeedsMarks);
            }
            let having = values.iter().enumerate().filter(|(_, value)| value.is_some());
            masks.having[constraint] = having.fold(Bits::NONE, |all, (device, _)| all.with(device));
            masks.agreeing.push(groups(&values));
        }
        masks.find_twins(entries.len());
        let incomplete = pools(supplies, |supply| &supply.layout().incomplete_pools);
        masks.fatal = masks.fatal.take().or_else(|| masks.check(wish, incomplete.first()).err());
        Ok(masks)
    }

    fn select(
        &mut self,
        wish: &Wish,
        choice: usize,
        entries: &[Entry],
        work: &mut usize,
    ) -> Result<(), NeedsMarks> {
        let Choice { alternative, of_class, .. } = wish.choices[choice];
        let is_same = |other: &Choice| {
            (&other.alternative.class, &other.alternative.selectors)
                == (&alternative.class, &alternative.selectors)
        };
        if let Some(same) = wish.choices[..choice].iter().position(is_same)
            && self.choices[same].1 == Bits::NONE
        {
            self.choices[choice] = self.choices[same];
            return Ok(());
        }
        let mut was_answered = false;
        for (device, entry) in entries.iter().enumerate() {
            let selectors = of_class.iter().chain(&alternative.selectors).enumerate();
            let (selected, failing) = &mut self.choices[choice];
            if let Some(last) = device.checked_sub(1).filter(|_| was_answered)
                && selectors
                    .clone()
                    .all(|(_, it)| it.cannot_tell_apart(&entries[last].traits, &entry.traits))
            {
                *selected = if selected.has(last) { selected.with(device) } else { *selected };
                continue;
            }
            let mut answers = selectors.map(|(number, it)| (number, it.test(&entry.traits, work)));
            let refusal = answers.find(|(_, answer)| *answer != Ok(true));
            was_answered = refusal.as_ref().is_none_or(|(_, answer)| answer.is_ok());
            match refusal {
                None => *selected = selected.with(device),
                Some((_, Ok(_))) => {}
                Some((_, Err(Failure::NeedsMarks))) => return Err(NeedsMarks),
                Some((_, Err(Failure::TooCostly))) => {
                    self.fatal = Some(Fault::TooCostly);
                    break;
                }
                Some((selector, Err(Failure::Error(error)))) => {
                    let fault = Fault::Selector { choice, selector, error };
                    if entry.is_discovered {
                        self.passed_over.get_or_insert(fault);
                    } else {
                        *failing = failing.with(device);
                        self.faults.push(((choice, device), fault));
                    }
                }
            }
        }
        Ok(())
    }

    fn find_twins(&mut self, count: usize) {
        let sets = self.choices.iter().flat_map(|(selected, failing)| [selected, failing]);
        let sets = sets.chain([&self.in_invalid_pools]);
        let twins = (0..count).map(|device| {
            let alike = sets.clone().map(|set| if set.has(device) { *set } else { !*set });
            alike.chain(self.agreeing.iter().map(|all| all[device])).fold(Bits::ALL, |a, b| a & b)
        });
        self.twins = twins.collect();
    }

    /// What kube-scheduler works out before it searches.
    fn check(
        &self,
        wish: &Wish,
        incomplete: Option<&(usize, muster_model::ArcStr)>,
    ) -> Result<(), Fault> {
        for requests in wish.requests.chunk_by(|a, b| a.claim == b.claim) {
            let mut count = 0;
            for request in requests {
                let least = request.choices.clone().map(|choice| {
                    let (selected, failing) = self.choices[choice];
                    match (wish.choices[choice].alternative.count, incomplete.cloned()) {
                        (Some(count), _) => Ok(count as usize),
                        (None, Some((pool, driver))) => {
                            Err(Fault::AllOfIncompletePool { choice, pool, driver })
                        }
                        (None, None) => match (failing | self.in_invalid_pools).first() {
                            Some(device) => Err(self.fault(choice, device)),
                            None => Ok(selected.count()),
                        },
                    }
                });
                count += least.collect::<Result<Vec<_>, _>>()?.into_iter().min().unwrap_or(0);
            }
            if count > MOST_PER_CLAIM {
                return Err(Fault::TooMany { claim: requests[0].claim, count });
            }
        }
        Ok(())
    }

    pub fn fault(&self, choice: usize, device: usize) -> Fault {
        let is_meant =
            |(own, _): &&(_, Fault)| [(usize::MAX, device), (choice, device)].contains(own);
        self.faults.iter().find(is_meant).map_or(Fault::TooCostly, |(_, fault)| fault.clone())
    }

    fn count(&self, choice: usize, held: &DeviceSet) -> [usize; 2] {
        let (selected, _) = self.choices[choice];
        [selected, selected - Bits::of(held)].map(Bits::count)
    }
}

fn entries<'a>(supplies: &[&'a dyn Supply], with_marks: bool) -> Vec<Entry<'a>> {
    let mut entries = Vec::new();
    for (number, supply) in supplies.iter().enumerate() {
        let layout = supply.layout();
        entries.extend(layout.devices.iter().enumerate().map(|(place, device)| Entry {
            device,
            traits: match with_marks.then(|| supply.marks().get(place)).flatten() {
                Some(marks) => Cow::Owned(device.traits.with_marks(marks)),
                None => Cow::Borrowed(&device.traits),
            },
            pool: device.pool * supplies.len() + number,
            is_discovered: layout.is_discovered,
        }));
    }
    entries.truncate(MOST_DEVICES);
    entries
}

fn pools<T: Clone>(
    supplies: &[&dyn Supply],
    list: impl Fn(&dyn Supply) -> &Vec<(usize, T)>,
) -> Vec<(usize, T)> {
    let mut pools = Vec::new();
    for (number, supply) in supplies.iter().enumerate() {
        let renumber = |(pool, more): &(usize, T)| (pool * supplies.len() + number, more.clone());
        pools.extend(list(*supply).iter().map(renumber));
    }
    pools
}

/// For each value, the places of those that equal it.
fn groups<const WORDS: usize>(values: &[Option<&Attribute>]) -> Vec<Bits<WORDS>> {
    let mut places = FxHashMap::default();
    for (place, value) in values.iter().enumerate() {
        let all = places.entry(value).or_insert(Bits::NONE);
        *all = all.with(place);
    }
    values.iter().map(|value| places[value]).collect()
}
