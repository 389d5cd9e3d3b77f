//! Waiting and timing.

use std::fmt;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};

/// Waits until `check` holds, and returns how long that took.
pub async fn until(
    what: &str,
    patience: Duration,
    mut check: impl AsyncFnMut() -> bool,
) -> Result<Duration> {
    let start = Instant::now();
    while !check().await {
        if start.elapsed() > patience {
            bail!("waited {patience:?} until {what}");
        }
        tokio::time::sleep(Duration::from_millis(20)).await;
    }
    Ok(start.elapsed())
}

/// Prints as its median, 99th percentile and maximum.
pub struct Latencies(Vec<Duration>);

impl From<Vec<Duration>> for Latencies {
    fn from(mut samples: Vec<Duration>) -> Self {
        samples.sort();
        Self(samples)
    }
}

impl Latencies {
    fn millis_at(&self, percent: usize) -> f64 {
        let rank = (self.0.len() * percent).div_ceil(100).saturating_sub(1);
        self.0.get(rank).map_or(f64::NAN, |sample| sample.as_secs_f64() * 1000.0)
    }
}

impl fmt::Display for Latencies {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [median, p99, most] = [50, 99, 100].map(|percent| self.millis_at(percent));
        write!(
            f,
            "p50 {median:.2} ms, p99 {p99:.2} ms, max {most:.2} ms ({} samples)",
            self.0.len()
        )
    }
}
