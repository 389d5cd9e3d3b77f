//! The settings that act on the whole fleet, but for the label filters, which go with the rollout.

use std::time::Duration;

use serde::{Deserialize, Serialize};

const DAY: u64 = 86_400;

/// There is one. Its serde form is stored, so it may only gain defaulted fields.
#[derive(Clone, Copy, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Settings {
    /// Absent in a database from before it was stored. Nothing is deleted until it is set.
    pub retention: Option<Duration>,
    pub heartbeat: Duration,
    pub grace: Duration,
    pub confirm_above: u32,
    pub node_certificate_lifetime: Duration,
    /// The breaker trips past this share of a class and this many nodes, within this time.
    pub breaker_percent: u32,
    pub breaker_nodes: u32,
    pub breaker_window: Duration,
}

impl Settings {
    pub const KEY: &str = "current";
    /// That of a new fleet.
    pub const USUAL_RETENTION: Duration = Duration::from_secs(90 * DAY);
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            retention: None,
            heartbeat: Duration::from_secs(10),
            grace: Duration::from_secs(50),
            confirm_above: 2,
            node_certificate_lifetime: Duration::from_secs(90 * DAY),
            breaker_percent: 20,
            breaker_nodes: 5,
            breaker_window: Duration::from_secs(600),
        }
    }
}
