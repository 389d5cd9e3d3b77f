//! Which of one node's devices a pod gets.
//!
//! A [`Wish`] holds a pod's claims, as in Kubernetes' dynamic resource allocation. It is matched
//! against a [`Layout`] once, which like machines share, and then searched with each node's free
//! devices. This crate does no I/O and reads no clock.

mod bits;
mod cel;
mod claim;
mod closeness;
mod device;
mod matches;
mod search;
mod wish;

pub use bits::{DeviceSet, MOST_DEVICES};
pub use cel::Expression;
pub use claim::{Alternative, ClaimSpec, MOST_PER_CLAIM, MatchAttribute, Request};
pub use closeness::closest;
pub use device::{Attribute, Device, Domains, Layout, Marks, SharedLayout, Shelf, Supply, Traits};
pub use matches::Matches;
pub use search::{Pick, Picks, Stop};
pub use wish::{Fault, Wish};
