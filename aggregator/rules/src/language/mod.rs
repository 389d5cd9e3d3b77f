//! NFD's rule language: how it is read, checked and matched.

mod custom;
mod expression;
mod hardware;
mod matching;
mod object;
mod operator;
mod reader;
mod report;
mod rule;
mod run;
mod scale;
mod selections;
mod spec;
mod term;

pub(crate) use custom::read_custom;
pub use hardware::HardwareMatcher;
pub use object::{Kind, Loaded, RuleObject};
pub use reader::Finding;
pub use report::{Miss, TermReport};
pub(crate) use rule::Rule;
pub(crate) use run::Expanded;
pub use scale::is_older_firmware;
pub(crate) use term::Term;
