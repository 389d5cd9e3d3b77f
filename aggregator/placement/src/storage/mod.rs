//! Volumes: what a pod mounts, the objects behind that, and the nodes from which it can be used.

mod binding;
mod filter;
mod mounts;
mod objects;
mod supply;

pub(crate) use filter::Volumes;
pub use mounts::Mount;
pub(crate) use mounts::Mounts;
pub(crate) use objects::{Attachment, Capacity, Class, Disk, Provisioning, Volume, ZONE_LABELS};
pub use objects::{PersistentVolume, VolumeClaim};
