//! The aggregator over real sockets and real Postgres.
#![allow(clippy::unwrap_used)]

mod agents;
mod alerts;
mod alike;
mod bindings;
mod breaker;
mod bursts;
mod database;
mod device_oracle;
mod devices;
mod drift;
mod edits;
mod failover;
mod false_taints;
mod findings;
mod harness;
mod history;
mod holds;
mod imports;
mod label_filters;
mod layers;
mod likeness;
mod liveness;
mod monitoring;
mod oracle;
mod own_parts;
mod pgbouncer;
mod placing;
mod reads;
mod sharing;
mod site;
mod sql;
mod stalls;
mod trust;
mod views;
mod watches;
