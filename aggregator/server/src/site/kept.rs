//! Answers that take a pass over a large fleet are kept, and made anew in the background.

use std::collections::HashMap;
use std::hash::Hash;
use std::sync::Arc;
use std::time::{Duration, Instant, SystemTime};

use parking_lot::Mutex;
use tokio::sync::Semaphore;
use tonic::Status;

/// An answer that is older, and out of date, is not shown.
const OLDEST: Duration = Duration::from_secs(300);
const MOST_KEPT: usize = 16;
/// Work in the background takes at most one part in this many of a core's time.
const REST_FACTOR: u32 = 10;

/// Equal for as long as the answers are.
pub type Version = [u64; 3];

pub struct Counted<V> {
    pub value: Arc<V>,
    /// When it was counted, if the fleet has changed since.
    pub as_of: Option<SystemTime>,
}

impl<V> Counted<V> {
    pub fn just_now(value: V) -> Self {
        Self { value: value.into(), as_of: None }
    }
}

struct Count<V> {
    value: Arc<V>,
    version: Version,
    /// The last time at which it was known to hold.
    held_at: SystemTime,
}

struct Slot<V> {
    latest: Mutex<Option<Count<V>>>,
    /// Those who ask during a count share it.
    counting: Arc<tokio::sync::Mutex<()>>,
}

/// A slot, and when it was last asked for.
type Used<V> = (Instant, Arc<Slot<V>>);

pub struct Kept<K, V>(Mutex<HashMap<K, Used<V>>>);

impl<K, V> Default for Kept<K, V> {
    fn default() -> Self {
        Self(Mutex::default())
    }
}

impl<V> Slot<V> {
    fn usable(&self, version: Version) -> Option<Counted<V>> {
        let mut latest = self.latest.lock();
        let count = latest.as_mut()?;
        if count.version == version {
            count.held_at = SystemTime::now();
        }
        let as_of = Some(count.held_at).filter(|_| count.version != version);
        (count.held_at.elapsed().unwrap_or_default() < OLDEST)
            .then(|| Counted { value: count.value.clone(), as_of })
    }

    async fn count(
        &self,
        version: Version,
        work: impl Future<Output = Result<V, Status>>,
    ) -> Result<Counted<V>, Status> {
        let held_at = SystemTime::now();
        let counted = Counted::just_now(work.await?);
        *self.latest.lock() = Some(Count { value: counted.value.clone(), version, held_at });
        Ok(counted)
    }
}

impl<K: Clone + Eq + Hash, V: Send + Sync + 'static> Kept<K, V> {
    /// Waits for `work` only if nothing recent is kept.
    pub async fn get(
        &self,
        key: K,
        version: Version,
        work: impl Future<Output = Result<V, Status>> + Send + 'static,
    ) -> Result<Counted<V>, Status> {
        static BACKGROUND: Semaphore = Semaphore::const_new(1);
        let slot = self.slot(key);
        let Some(kept) = slot.usable(version) else {
            let _counting = slot.counting.lock().await;
            return match slot.usable(version) {
                Some(shared) => Ok(shared),
                None => slot.count(version, work).await,
            };
        };
        if kept.as_of.is_some()
            && let Ok(counting) = slot.counting.clone().try_lock_owned()
        {
            tokio::spawn(async move {
                let (_turn, start) = (BACKGROUND.acquire().await, Instant::now());
                // After a failure the old answer stays, until it is too old to show.
                let _ = slot.count(version, work).await;
                drop(counting);
                tokio::time::sleep((start.elapsed() * (REST_FACTOR - 1)).min(OLDEST / 20)).await;
            });
        }
        Ok(kept)
    }

    fn slot(&self, key: K) -> Arc<Slot<V>> {
        let mut slots = self.0.lock();
        if slots.len() >= MOST_KEPT && !slots.contains_key(&key) {
            let least_used =
                slots.iter().min_by_key(|(_, (used, _))| *used).map(|(key, _)| key.clone());
            least_used.inspect(|key| drop(slots.remove(key)));
        }
        let new = || {
            (Instant::now(), Arc::new(Slot { latest: Mutex::default(), counting: Arc::default() }))
        };
        let (used, slot) = slots.entry(key).or_insert_with(new);
        *used = Instant::now();
        slot.clone()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[tokio::test]
    async fn an_old_answer_says_so_and_is_replaced_without_a_wait() {
        let kept = Kept::<u8, u64>::default();
        let ask = async |key, revision| {
            let counted =
                kept.get(key, [revision, 0, 0], async move { Ok(revision) }).await.unwrap();
            (*counted.value, counted.as_of.is_some())
        };
        assert_eq!(
            [ask(0, 1).await, ask(0, 1).await, ask(0, 2).await],
            [(1, false), (1, false), (1, true)]
        );
        while ask(0, 2).await != (2, false) {
            tokio::task::yield_now().await;
        }
        for key in 1..=MOST_KEPT as u8 {
            ask(key, 2).await;
        }
        assert_eq!(ask(0, 3).await, (3, false), "the least used one has made room");
    }
}
