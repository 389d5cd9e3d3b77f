//! Seeded choices.

use std::cell::RefCell;
use std::ops::RangeInclusive;

use serde_json::Value;

pub struct Dice(RefCell<fastrand::Rng>);

impl Dice {
    pub fn new(seed: u64) -> Self {
        Self(fastrand::Rng::with_seed(seed).into())
    }

    pub fn number(&self, range: RangeInclusive<usize>) -> usize {
        self.0.borrow_mut().usize(range)
    }

    pub fn chance(&self, percent: usize) -> bool {
        self.number(0..=99) < percent
    }

    pub fn pick<T: Clone>(&self, all: &[T]) -> T {
        all[self.number(0..=all.len() - 1)].clone()
    }

    /// One of the words.
    pub fn word(&self, words: &'static str) -> &'static str {
        self.pick(&Vec::from_iter(words.split(' ')))
    }

    /// Or else null, which [`without_nulls`] drops.
    pub fn maybe<T: Into<Value>>(&self, percent: usize, make: impl FnOnce() -> T) -> Value {
        if self.chance(percent) { make().into() } else { Value::Null }
    }

    pub fn several<T>(&self, count: RangeInclusive<usize>, make: impl FnMut(usize) -> T) -> Vec<T> {
        (0..self.number(count)).map(make).collect()
    }
}

pub fn without_nulls(value: Value) -> Value {
    match value {
        Value::Array(items) => {
            items.into_iter().filter(|it| !it.is_null()).map(without_nulls).collect()
        }
        Value::Object(fields) => {
            let fields = fields.into_iter().filter(|it| !it.1.is_null());
            fields.map(|(key, it)| (key, without_nulls(it))).collect()
        }
        other => other,
    }
}
