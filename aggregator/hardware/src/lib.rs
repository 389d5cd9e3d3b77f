//! Tells what changed in a machine, what it has lost, what is unwell, and which machines are alike.
//!
//! This crate does no I/O and reads no clock.

mod alike;
mod discovered;
mod drift;
mod events;
mod failures;
mod fields;
mod findings;
pub mod identifiers;
mod machine;
mod pairing;
mod part;
mod parts;
mod properties;
pub mod words;

pub use alike::{
    ClassFacts, Outliers, class_of, compare, cpu_baseline, describe_class, guest_flags, outliers,
};
pub use discovered::Discovered;
pub use drift::{Baseline, LossKind, loss_severity};
pub use events::{event, events};
pub use failures::{Failures, lemons};
pub use findings::{Findings, finding_in_words};
pub use machine::Machine;
pub use parts::gpu_product;
pub use properties::{Property, cpu_model, model, os_name, properties};

/// Its value is [`class_of`] the node.
pub const CLASS_LABEL: &str = "muster/hardware-class";
/// `true` on a node whose [`Baseline`] has losses, and otherwise absent.
pub const DRIFT_LABEL: &str = "muster/hardware-drift";
/// `true` on a node with a critical finding, and otherwise absent.
pub const FAULT_LABEL: &str = "muster/hardware-fault";
/// `true` on a node that falls short of a spec, and otherwise absent.
pub const MISMATCH_LABEL: &str = "muster/spec-mismatch";
