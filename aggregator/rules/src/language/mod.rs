//! NFD's rule language: how it is read, checked and matched.

mod expression;
mod hardware;
mod object;
mod reader;
mod rule;
mod term;

pub use hardware::HardwareMatcher;
pub use object::{Kind, Loaded, RuleObject};
pub use reader::Finding;
pub(crate) use rule::{Expanded, Rule};
