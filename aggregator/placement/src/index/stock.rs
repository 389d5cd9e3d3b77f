//! One resource on one block of nodes.

use wide::i16x8;

use super::{BLOCK, LANES, Lanes, Word, places};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) struct Amounts {
    pub allocatable: i64,
    /// Negative on an overcommitted node.
    pub free: i64,
}

impl Amounts {
    pub fn requested(self) -> i64 {
        self.allocatable.wrapping_sub(self.free)
    }
}

/// The leading bits of an amount as a float. A greater amount never has a smaller one.
fn rough(amount: i64) -> i16 {
    ((amount.max(0) as f32).to_bits() >> 16) as i16
}

/// An amount above zero, made ready to be compared with many.
pub(super) struct Need {
    amount: i64,
    rough: i16,
    /// Whether a smaller amount has the same rough form.
    is_ambiguous: bool,
}

impl Need {
    pub fn new(amount: i64) -> Self {
        let is_ambiguous = rough(amount.saturating_sub(1)) == rough(amount);
        Self { amount, rough: rough(amount), is_ambiguous }
    }
}

#[derive(Clone, Debug)]
pub(super) struct Stock {
    amounts: [Amounts; BLOCK],
    rough_free: Lanes<i16x8>,
}

impl Default for Stock {
    fn default() -> Self {
        Self { amounts: [Amounts::default(); BLOCK], rough_free: Lanes::default() }
    }
}

impl Stock {
    pub fn is_empty(&self) -> bool {
        self.amounts.iter().all(|amounts| *amounts == Amounts::default())
    }

    #[inline]
    pub fn get(&self, place: usize) -> Amounts {
        self.amounts[place]
    }

    pub fn set(&mut self, place: usize, amounts: Amounts) {
        self.amounts[place] = amounts;
        self.rough_free[place / LANES].as_mut_array()[place % LANES] = rough(amounts.free);
    }

    /// The places that have less free.
    #[inline]
    pub fn short_of(&self, need: &Need) -> Word {
        let bar = i16x8::splat(need.rough);
        let least = self.rough_free.iter().fold(i16x8::splat(i16::MAX), |a, b| a.min(*b));
        if least.simd_gt(bar).all() {
            return 0;
        }
        let mut short = self.word(|free| free.simd_lt(bar));
        if need.is_ambiguous {
            for place in places(self.word(|free| free.simd_eq(bar))) {
                short |= Word::from(self.amounts[place].free < need.amount) << place;
            }
        }
        short
    }

    #[inline]
    fn word(&self, test: impl Fn(i16x8) -> i16x8) -> Word {
        let bytes = self.rough_free.iter().rev().map(|free| test(*free).to_bitmask() as Word);
        bytes.fold(0, |word, byte| word << LANES | byte)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_unit_decides_at_every_magnitude() {
        let mut random = fastrand::Rng::with_seed(1);
        for bits in (1..56).cycle().take(1_000) {
            let amount = if random.bool() { 1 << bits } else { random.i64(1..1 << bits) };
            let mut stock = Stock::default();
            for place in 0..BLOCK {
                let reach = 1 << random.u32(..=bits);
                let free = amount + random.i64(-reach..=reach);
                stock.set(place, Amounts { allocatable: 0, free });
            }
            let short: Vec<_> = places(stock.short_of(&Need::new(amount))).collect();
            let expected = (0..BLOCK).filter(|place| stock.get(*place).free < amount);
            assert_eq!(short, expected.collect::<Vec<_>>(), "{amount}");
        }
    }
}
