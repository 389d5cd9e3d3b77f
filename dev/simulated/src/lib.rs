//! Invented machines: a fleet of any size for benchmarks, and a small one with a past for the demo.

mod catalog;
pub mod demo;
mod parts;

pub use catalog::{Catalog, Encoded, Machine};

/// A message from JSON that is written in the source.
pub fn message<T: serde::de::DeserializeOwned>(json: serde_json::Value) -> T {
    serde_json::from_value(json).expect("JSON of the message's shape")
}
