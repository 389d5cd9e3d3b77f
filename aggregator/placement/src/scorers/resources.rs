//! The two scores of CPU and memory: the emptier the better, and the more evenly used the better.

use wide::{f32x8, i16x8};

use super::TOP_SCORE;
use crate::index::{Lanes, Load, SHARE_BITS, Share, Shares, WHOLE_SHARE};
use crate::pod::{CPU, MEMORY, Requests};

/// What a pod adds to a node's CPU and memory.
#[derive(Clone, Copy)]
pub(crate) struct Demand {
    requested: [i64; 2],
    scored: [i64; 2],
}

impl Demand {
    pub fn of(requests: &Requests) -> Self {
        Self { requested: [CPU, MEMORY].map(|name| requests.of(name)), scored: requests.scored }
    }

    pub fn amounts(self) -> [[i64; 2]; 2] {
        [self.requested, self.scored]
    }

    pub fn times(self, replicas: i64) -> Self {
        let times = |amounts: [i64; 2]| amounts.map(|amount| amount.saturating_mul(replicas));
        Self { requested: times(self.requested), scored: times(self.scored) }
    }

    /// The most that [`Self::total`] can be.
    pub fn top_total(self) -> u16 {
        u16::from(TOP_SCORE) * if self.weighs_balance() { 2 } else { 1 }
    }

    /// By plugin. Each has a weight of 1.
    pub fn scores(self, loads: [Load; 2]) -> impl Iterator<Item = (&'static str, u8)> {
        let balanced = self.weighs_balance().then(|| self.balanced(loads));
        let balanced = balanced.map(|score| ("NodeResourcesBalancedAllocation", score));
        [("NodeResourcesFit", self.least_allocated(loads))].into_iter().chain(balanced)
    }

    #[inline]
    pub fn total(self, loads: [Load; 2]) -> u16 {
        self.scores(loads).map(|(_, score)| u16::from(score)).sum()
    }

    fn weighs_balance(self) -> bool {
        self.requested != [0, 0]
    }

    #[inline]
    fn least_allocated(self, loads: [Load; 2]) -> u8 {
        let percent = |resource: usize| {
            let Load { allocatable, scored, .. } = loads[resource];
            let taken = scored.saturating_add(self.scored[resource]).clamp(0, allocatable);
            ((allocatable - taken) * 100).checked_div(allocatable)
        };
        match (percent(0), percent(1)) {
            (Some(cpu), Some(memory)) => ((cpu + memory) / 2) as u8,
            (cpu, memory) => cpu.or(memory).unwrap_or(0) as u8,
        }
    }

    #[inline]
    fn balanced(self, loads: [Load; 2]) -> u8 {
        if loads.iter().any(|load| load.allocatable == 0) {
            return TOP_SCORE;
        }
        let share = |resource: usize| {
            let Load { allocatable, requested, .. } = loads[resource];
            ((requested as f64 + self.requested[resource] as f64) / allocatable as f64).min(1.0)
        };
        // The order of these operations is kube-scheduler's, since the result is truncated.
        ((1.0 - ((share(0) - share(1)) / 2.0).abs()) * 100.0) as u8
    }

    /// For each node of a block, a number that is never below its total and nearly always equal.
    #[inline]
    pub fn ceilings(self, shares: &Shares) -> Lanes<i16x8> {
        let spread = |amounts: [i64; 2]| amounts.map(|amount| f32x8::splat(amount as f32));
        let (requested, scored) = (spread(self.requested), spread(self.scored));
        let (zero, whole) = (i16x8::ZERO, i16x8::splat(WHOLE_SHARE));
        let share_of = |amount: f32x8, node: &Share| {
            let share = (amount * node.of_unit).fast_min(f32x8::splat(WHOLE_SHARE.into()));
            i16x8::from_i32x8_saturate(share.fast_trunc_int())
        };
        let mut ceilings = Lanes::default();
        for (ceiling, [cpu, memory]) in ceilings.iter_mut().zip(&shares.0) {
            let mut added = [share_of(scored[0], cpu), share_of(scored[1], memory)];
            let percent = |node: &Share, added: i16x8| (node.left - added).max(zero) >> SHARE_BITS;
            *ceiling = (percent(cpu, added[0]) + percent(memory, added[1])) >> 1;
            if self.weighs_balance() {
                if self.requested != self.scored {
                    added = [share_of(requested[0], cpu), share_of(requested[1], memory)];
                }
                let taken = |node: &Share, added| node.requested.saturating_add(added).min(whole);
                let (cpu, memory) = (taken(cpu, added[0]), taken(memory, added[1]));
                // Each share has been rounded down twice, so their gap may be off by 2 and a bit.
                let gap = ((cpu - memory).abs() - i16x8::splat(2)).max(zero);
                *ceiling += (whole - (gap >> 1)) >> SHARE_BITS;
            }
        }
        ceilings
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::index::{BLOCK, LANES};

    #[test]
    fn a_ceiling_is_never_below_the_score_and_seldom_above() {
        let mut random = fastrand::Rng::with_seed(1);
        let (mut above, rounds) = (0, 2_000);
        for round in 0..rounds {
            let units = [1 << random.u32(..10), 1 << random.u32(..46)];
            // Round amounts give whole percentages, where any error shows.
            let mut amount = |resource: usize, most: i64| match round % 2 {
                0 => units[resource] * random.i64(0..=most),
                _ => random.i64(0..=units[resource] * most),
            };
            let requested = [amount(0, 20), amount(1, 20)];
            let scored = [requested[0] + amount(0, round % 3), requested[1]];
            let (demand, mut shares) = (Demand { requested, scored }, Shares::default());
            let nodes = [(); BLOCK].map(|()| {
                [0, 1].map(|resource| {
                    let (allocatable, requested) = (amount(resource, 200), amount(resource, 60));
                    Load { allocatable, requested, scored: requested + amount(resource, 1) }
                })
            });
            nodes.iter().enumerate().for_each(|(place, loads)| shares.set(place, *loads));
            let ceilings = demand.ceilings(&shares);
            for (place, loads) in nodes.into_iter().enumerate() {
                let ceiling = ceilings[place / LANES].as_array()[place % LANES] as u16;
                assert!(ceiling >= demand.total(loads), "round {round}: {loads:?}");
                above += i64::from(ceiling > demand.total(loads));
            }
        }
        assert!(above * 20 < rounds * BLOCK as i64, "{above} are above");
    }
}
