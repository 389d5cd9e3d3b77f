//! The real programs, over real sockets, on real Postgres.
#![allow(clippy::unwrap_used)]

mod harness;

mod compatibility;
mod corpus;
mod demo;
mod docs;
mod editing;
mod failures;
mod fleet;
mod grafana;
mod habits;
mod hardware;
mod listing;
mod main_job;
mod pasting;
mod placement;
mod rules;
mod security;
mod settings;
mod site;
mod up;
mod watching;
