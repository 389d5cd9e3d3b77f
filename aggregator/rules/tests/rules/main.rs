#![allow(clippy::unwrap_used)]

mod built_ins;
mod explanations;
mod fixture;
mod language;
mod library;
mod reading;
mod templates;
