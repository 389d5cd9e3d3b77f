//! Limits how much each node may report, so that a noisy one cannot starve the rest.

use std::time::{Duration, Instant};

use muster_model::Name;
use parking_lot::Mutex;

use muster_fleet::error::{Error, Result};
use muster_model::SweptMap;

/// A node earns a call in this time: 20 a second.
const TIME_PER_CALL: Duration = Duration::from_millis(50);
/// This many bytes cost as much as a call.
const BYTES_PER_CALL: usize = 32 * 1024;
/// It may spend this much time in advance: 200 calls.
const BURST: Duration = Duration::from_secs(10);

/// For each node, when it will have earned all that it has spent.
#[derive(Default)]
pub struct Quotas(Mutex<SweptMap<Name, Instant>>);

impl Quotas {
    pub fn spend(&self, name: &Name, bytes: usize) -> Result<()> {
        let (now, mut quotas) = (Instant::now(), self.0.lock());
        let paid_at = quotas.swept(|paid_at| *paid_at > now).entry(name.clone()).or_insert(now);
        if *paid_at > now + BURST {
            return Err(Error::TooFrequent(name.clone()));
        }
        *paid_at = now.max(*paid_at) + TIME_PER_CALL * (1 + bytes / BYTES_PER_CALL) as u32;
        Ok(())
    }
}
