//! Answers that are functions of a snapshot of the fleet.

pub mod commonest;
pub mod conditions;
pub mod declared;
pub mod facets;
pub mod preview;
pub mod verdicts;
pub mod violations;
