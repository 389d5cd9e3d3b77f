//! Answers that are functions of a snapshot of the fleet.

pub mod declared;
pub mod preview;
pub mod violations;
