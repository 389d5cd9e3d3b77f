//! The aggregator over real sockets and real Postgres.
#![allow(clippy::unwrap_used)]

mod agents;
mod alike;
mod bindings;
mod bursts;
mod database;
mod drift;
mod edits;
mod harness;
mod history;
mod label_filters;
mod likeness;
mod liveness;
mod monitoring;
mod oracle;
mod pgbouncer;
mod placing;
mod reads;
mod site;
mod sql;
mod trust;
mod views;
mod watches;
