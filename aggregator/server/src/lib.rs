//! The aggregator. `docs/architecture.md` is the map.

mod aggregator;
mod api;
mod commands;
mod config;
mod drift;
mod error;
mod janitor;
mod label_flags;
mod liveness;
mod metrics;
mod monitoring;
mod placing;
mod rollout;
mod site;
mod state;
mod store;
mod swept_map;
mod trust;
mod view;
mod writer;

pub use aggregator::{Aggregator, StartError};
pub use api::Staged;
pub use config::Config;
pub use placing::{manifest_context, place_offline};
pub use trust::Administration;
