//! The real programs, over real sockets, on real Postgres.
#![allow(clippy::unwrap_used)]

mod harness;

mod admission;
mod backup;
mod clones;
mod compatibility;
mod corpus;
mod database_tls;
mod declared;
mod delivery;
mod demo;
mod docs;
mod editing;
mod failures;
mod finding;
mod fleet;
mod fleet_settings;
mod gpu_jobs;
mod grafana;
mod habits;
mod hardware;
mod health;
mod listing;
mod main_job;
mod nfd_files;
mod pasting;
mod placement;
mod rules;
mod scripted;
mod security;
mod settings;
mod site;
mod specs;
mod terminal;
mod up;
mod usage;
mod watching;
