//! NFD's rule language: how it is read, checked and matched.

mod expression;
mod hardware;
mod object;
mod reader;
mod report;
mod rule;
mod term;

pub use hardware::HardwareMatcher;
pub use object::{Kind, Loaded, RuleObject};
pub use reader::Finding;
pub use report::{Miss, TermReport};
pub(crate) use rule::{Expanded, Rule};
pub(crate) use term::Term;
