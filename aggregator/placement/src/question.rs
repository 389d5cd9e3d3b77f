//! A quick question: a workload given by a few short fields, with no manifest.

use std::sync::Arc;

use muster_model::{Invalid, LabelKey, LabelValue, Labels, Name, Quantity, Resources, Selector};

use crate::manifest::{MOST_TERMS, requests_of_one_container};
use crate::pod::{Identity, PODS, Spread, Toleration, equals};
use crate::{Kind, MOST_REPLICAS, Pod, Replicas, Workload, WorkloadKey};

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
}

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
        // Replicas find each other by this label in order to spread.
        let own = equals(LabelKey::literal("muster/workload"), name.parse::<LabelValue>()?);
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
            requests: requests_of_one_container(read_requests(&self.requests)?),
            spreads: self.spread_by.iter().map(spread).collect::<Result<_, Invalid>>()?,
            tolerations: self.tolerate.iter().map(|t| toleration(t)).collect::<Result<_, _>>()?,
            ..Pod::default()
        };
        Ok(Workload {
            key: WorkloadKey { namespace, kind: Kind::Deployment, name },
            is_named: self.name.is_some(),
            replicas: Replicas::Count(replicas),
            pod: Arc::new(pod),
            warnings: Vec::new(),
        })
    }
}

fn read_requests(requests: &[(String, String)]) -> Result<Resources, Invalid> {
    let read = |(resource, text): &(String, String)| match text.parse::<Quantity>()? {
        _ if resource == PODS => Err(Invalid::new("resource", resource, "ask for replicas")),
        amount if amount < Quantity::ZERO => Err(Invalid::new("quantity", text, "is negative")),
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
        seconds: None,
    })
}
