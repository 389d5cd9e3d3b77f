//! Where machines stand, and where their devices sit.

pub mod machine;
mod tree;

pub use tree::Tree;

/// The labels that say where a machine stands, from the widest to the narrowest. Of each line the
/// first that some node has is used.
pub const LEVELS: [&[&str]; 3] = [
    &["topology.kubernetes.io/zone"],
    &[
        "rack",
        "topology.kubernetes.io/rack",
        "cloud.provider.com/topology-rack",
        "nvidia.com/gpu.clique",
    ],
    &["muster/leaf-switch", "network.topology.nvidia.com/leaf"],
];
