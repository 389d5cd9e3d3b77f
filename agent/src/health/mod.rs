//! The checks that need no privilege. Each is a probe, and together they give the `health` section.

pub mod amdgpu;
pub mod disks;
mod episode;
mod exam;
pub mod file_systems;
pub mod handed_in;
pub mod links;
pub mod memory;
pub mod pcie;
mod rate;
mod thresholds;
mod verdict;

pub use episode::Episode;
pub use exam::{Exam, Part, Trends};
pub use muster_parts::health::{CRITICAL, WARNING};
pub use thresholds::Thresholds;
pub use verdict::{BmcFacts, EVERY_CHECK, Verdict, inherit};
