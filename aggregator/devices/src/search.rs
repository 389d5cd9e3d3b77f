//! A depth-first search over requests, alternatives and devices, in their written order.
//!
//! It finds what kube-scheduler's finds, and meets the same errors. It leaves out only what cannot
//! differ: other orders of the same devices, a device whose twin has failed, and a state that has.

use rustc_hash::FxHashSet;
use smallvec::SmallVec;

use crate::bits::Bits;
use crate::matches::Masks;
use crate::{DeviceSet, Fault, MOST_PER_CLAIM, Wish};

const MOST_STEPS_FOR_A_NODE: usize = 500_000;
/// A shorter search is over before remembering could help it.
const STEPS_BEFORE_REMEMBERING: usize = 64;

#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Pick {
    /// See [`Wish::choice`].
    pub choice: u16,
    pub device: u16,
}

pub type Picks = SmallVec<[Pick; 16]>;

#[derive(Debug, PartialEq)]
pub enum Stop {
    NoFit,
    OutOfTime,
    Fault(Box<Fault>),
}

/// The devices picked so far, and those of them that are the present claim's.
#[derive(Clone, Copy)]
struct Taken<const WORDS: usize> {
    all: Bits<WORDS>,
    of_claim: Bits<WORDS>,
}

pub(crate) struct Search<'a, const WORDS: usize> {
    wish: &'a Wish<'a>,
    masks: &'a Masks<WORDS>,
    held: Bits<WORDS>,
    picks: Picks,
    /// By constraint: the devices that it still allows.
    allowed: SmallVec<[Bits<WORDS>; 8]>,
    steps: usize,
    most_steps: usize,
    dead_ends: FxHashSet<(usize, Vec<Bits<WORDS>>)>,
}

impl<'a, const WORDS: usize> Search<'a, WORDS> {
    pub fn run(
        wish: &'a Wish,
        masks: &'a Masks<WORDS>,
        held: &DeviceSet,
        work: &mut usize,
    ) -> Result<Picks, Stop> {
        if let Some(fault) = &masks.fatal {
            return Err(Stop::Fault(fault.clone().into()));
        }
        let mut search = Self {
            wish,
            masks,
            held: Bits::of(held),
            picks: Picks::new(),
            allowed: SmallVec::from_slice(&masks.having),
            steps: 0,
            most_steps: MOST_STEPS_FOR_A_NODE.min(*work),
            dead_ends: FxHashSet::default(),
        };
        let outcome = search.meet(0, Taken { all: Bits::NONE, of_claim: Bits::NONE });
        *work = work.saturating_sub(search.steps * WORDS);
        if outcome? { Ok(search.picks) } else { Err(Stop::NoFit) }
    }

    /// Whether this request and all after it can be met.
    fn meet(&mut self, request: usize, mut taken: Taken<WORDS>) -> Result<bool, Stop> {
        let Some(step) = self.wish.requests.get(request) else { return Ok(true) };
        if request > 0 && self.wish.requests[request - 1].claim != step.claim {
            taken.of_claim = Bits::NONE;
        }
        let state = (self.steps > STEPS_BEFORE_REMEMBERING).then(|| {
            let open = self.wish.constraints.iter().zip(&self.allowed);
            let open = open.filter(|((_, last), _)| *last >= request).map(|(_, allowed)| *allowed);
            (request, open.chain([taken.all, taken.of_claim]).collect())
        });
        if state.as_ref().is_some_and(|state| self.dead_ends.contains(state)) {
            return Ok(false);
        }
        for choice in step.choices.clone() {
            let count = self.wish.choices[choice].alternative.count;
            let wanted = count.map_or(self.masks.choices[choice].0.count(), |count| count as usize);
            if wanted == 0 || taken.of_claim.count() + wanted > MOST_PER_CLAIM {
                continue;
            }
            if self.take((request, choice), wanted, Bits::ALL, taken)? {
                return Ok(true);
            }
        }
        self.dead_ends.extend(state);
        Ok(false)
    }

    /// Picks `left` more devices from `ahead`, and goes on to the next request.
    fn take(
        &mut self,
        at @ (request, choice): (usize, usize),
        left: usize,
        ahead: Bits<WORDS>,
        taken: Taken<WORDS>,
    ) -> Result<bool, Stop> {
        if left == 0 {
            return self.meet(request + 1, taken);
        }
        self.steps += 1;
        if self.steps > self.most_steps {
            return Err(Stop::OutOfTime);
        }
        let (masks, wanted) = (self.masks, &self.wish.choices[choice]);
        let (selected, failing) = masks.choices[choice];
        let in_use = self.held | taken.all;
        let free = ahead - if wanted.alternative.is_admin { taken.of_claim } else { in_use };
        let fitting =
            wanted.constraints.iter().fold(selected & free, |all, it| all & self.allowed[*it]);
        let broken = failing & free | masks.in_invalid_pools & ahead;
        let mut rest = match (wanted.alternative.count, (selected & ahead).first()) {
            (Some(_), _) if fitting.count() < left => broken,
            (Some(_), _) => fitting | broken,
            (None, Some(device)) if fitting.has(device) => Bits::NONE.with(device),
            (None, Some(device)) if free.has(device) => {
                let (driver, pool, name) = masks.names[device].clone();
                let fault = Fault::AllAgainstConstraint { choice, driver, pool, name };
                return Err(Stop::Fault(fault.into()));
            }
            (None, _) => Bits::NONE,
        };
        let before: SmallVec<[_; 2]> =
            wanted.constraints.iter().map(|it| self.allowed[*it]).collect();
        while let Some(device) = rest.first() {
            if broken.has(device) {
                return Err(Stop::Fault(masks.fault(choice, device).into()));
            }
            wanted
                .constraints
                .iter()
                .for_each(|it| self.allowed[*it] = masks.agreeing[*it][device]);
            self.picks.push(Pick { choice: choice as u16, device: device as u16 });
            let more = Taken { all: taken.all.with(device), of_claim: taken.of_claim.with(device) };
            if self.take(at, left - 1, Bits::after(device), more)? {
                return Ok(true);
            }
            self.picks.pop();
            rest = rest - (masks.twins[device] & if in_use.has(device) { in_use } else { !in_use });
        }
        wanted.constraints.iter().zip(before).for_each(|(it, before)| self.allowed[*it] = before);
        Ok(false)
    }
}

#[cfg(test)]
mod tests;
