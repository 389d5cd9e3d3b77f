//! A list of large items, each copied on its first change after a clone.

use std::ops::{Index, IndexMut};

use super::Shared;

const BRANCH: usize = 64;

#[derive(Clone, Debug)]
pub(crate) struct Pieces<T> {
    branches: Vec<Shared<[Option<Shared<T>>; BRANCH]>>,
    len: usize,
}

impl<T> Default for Pieces<T> {
    fn default() -> Self {
        Self { branches: Vec::new(), len: 0 }
    }
}

impl<T> Pieces<T> {
    pub fn len(&self) -> usize {
        self.len
    }

    pub fn push(&mut self, piece: T) {
        if self.len.is_multiple_of(BRANCH) {
            self.branches.push(Shared::new([const { None }; BRANCH]));
        }
        let branch = Shared::make_mut(&mut self.branches[self.len / BRANCH]);
        branch[self.len % BRANCH] = Some(Shared::new(piece));
        self.len += 1;
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> + Clone {
        (0..self.len).map(|place| &self[place])
    }
}

impl<T> Index<usize> for Pieces<T> {
    type Output = T;

    #[inline]
    fn index(&self, place: usize) -> &T {
        self.branches[place / BRANCH][place % BRANCH].as_ref().expect("a place within the list")
    }
}

impl<T: Clone> IndexMut<usize> for Pieces<T> {
    #[inline]
    fn index_mut(&mut self, place: usize) -> &mut T {
        let branch = Shared::make_mut(&mut self.branches[place / BRANCH]);
        Shared::make_mut(branch[place % BRANCH].as_mut().expect("a place within the list"))
    }
}
