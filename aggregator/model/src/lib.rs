//! Muster's vocabulary. Text is parsed once, here, into types that cannot be wrong.
//!
//! This crate does no I/O and reads no clock.

mod claims;
pub mod declared;
mod derived;
mod diff;
mod edit;
pub mod hints;
mod hold;
mod interned;
mod invalid;
mod names;
mod node_labels;
mod quantity;
mod selector;
mod spelling;
mod swept_map;
mod taint;
pub mod text;
pub mod yaml;

pub use arcstr::ArcStr;
pub use claims::{Claim, Slot};
pub use derived::{Derived, Details, Mismatch, Problem, Source, Sourced};
pub use diff::{Change, diff_maps};
pub use edit::{Edit, EditError, OperatorSettings};
pub use hold::{DEFAULT_HOLD, Hold, Holds};
pub use interned::{Interned, Pool, StoredId};
pub use invalid::Invalid;
pub use names::{LabelKey, LabelValue, Labels, Name};
pub use node_labels::{HOSTNAME_LABEL, Label, LabelChange, NodeLabels, SharedLabels};
pub use quantity::{Quantity, Resources};
pub use selector::{Requirement, Selector, Test};
pub use spelling::label_value;
pub use swept_map::SweptMap;
pub use taint::{Effect, Taint};
