//! Values that are held once for all the nodes that have them.

use std::hash::{BuildHasher, Hash};
use std::ops::Deref;
use std::sync::{Arc, OnceLock, Weak};

use parking_lot::Mutex;
use rustc_hash::FxBuildHasher;

use crate::SweptMap;

/// What a value is stored under. It follows from the content.
pub type StoredId = [u8; 16];

#[derive(Debug, Default)]
pub struct Interned<T> {
    value: T,
    is_pooled: bool,
    stored_id: OnceLock<StoredId>,
}

impl<T> Interned<T> {
    /// Computed only the first time.
    pub fn stored_id(&self, compute: impl FnOnce(&T) -> StoredId) -> StoredId {
        *self.stored_id.get_or_init(|| compute(&self.value))
    }
}

impl<T: Clone> Interned<T> {
    /// Makes `this` a private copy, unless it is one already.
    pub(crate) fn edit(this: &mut Arc<Self>) -> &mut T {
        let own = Arc::make_mut(this);
        (own.is_pooled, own.stored_id) = Default::default();
        &mut own.value
    }
}

impl<T: Clone> Clone for Interned<T> {
    fn clone(&self) -> Self {
        Self { value: self.value.clone(), is_pooled: false, stored_id: OnceLock::new() }
    }
}

impl<T: PartialEq> PartialEq for Interned<T> {
    fn eq(&self, other: &Self) -> bool {
        std::ptr::eq(self, other) || self.value == other.value
    }
}

impl<T: Eq> Eq for Interned<T> {}

impl<T> Deref for Interned<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.value
    }
}

/// Finds the values that are in use, by their hash. It keeps none alive.
pub struct Pool<T>(Mutex<SweptMap<u64, Weak<Interned<T>>>>);

impl<T> Default for Pool<T> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<T: Clone + Eq + Hash> Pool<T> {
    pub fn intern(&self, value: T) -> Arc<Interned<T>> {
        let (hash, mut pool) = (FxBuildHasher.hash_one(&value), self.0.lock());
        if let Some(known) = pool.get(&hash).and_then(Weak::upgrade).filter(|it| it.value == value)
        {
            return known;
        }
        let new = Arc::new(Interned { value, is_pooled: true, stored_id: OnceLock::new() });
        pool.swept(|it| it.strong_count() > 0).insert(hash, Arc::downgrade(&new));
        new
    }

    /// Replaces a private copy with the one that others use.
    pub fn share(&self, this: Arc<Interned<T>>) -> Arc<Interned<T>> {
        if this.is_pooled { this } else { self.intern(Arc::unwrap_or_clone(this).value) }
    }
}
