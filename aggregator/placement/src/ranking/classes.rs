//! Divides nodes into classes, so that a preference is scored once for each.

use std::array::from_fn;
use std::num::NonZero;

use crate::index::{BLOCK, NodeSet, STRIP, Slot, Word};

type Strip = [Word; STRIP];

fn strips(set: &NodeSet) -> &[Strip] {
    set.as_slice().as_chunks().0
}

fn has_any(strip: &Strip) -> bool {
    strip.iter().fold(0, |any, word| any | word) != 0
}

/// At least one node. Strips without any are left out, or many classes would take quadratic space.
pub(super) struct Class(Vec<(usize, Strip)>);

impl Class {
    /// The number of each block that has some of its nodes, and those nodes.
    pub fn blocks(&self) -> impl Iterator<Item = (usize, NonZero<Word>)> {
        let words = self.0.iter().flat_map(|(number, strip)| (number * STRIP..).zip(strip));
        words.filter_map(|(block, word)| Some((block, NonZero::new(*word)?)))
    }

    pub fn word_count(&self) -> usize {
        self.0.len() * STRIP
    }

    pub fn sample(&self) -> Slot {
        let first = self.blocks().next();
        first.map_or(0, |(block, word)| block * BLOCK + word.trailing_zeros() as usize)
    }

    /// If `set` has some of its nodes but not all, gives those up.
    fn split_off(&mut self, set: &[Strip]) -> Option<Self> {
        let inside = |number: usize, strip: &Strip| from_fn(|at| strip[at] & set[number][at]);
        let outside = |number: usize, strip: &Strip| from_fn(|at| strip[at] & !set[number][at]);
        self.0.iter().find(|(number, strip)| has_any(&inside(*number, strip)))?;
        self.0.iter().find(|(number, strip)| has_any(&outside(*number, strip)))?;
        let mut given = Vec::with_capacity(self.0.len());
        self.0.retain_mut(|(number, strip)| {
            given.extend(Some((*number, inside(*number, strip))).filter(|it| has_any(&it.1)));
            *strip = outside(*number, strip);
            has_any(strip)
        });
        if given.len() < given.capacity() / 2 {
            given.shrink_to_fit();
        }
        Some(Self(given))
    }
}

/// The nodes of one class are in the same ones of `sets`.
pub(super) fn divide(nodes: &NodeSet, sets: &[&NodeSet]) -> Vec<Class> {
    let mut all = Vec::with_capacity(strips(nodes).len());
    all.extend(strips(nodes).iter().copied().enumerate().filter(|(_, strip)| has_any(strip)));
    if all.is_empty() {
        return Vec::new();
    }
    let mut classes = vec![Class(all)];
    for set in sets {
        for class in 0..classes.len() {
            let inside = classes[class].split_off(strips(set));
            classes.extend(inside);
        }
    }
    classes
}
