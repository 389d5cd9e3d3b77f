//! What the aggregator measures as it works. `monitoring` serves it.

use std::sync::LazyLock;
use std::time::{Duration, Instant};

use parking_lot::Mutex;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;
use tonic::Code;

/// One for the process, as Prometheus expects.
pub static METRICS: LazyLock<Metrics> = LazyLock::new(|| Metrics {
    call_duration: Family::new_with_constructor(latency_histogram),
    calls: Family::default(),
    write_lock_wait: latency_histogram(),
    alert_failures: Counter::default(),
    caught_up_at: Mutex::new(Instant::now()),
});

type Labels<const N: usize> = [(&'static str, String); N];

pub struct Metrics {
    call_duration: Family<Labels<1>, Histogram>,
    calls: Family<Labels<2>, Counter>,
    write_lock_wait: Histogram,
    alert_failures: Counter,
    caught_up_at: Mutex<Instant>,
}

/// From a quarter of a millisecond to 16 seconds.
fn latency_histogram() -> Histogram {
    Histogram::new(exponential_buckets(0.000_25, 2.0, 17))
}

impl Metrics {
    /// `method` must come from a fixed set, since each gets series of its own.
    pub fn call_answered(&self, method: &str, code: Code, after: Duration) {
        let method = ("method", method.to_owned());
        self.calls.get_or_create(&[method.clone(), ("code", format!("{code:?}"))]).inc();
        self.call_duration.get_or_create(&[method]).observe(after.as_secs_f64());
    }

    pub fn write_lock_taken(&self, after: Duration) {
        self.write_lock_wait.observe(after.as_secs_f64());
    }

    pub fn alerts_not_delivered(&self) {
        self.alert_failures.inc();
    }

    pub fn caught_up_with_log(&self) {
        *self.caught_up_at.lock() = Instant::now();
    }

    pub fn log_lag(&self) -> Duration {
        self.caught_up_at.lock().elapsed()
    }

    pub fn register(&self, registry: &mut Registry) {
        let Self { call_duration, calls, write_lock_wait, alert_failures, .. } = self;
        registry.register(
            "alertmanager_failures",
            "Posts of alerts that failed",
            alert_failures.clone(),
        );
        registry.register(
            "call_duration_seconds",
            "Time to a call's first answer",
            call_duration.clone(),
        );
        registry.register("calls", "Calls, by gRPC status", calls.clone());
        registry.register(
            "write_lock_wait_seconds",
            "A batch's wait to write",
            write_lock_wait.clone(),
        );
    }
}
