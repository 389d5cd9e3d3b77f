//! Decides what to write, and when. Nothing here does I/O or reads a clock.

mod change;
mod conditions;
mod entries;
mod features;
mod guard;
mod map;
mod mirror;
mod names;
mod node;
mod patch;
mod plan;
mod policy;
mod record;
mod schedule;
#[cfg(test)]
mod tests;

pub use change::Change;
pub use entries::Desired;
pub use features::{Import, Published, Sighting};
pub use guard::Limit;
pub use mirror::{Event, Mirror, NodeNames};
pub use node::Node;
pub use patch::Patch;
pub use plan::{Consent, Plan, Task};
pub use policy::Policy;
pub use schedule::{Schedule, SyncCounts};
