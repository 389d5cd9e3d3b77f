//! The aggregator. `docs/architecture.md` is the map, and a test keeps the modules in its layers.

mod aggregator;
mod alarms;
mod alerting;
mod api;
mod background;
mod config;
mod kubernetes;
mod liveness;
mod metrics;
mod monitoring;
mod own_files;
mod questions;
mod settings;
mod site;
mod start_error;
mod store;
mod trust;
mod upkeep;
mod view;
mod web_client;
mod writer;

pub use aggregator::Aggregator;
pub use api::Staged;
pub use config::Config;
pub use start_error::StartError;
pub use trust::{Administration, Replacement};
