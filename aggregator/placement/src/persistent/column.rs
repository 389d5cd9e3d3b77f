//! A list of small items, which grows to hold whichever place is written.

use std::ops::{Index, IndexMut};

use super::Pieces;

const PIECE: usize = 64;

#[derive(Clone, Debug, Default)]
pub(crate) struct Column<T>(Pieces<[T; PIECE]>);

impl<T> Column<T> {
    pub fn get(&self, place: usize) -> Option<&T> {
        (place / PIECE < self.0.len()).then(|| &self[place])
    }
}

impl<T> Index<usize> for Column<T> {
    type Output = T;

    #[inline]
    fn index(&self, place: usize) -> &T {
        &self.0[place / PIECE][place % PIECE]
    }
}

impl<T: Clone + Default> Column<T> {
    #[cold]
    fn grow_to(&mut self, place: usize) {
        while self.0.len() <= place / PIECE {
            self.0.push(std::array::from_fn(|_| T::default()));
        }
    }
}

impl<T: Clone + Default> IndexMut<usize> for Column<T> {
    #[inline]
    fn index_mut(&mut self, place: usize) -> &mut T {
        if self.0.len() <= place / PIECE {
            self.grow_to(place);
        }
        &mut self.0[place / PIECE][place % PIECE]
    }
}
