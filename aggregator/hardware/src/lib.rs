//! Tells what changed in a machine, what it has lost, and which machines are alike.
//!
//! This crate does no I/O and reads no clock.

mod alike;
mod drift;
mod events;
mod fields;
mod machine;
mod pairing;
mod part;
mod parts;
mod properties;
pub mod words;

pub use alike::{
    ClassFacts, Outliers, class_of, compare, cpu_baseline, describe_class, guest_flags, outliers,
};
pub use drift::{Baseline, LossKind};
pub use events::events;
pub use machine::Machine;
pub use parts::gpu_product;
pub use properties::{Property, cpu_model, model, os_name, properties};

/// Its value is [`class_of`] the node.
pub const CLASS_LABEL: &str = "muster/hardware-class";
/// `true` on a node whose [`Baseline`] has losses, and otherwise absent.
pub const DRIFT_LABEL: &str = "muster/hardware-drift";
