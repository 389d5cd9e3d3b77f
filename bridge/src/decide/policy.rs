//! What is never written, whatever Muster says.

use super::entries::Subject;
use super::record;

/// The kubelet, cloud providers and Kubernetes' own controllers write these.
const KUBERNETES: [&str; 6] = [
    "kubernetes.io/",
    "beta.kubernetes.io/",
    "node.kubernetes.io/",
    "node.cloudprovider.kubernetes.io/",
    "kubelet.kubernetes.io/",
    "volumes.kubernetes.io/",
];
/// A device plugin must be behind these, even if it has yet to start.
const DEVICES: [&str; 5] =
    ["nvidia.com/gpu", "nvidia.com/mig-", "amd.com/gpu", "gpu.intel.com/i915", "gpu.intel.com/xe"];
/// The rule library gives these for faults, of which NFD knows nothing. So they are never dormant.
pub const FAULT_TAINTS: [&str; 3] = [
    "feature.node.kubernetes.io/hardware-fault:",
    "feature.node.kubernetes.io/hardware-drift:",
    "feature.node.kubernetes.io/spec-mismatch:",
];
/// GPU Feature Discovery writes one of these, and Muster has no built-in label for either.
pub const GFD_SIGNS: [&str; 2] = ["nvidia.com/gfd.timestamp", "nvidia.com/gpu.machine"];
/// Built-in labels that it writes too. It knows of MIG and time slicing, so its values win.
const GFD_LABELS: [&str; 6] = [
    "nvidia.com/cuda.",
    "nvidia.com/gpu.compute.",
    "nvidia.com/gpu.count",
    "nvidia.com/gpu.family",
    "nvidia.com/gpu.memory",
    "nvidia.com/gpu.product",
];

#[derive(Clone, Debug, Default, clap::Args)]
pub struct Policy {
    /// Take over what NFD has written, so that removing NFD removes nothing
    #[arg(long, env = "MUSTER_KUBE_ADOPT_NFD")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub adopt_nfd: bool,
    /// Also write the taints of rules that came from NFD, as its enableTaints does
    #[arg(long, env = "MUSTER_KUBE_ENABLE_TAINTS")]
    #[arg(value_parser = clap::builder::BoolishValueParser::new())]
    pub enable_taints: bool,
    /// Remove what was adopted from NFD, and Muster does not give
    #[arg(long)]
    pub drop_inherited: bool,
    /// For `prune`: what was adopted from NFD stays on the Node, but leaves the record.
    #[arg(skip)]
    pub forget_inherited: bool,
    /// Leave alone the keys that start with one of these
    #[arg(long, env = "MUSTER_KUBE_IGNORE", value_name = "PREFIX", value_delimiter = ',')]
    pub ignore: Vec<String>,
}

impl Policy {
    pub(super) fn leaves_alone(&self, subject: Subject, key: &str, has_gfd: bool) -> bool {
        let is_under = |prefixes: &[&str]| prefixes.iter().any(|prefix| key.starts_with(prefix));
        let mut ignored = self.ignore.iter().map(|it| it.trim()).filter(|it| !it.is_empty());
        is_under(&KUBERNETES)
            || ignored.any(|prefix| key.starts_with(prefix))
            || match subject {
                Subject::Label => has_gfd && is_under(&GFD_LABELS),
                Subject::Annotation => record::is_part(key),
                Subject::Taint | Subject::Condition => false,
                Subject::Resource => is_under(&DEVICES),
            }
    }
}
