#![allow(clippy::unwrap_used)]

mod built_ins;
mod explanations;
mod fixture;
mod language;
mod library;
mod own_parts;
mod reading;
mod templates;
