//! Where a Kubernetes workload fits, with kube-scheduler's answers, scores and messages.
//!
//! [`manifest`] reads workloads, an [`Index`] holds the nodes and the pods bound to them, and
//! [`Index::place`] answers. This crate does no I/O and reads no clock.

mod answer;
mod explain;
mod filters;
mod hints;
mod index;
pub mod manifest;
mod persistent;
mod place;
mod pod;
mod question;
mod ranking;
mod rebind;
mod scorers;
mod violations;
mod workload;

pub use answer::{Answer, Candidate, Failure, Rejection, Relief};
pub use index::{Index, NodeMask};
pub use place::{Options, TooMuchWork};
pub use pod::Pod;
pub use question::Question;
pub use violations::{Grace, Violation};
pub use workload::{Kind, MOST_REPLICAS, Replicas, Workload, WorkloadKey};
