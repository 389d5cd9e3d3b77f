//! Where a Kubernetes workload fits, with kube-scheduler's answers, scores and messages.
//!
//! [`manifest`] reads workloads, an [`Index`] holds the nodes and the pods bound to them, and
//! [`Index::place`] answers. This crate does no I/O and reads no clock.

mod admission;
mod answer;
mod bound;
mod containers;
pub mod definition;
mod devices;
mod explain;
mod export;
mod filters;
mod hints;
mod index;
mod kind;
pub mod manifest;
mod persistent;
mod place;
mod plan;
mod pod;
mod question;
mod ranking;
mod scorers;
mod storage;
mod template;
mod violations;
mod workload;

pub use answer::{
    Answer, Candidate, Failure, Preemption, Rejection, Relief, Seat, Shortfall, Victim,
};
pub use bound::{Bound, Given, Grant, Part, Reach, replica_name};
pub use devices::Listed;
pub use export::{EXPORTED_KINDS, Lack};
pub use index::{Index, NodeMask, built_in_classes};
pub use kind::Kind;
pub use place::TooMuchWork;
pub use plan::{Displaced, Options, Refusal, Tenancy, Tenants};
pub use pod::Pod;
pub use question::Question;
pub use violations::{Grace, Violation};
pub use workload::{
    Blocker, MOST_REPLICAS, Pack, Priority, Replicas, Role, Squad, Workload, WorkloadKey,
};
