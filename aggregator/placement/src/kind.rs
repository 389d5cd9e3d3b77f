//! The kinds of workload.

use std::fmt;
use std::str::FromStr;

use muster_model::Invalid;
use serde::{Deserialize, Serialize};

macro_rules! kinds {
    ($($kind:ident $short:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub enum Kind {
            $($kind,)*
        }

        /// Each kind with its name and kubectl's abbreviation.
        const ALL: &[(Kind, &str, &str)] = &[$((Kind::$kind, stringify!($kind), $short),)*];
    };
}

kinds! {
    CronJob "cj",
    DaemonSet "ds",
    Deployment "deploy",
    Job "job",
    Pod "po",
    ReplicaSet "rs",
    ReplicationController "rc",
    StatefulSet "sts",
    JobSet "js",
    LeaderWorkerSet "lws",
    RayCluster "raycluster",
    RayJob "rayjob",
    RayService "rayservice",
    VolcanoJob "vcjob",
    VolcanoCronJob "cronvcjob",
    JAXJob "jaxjob",
    MPIJob "mpijob",
    MXJob "mxjob",
    PaddleJob "paddlejob",
    PyTorchJob "pytorchjob",
    TFJob "tfjob",
    XGBoostJob "xgboostjob",
    TrainJob "trainjob",
    VirtualMachine "vm",
    VirtualMachineInstance "vmi",
    VirtualMachineInstanceReplicaSet "vmirs",
    VirtualMachinePool "vmpool",
}

impl Kind {
    pub fn all() -> impl Iterator<Item = Self> + Clone {
        ALL.iter().map(|(kind, ..)| *kind)
    }

    pub fn as_str(self) -> &'static str {
        ALL[self as usize].1
    }

    pub fn short_name(self) -> &'static str {
        ALL[self as usize].2
    }

    /// Whether Kubernetes has it without an operator.
    pub fn is_built_in(self) -> bool {
        self <= Self::StatefulSet
    }
}

/// Reads a kind as kubectl's command line does: `Deployment`, `deployments.apps`, `deploy`.
impl FromStr for Kind {
    type Err = Invalid;

    fn from_str(text: &str) -> Result<Self, Invalid> {
        let word = text.split('.').next().unwrap_or(text);
        let singular = word.strip_suffix('s').unwrap_or(word);
        let known = ALL
            .iter()
            .find(|(_, name, short)| name.eq_ignore_ascii_case(singular) || *short == word);
        known.map(|(kind, ..)| *kind).ok_or_else(|| {
            let kinds: Vec<_> = Self::all().map(Self::as_str).collect();
            Invalid::new("kind", text, format!("use one of {}", kinds.join(", ")))
        })
    }
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(self.as_str())
    }
}
