//! Muster's vocabulary. Text is parsed once, here, into types that cannot be wrong.
//!
//! This crate does no I/O and reads no clock.

mod derived;
mod diff;
mod edit;
mod invalid;
mod names;
mod quantity;
mod selector;
mod taint;
pub mod text;
pub mod yaml;

pub use arcstr::ArcStr;
pub use derived::{Derived, Problem, Source, Sourced};
pub use diff::{Change, diff_maps};
pub use edit::{Edit, EditError, OperatorSettings};
pub use invalid::Invalid;
pub use names::{LabelKey, LabelValue, Labels, Name};
pub use quantity::{Quantity, Resources};
pub use selector::{Requirement, Selector, Test};
pub use taint::{Effect, Taint};
