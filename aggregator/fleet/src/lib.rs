//! The fleet in memory, and the commands that change it.
//!
//! This crate does no I/O, runs no task and reads no clock.

mod caller;
pub mod commands;
mod draft;
pub mod error;
pub mod finder;
mod history;
pub mod placing;
mod request_id;
pub mod state;
#[cfg(feature = "status")]
mod status;

pub use caller::{Caller, Standing};
pub use draft::{Draft, undo};
pub use history::{History, HistoryLimits, WATCHED};
pub use request_id::RequestId;
