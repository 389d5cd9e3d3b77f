#![allow(clippy::unwrap_used)]

mod built_ins;
mod explanations;
mod fixture;
mod imported;
mod language;
mod library;
mod own_parts;
mod reading;
mod templates;
mod worker_config;
