//! Scenarios on one made-up server.
#![allow(clippy::unwrap_used)]

mod alike;
mod controllers;
mod drift;
mod events;
mod false_alarms;
mod server;
mod shuffles;
mod upgrade;
