#![allow(clippy::unwrap_used)]

mod aggregator;
mod audit;
mod command_line;
mod cpus;
mod damage;
mod events;
mod feature_files;
mod gaps;
mod hardware;
mod health;
mod machine;
mod own_parts;
mod privileged;
mod process;
mod properties;
mod shared;
mod topology;
mod uplink;
