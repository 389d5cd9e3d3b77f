//! Tells open streams that their credential has changed.

use std::hash::BuildHasher;

use rustc_hash::FxBuildHasher;
use tokio::sync::Notify;

/// Names share slots, so that a change wakes a few streams and not the whole fleet's.
const SLOTS: usize = 1024;

pub struct Wakers(Box<[Notify]>);

impl Default for Wakers {
    fn default() -> Self {
        Self((0..SLOTS).map(|_| Notify::new()).collect())
    }
}

impl Wakers {
    /// For the token or enrolment of this name.
    pub fn slot(&self, name: &str) -> &Notify {
        &self.0[FxBuildHasher.hash_one(name) as usize % SLOTS]
    }

    pub fn wake_all(&self) {
        self.0.iter().for_each(Notify::notify_waiters);
    }
}
