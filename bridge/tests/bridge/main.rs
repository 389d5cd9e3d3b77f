//! The real `muster-kube`, aggregator and agent. `faults` and `usage` need no cluster; the others
//! use a real control plane, and skip if its programs are not on PATH.
#![allow(clippy::unwrap_used)]

mod chart;
mod conditions;
mod differential;
mod fake;
mod faults;
mod features;
mod guards;
#[allow(dead_code, unused_imports)]
#[path = "../../../cli/tests/e2e/harness/mod.rs"]
mod harness;
mod kubernetes;
mod manual;
mod nfd;
mod placing;
mod preemption;
mod site;
mod syncing;
mod usage;
mod why;
