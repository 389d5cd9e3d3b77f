//! Turns an inventory into features, and features into labels, taints and resources, by Node
//! Feature Discovery's built-in labels and its rule language.
//!
//! This crate does no I/O and reads no clock: [`derive`] gives equal results for equal inputs.

mod builtin;
mod derive;
mod difference;
mod explain;
mod facts;
mod language;
mod outputs;
mod preview;
mod rule_set;
mod settings;
mod worker_config;

pub use derive::{derive, derive_without_specs};
pub use difference::{Difference, Subject};
pub use explain::{Explanation, Holding, RuleReport, explain};
pub use facts::SectionFacts;
pub use language::{
    Finding, HardwareMatcher, Kind, Loaded, Miss, RuleObject, TermReport, is_older_firmware,
};
pub use preview::{Nodes, Preview};
pub use rule_set::RuleSet;
pub use settings::LabelSettings;
pub use worker_config::WorkerConfig;

/// Raised whenever [`derive`] may give another result for the same inputs, so that an upgraded
/// aggregator rederives the fleet.
pub const DERIVER_VERSION: u32 = 2;
