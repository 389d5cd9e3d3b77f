//! The decisions that the writer runs. Each takes a `Draft`, and does no I/O.

pub mod accept;
pub mod attach;
pub mod bind;
pub mod confirm;
pub mod declare;
pub mod define;
pub mod edit_nodes;
pub mod edit_rules;
pub mod enrol;
pub mod enrol_pod;
pub mod holds;
pub mod import;
pub mod promises;
pub mod report;
pub mod tokens;
