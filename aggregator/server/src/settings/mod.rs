//! The settings that act on the whole fleet. They are stored once, so that no aggregator can undo
//! what another keeps.

mod change;
mod flags;
mod start;
mod values;

pub use change::{Plan, plan};
pub use flags::FleetFlags;
pub use start::{Withheld, adopt_flags};
pub use values::{Values, duration_text};
