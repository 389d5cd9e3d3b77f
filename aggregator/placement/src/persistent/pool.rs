//! Items under small numbers, which are used again once their item is removed.

use std::ops::{Index, IndexMut};

use super::Column;

#[derive(Clone, Debug)]
pub(crate) struct Pool<T> {
    items: Column<Option<T>>,
    /// Every number below this has been given out.
    end: u32,
    vacant: Column<u32>,
    vacant_count: usize,
}

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self { items: Column::default(), end: 0, vacant: Column::default(), vacant_count: 0 }
    }
}

impl<T: Clone> Pool<T> {
    pub fn is_empty(&self) -> bool {
        self.vacant_count == self.end as usize
    }

    pub fn get(&self, id: u32) -> Option<&T> {
        self.items.get(id as usize)?.as_ref()
    }

    pub fn insert(&mut self, item: T) -> u32 {
        let id = if self.vacant_count == 0 {
            self.end += 1;
            self.end - 1
        } else {
            self.vacant_count -= 1;
            self.vacant[self.vacant_count]
        };
        self.items[id as usize] = Some(item);
        id
    }

    pub fn remove(&mut self, id: u32) -> Option<T> {
        let item = self.items[id as usize].take()?;
        self.vacant[self.vacant_count] = id;
        self.vacant_count += 1;
        Some(item)
    }

    pub fn iter(&self) -> impl Iterator<Item = &T> {
        (0..self.end as usize).filter_map(|id| self.items[id].as_ref())
    }
}

impl<T> Index<u32> for Pool<T> {
    type Output = T;

    #[inline]
    fn index(&self, id: u32) -> &T {
        self.items[id as usize].as_ref().expect("a number in use")
    }
}

impl<T: Clone> IndexMut<u32> for Pool<T> {
    #[inline]
    fn index_mut(&mut self, id: u32) -> &mut T {
        self.items[id as usize].as_mut().expect("a number in use")
    }
}
