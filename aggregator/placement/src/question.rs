//! A quick question: a workload given by a few short fields, with no manifest.

use std::sync::Arc;

use muster_devices::{Alternative, ClaimSpec, Expression, MatchAttribute, Request};
use muster_model::{Invalid, LabelKey, LabelValue, Labels, Name, Quantity, Resources, Selector};

use crate::containers::Containers;
use crate::manifest::{MOST_TERMS, is_extended};
use crate::pod::{Identity, PODS, PodClaim, Spread, Toleration, equals};
use crate::{Kind, MOST_REPLICAS, Pod, Replicas, Role, Workload, WorkloadKey};

#[derive(Clone, Debug, Default)]
pub struct Question {
    /// What to call it; needed only to bind it.
    pub name: Option<String>,
    /// A kubectl label selector for nodes.
    pub selector: String,
    /// Pairs of a resource and a quantity.
    pub requests: Vec<(String, String)>,
    pub replicas: Option<u32>,
    /// Label keys over whose values the replicas are spread with a skew of at most 1.
    pub spread_by: Vec<String>,
    /// Each is `key[=value][:Effect]`, or `*` for every taint.
    pub tolerate: Vec<String>,
    /// Whether each GPU that it requests comes with a NIC on the same PCIe root.
    pub nic_per_gpu: bool,
}

/// Replicas find each other by this label in order to spread.
pub(crate) const OWN_LABEL: &str = "muster/workload";
/// The device class of each resource whose cards can be paired with NICs.
const CLASSES: [(&str, &str); 4] = [
    ("nvidia.com/gpu", "gpu.nvidia.com"),
    ("amd.com/gpu", "gpu.amd.com"),
    ("gpu.intel.com/i915", "gpu.intel.com"),
    ("gpu.intel.com/xe", "gpu.intel.com"),
];
const MOST_PAIRS: i64 = 64;

impl Question {
    /// The Deployment that asks the same.
    pub fn into_workload(self, namespace: Name) -> Result<Workload, Invalid> {
        let name: Name = self.name.as_deref().unwrap_or("question").parse()?;
        let replicas = self.replicas.unwrap_or(1);
        if replicas > MOST_REPLICAS {
            let why = format!("must be at most {MOST_REPLICAS}");
            return Err(Invalid::new("replicas", &replicas.to_string(), why));
        }
        let node_selector: Selector = self.selector.parse()?;
        let terms = node_selector.0.len()
            + self.requests.len()
            + self.spread_by.len()
            + self.tolerate.len();
        if terms > MOST_TERMS {
            return Err(Invalid::new("question", &name, format!("has over {MOST_TERMS} terms")));
        }
        let mut requests = read_requests(&self.requests)?;
        let claims = if self.nic_per_gpu { pairs(&mut requests)? } else { Vec::new() };
        let own = equals(LabelKey::literal(OWN_LABEL), name.parse::<LabelValue>()?);
        let spread = |key: &String| {
            Ok(Spread {
                topology_key: key.parse::<LabelKey>()?.as_str().into(),
                max_skew: 1,
                is_required: true,
                selector: Some(Selector(vec![own.clone()])),
                min_domains: 1,
                honors_affinity: true,
                honors_taints: true,
            })
        };
        let labels = Labels::from([(own.key.clone(), name.parse()?)]);
        let pod = Pod {
            identity: Identity { namespace: namespace.as_str().into(), labels, ..<_>::default() },
            node_selector,
            requests: Containers::one(requests).requests(false),
            claims,
            spreads: self.spread_by.iter().map(spread).collect::<Result<_, Invalid>>()?,
            tolerations: self.tolerate.iter().map(|t| toleration(t)).collect::<Result<_, _>>()?,
            ..Pod::default()
        };
        let key = WorkloadKey { namespace, kind: Kind::Deployment, name };
        let roles = Role::only(pod, Replicas::Count(replicas));
        Ok(Workload { is_named: self.name.is_some(), ..Workload::new(key, roles) })
    }
}

/// Turns the GPUs in `requests` into one claim each, with a NIC. One with RDMA is tried first.
fn pairs(requests: &mut Resources) -> Result<Vec<PodClaim>, Invalid> {
    let gpus = CLASSES
        .iter()
        .find_map(|(resource, class)| Some((requests.remove(*resource)?.units(), *class)));
    let Some((count @ 1..=MOST_PAIRS, class)) = gpus else {
        let why = format!("request from 1 to {MOST_PAIRS} GPUs with it, such as nvidia.com/gpu=4");
        return Err(Invalid::new("option", "nic-per-gpu", why));
    };
    let one = |name: &str, class: &str, selector: Option<&str>| Alternative {
        name: name.into(),
        class: class.into(),
        selectors: selector.and_then(|text| Expression::compile(text).ok()).into_iter().collect(),
        count: Some(1),
        is_admin: false,
    };
    let nics = vec![
        one("nic/rdma", "dra.net", Some("device.attributes['dra.net'].rdma")),
        one("nic/any", "dra.net", None),
    ];
    let spec = Arc::new(ClaimSpec {
        requests: vec![
            Request { name: "gpu".into(), alternatives: vec![one("gpu", class, None)] },
            Request { name: "nic".into(), alternatives: nics },
        ],
        constraints: vec![MatchAttribute {
            attribute: "resource.kubernetes.io/pcieRoot".into(),
            requests: Vec::new(),
        }],
    });
    let claim = |number| PodClaim {
        name: format!("pair-{number}").into(),
        source: Name::literal("pair"),
        is_shared: false,
        spec: spec.clone(),
    };
    Ok((0..count).map(claim).collect())
}

fn read_requests(requests: &[(String, String)]) -> Result<Resources, Invalid> {
    let read = |(resource, text): &(String, String)| match text.parse::<Quantity>()? {
        _ if resource == PODS => Err(Invalid::new("resource", resource, "ask for replicas")),
        amount if amount < Quantity::ZERO => Err(Invalid::new("quantity", text, "is negative")),
        amount if is_extended(&resource.parse()?) && !amount.is_whole() => {
            Err(Invalid::new("quantity", text, format!("{resource} comes only whole")))
        }
        amount => Ok((resource.parse()?, amount)),
    };
    requests.iter().map(read).collect()
}

fn toleration(text: &str) -> Result<Toleration, Invalid> {
    let (pair, effect) = text.split_once(':').map_or((text, None), |(pair, e)| (pair, Some(e)));
    let (key, value) = pair.split_once('=').map_or((pair, None), |(key, v)| (key, Some(v)));
    Ok(Toleration {
        key: (pair != "*").then(|| key.parse()).transpose()?,
        value: value.map(str::parse).transpose()?,
        effect: effect.map(str::parse).transpose()?,
        ..Toleration::default()
    })
}
