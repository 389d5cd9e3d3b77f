//! The real programs, over real sockets, on real Postgres.
#![allow(clippy::unwrap_used)]

mod harness;

mod backup;
mod clones;
mod compatibility;
mod corpus;
mod database_tls;
mod demo;
mod docs;
mod editing;
mod failures;
mod fleet;
mod fleet_settings;
mod gpu_jobs;
mod grafana;
mod habits;
mod hardware;
mod health;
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
