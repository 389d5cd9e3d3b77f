//! Muster's gRPC API. Messages serialise with serde as canonical protobuf JSON, zero values shown.

#[cfg(any(feature = "client", feature = "server"))]
mod codec;
mod field_mask;
#[cfg(feature = "client")]
pub mod report;
pub mod section;
mod timestamp;

pub use field_mask::FieldMask;
pub use pbjson_types::Struct;
pub use timestamp::Timestamp;

/// The messages and services of package `muster.v1`.
#[allow(clippy::all, clippy::unwrap_used)]
pub mod v1 {
    include!(concat!(env!("OUT_DIR"), "/muster.v1.rs"));
    include!(concat!(env!("OUT_DIR"), "/muster.v1.serde.rs"));
}

/// The encoded `FileDescriptorSet` of the API, comments included, for reflection.
pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
