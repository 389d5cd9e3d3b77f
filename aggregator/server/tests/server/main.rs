//! The aggregator over real sockets and real Postgres.
#![allow(clippy::unwrap_used)]

mod agents;
mod database;
mod edits;
mod harness;
mod liveness;
mod pgbouncer;
mod reads;
mod views;
mod watches;
