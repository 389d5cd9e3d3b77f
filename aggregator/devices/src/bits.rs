//! Sets of one node's devices.

use std::ops::{BitAnd, BitOr, Not, Sub};

use smallvec::SmallVec;

pub(crate) const MOST_WORDS: usize = 16;
/// A node's further devices are given to nobody.
pub const MOST_DEVICES: usize = 64 * MOST_WORDS;

/// By their places in a layout.
#[derive(Debug, Default)]
pub struct DeviceSet(SmallVec<[u64; 1]>);

/// A query copies one for each node, and `SmallVec`'s own way is slow.
impl Clone for DeviceSet {
    #[inline]
    fn clone(&self) -> Self {
        Self(if let [word] = self.0[..] { SmallVec::from_buf([word]) } else { self.0.clone() })
    }
}

impl DeviceSet {
    pub fn contains(&self, device: usize) -> bool {
        self.0.get(device / 64).is_some_and(|word| word >> (device % 64) & 1 == 1)
    }

    pub fn insert(&mut self, device: usize) {
        if self.0.len() <= device / 64 {
            self.0.resize(device / 64 + 1, 0);
        }
        self.0[device / 64] |= 1 << (device % 64);
    }
}

/// The same in a fixed size, for the search.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
pub(crate) struct Bits<const WORDS: usize>([u64; WORDS]);

impl<const WORDS: usize> Bits<WORDS> {
    pub const NONE: Self = Self([0; WORDS]);
    pub const ALL: Self = Self([u64::MAX; WORDS]);

    pub fn of(set: &DeviceSet) -> Self {
        Self(std::array::from_fn(|word| set.0.get(word).copied().unwrap_or(0)))
    }

    pub fn has(self, device: usize) -> bool {
        self.0[device / 64] >> (device % 64) & 1 == 1
    }

    pub fn with(mut self, device: usize) -> Self {
        self.0[device / 64] |= 1 << (device % 64);
        self
    }

    pub fn after(device: usize) -> Self {
        Self(std::array::from_fn(|word| match word.cmp(&(device / 64)) {
            std::cmp::Ordering::Less => 0,
            std::cmp::Ordering::Equal => u64::MAX << (device % 64) << 1,
            std::cmp::Ordering::Greater => u64::MAX,
        }))
    }

    pub fn count(self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    pub fn first(self) -> Option<usize> {
        let word = self.0.iter().position(|word| *word != 0)?;
        Some(64 * word + self.0[word].trailing_zeros() as usize)
    }
}

impl<const WORDS: usize> BitAnd for Bits<WORDS> {
    type Output = Self;

    fn bitand(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] & other.0[word]))
    }
}

impl<const WORDS: usize> BitOr for Bits<WORDS> {
    type Output = Self;

    fn bitor(self, other: Self) -> Self {
        Self(std::array::from_fn(|word| self.0[word] | other.0[word]))
    }
}

impl<const WORDS: usize> Not for Bits<WORDS> {
    type Output = Self;

    fn not(self) -> Self {
        Self(self.0.map(Not::not))
    }
}

impl<const WORDS: usize> Sub for Bits<WORDS> {
    type Output = Self;

    fn sub(self, other: Self) -> Self {
        self & !other
    }
}
