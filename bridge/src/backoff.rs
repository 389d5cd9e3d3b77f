//! How long to wait before trying again.

use std::time::Duration;

const FIRST: Duration = Duration::from_millis(200);
const LONGEST: Duration = Duration::from_secs(30);

pub fn pause(earlier_failures: u32) -> Duration {
    let longest = FIRST.saturating_mul(2u32.saturating_pow(earlier_failures)).min(LONGEST);
    longest.mul_f64(0.5 + fastrand::f64() / 2.0)
}
