//! A map whose entries die unannounced.

use std::collections::HashMap;
use std::hash::Hash;

pub struct SweptMap<K, V>(HashMap<K, V>);

impl<K, V> Default for SweptMap<K, V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<K: Eq + Hash, V> SweptMap<K, V> {
    pub fn get(&self, key: &K) -> Option<&V> {
        self.0.get(key)
    }

    /// The map, for inserting. Dead entries are dropped whenever it would otherwise have to grow.
    pub fn swept(&mut self, is_alive: impl Fn(&V) -> bool) -> &mut HashMap<K, V> {
        if self.0.len() == self.0.capacity() {
            self.0.retain(|_, value| is_alive(value));
            // Room for as many again keeps these sweeps rare.
            self.0.reserve(self.0.len());
        }
        &mut self.0
    }
}
