//! What a pod asks of a node, validated and with the API server's defaults applied.
//!
//! Bindings store the serde form of these types, so they may only gain fields that have defaults.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::Arc;

use muster_devices::ClaimSpec;
use muster_model::{
    ArcStr, Effect, LabelKey, LabelValue, Labels, Name, Quantity, Requirement, Resources, Selector,
    Taint, Test,
};
use serde::{Deserialize, Serialize};

pub(crate) const CPU: &str = "cpu";
pub(crate) const MEMORY: &str = "memory";
pub(crate) const PODS: &str = "pods";
pub(crate) const CORDON: &str = "node.kubernetes.io/unschedulable";
/// The taints that the API server lets every pod ride out for a while.
pub(crate) const OUTAGE_TAINTS: [&str; 2] =
    ["node.kubernetes.io/not-ready", "node.kubernetes.io/unreachable"];

/// The parts of a pod that bear on placement.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub struct Pod {
    pub(crate) identity: Identity,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) node_name: Option<Name>,
    pub(crate) node_selector: Selector,
    /// Any one of them must match, unless there are none.
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) node_terms: Vec<NodeTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) preferred_node_terms: Vec<(i32, NodeTerm)>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) tolerations: Vec<Toleration>,
    pub(crate) requests: Requests,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) ports: Vec<HostPort>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) peer_terms: Vec<PeerTerm>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) spreads: Vec<Spread>,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(crate) hardware: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) claims: Vec<PodClaim>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub(crate) volumes: Vec<crate::storage::Volume>,
}

/// One of `resourceClaims`.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct PodClaim {
    pub name: ArcStr,
    /// The ResourceClaim if it is shared, and else the ResourceClaimTemplate.
    pub source: Name,
    pub is_shared: bool,
    /// Empty until the source has been looked up.
    pub spec: Arc<ClaimSpec>,
}

impl Pod {
    pub fn labels(&self) -> &Labels {
        &self.identity.labels
    }

    /// What one replica requests.
    pub fn requests(&self) -> Resources {
        let amounts = self.requests.amounts.iter();
        amounts.map(|(name, amount)| (name.clone(), quantity(name, *amount))).collect()
    }

    /// Its `matchFeatures` as a JSON list, which the caller turns into a [`crate::NodeMask`].
    pub fn hardware(&self) -> Option<&str> {
        self.hardware.as_deref()
    }

    /// The claims and templates that it names.
    pub fn claim_sources(&self) -> impl Iterator<Item = &Name> {
        self.claims.iter().map(|claim| &claim.source)
    }

    pub fn set_hardware(&mut self, terms: String) {
        self.hardware = Some(terms);
    }

    pub(crate) fn tolerates(&self, taint: &Taint) -> bool {
        self.tolerations.iter().any(|toleration| toleration.covers(taint))
    }

    pub(crate) fn terms(&self, role: Role) -> impl Iterator<Item = &PeerTerm> {
        self.peer_terms.iter().filter(move |term| term.role == role)
    }
}

/// All that other pods' selectors can see of a pod.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Identity {
    pub namespace: ArcStr,
    pub labels: Labels,
    /// Such a pod, found only in exports, no longer counts towards spreading.
    #[serde(skip)]
    pub is_terminating: bool,
}

impl Identity {
    /// No selector matches no pod.
    pub fn matches(&self, selector: Option<&Selector>) -> bool {
        selector.is_some_and(|selector| selector.matches(|key| self.labels.get(key)))
    }
}

/// Amounts in the scheduler's steps: millicores of CPU and whole units of the rest.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Requests {
    /// None is zero.
    pub amounts: BTreeMap<LabelKey, i64>,
    /// CPU and memory as NodeResourcesFit scores them, assuming some for a silent container.
    pub scored: [i64; 2],
}

impl Requests {
    pub fn of(&self, resource: &str) -> i64 {
        self.amounts.get(resource).copied().unwrap_or(0)
    }
}

/// `quantity` in the scheduler's steps, capped far enough below overflow that sums stay exact.
pub(crate) fn steps(resource: &str, quantity: Quantity) -> i64 {
    if resource == CPU { quantity.millis() } else { quantity.units() }.clamp(0, 1 << 56)
}

pub(crate) fn quantity(resource: &str, steps: i64) -> Quantity {
    if resource == CPU { Quantity::from_millis(steps) } else { Quantity::from_units(steps) }
}

/// One of `nodeSelectorTerms`. An empty one matches nothing.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct NodeTerm {
    pub labels: Selector,
    /// From `matchFields`: the node's name must be each of these...
    pub named: Vec<Name>,
    /// ...and none of these.
    pub not_named: Vec<Name>,
}

impl NodeTerm {
    pub fn is_empty(&self) -> bool {
        self.labels.0.is_empty() && self.named.is_empty() && self.not_named.is_empty()
    }

    pub fn matches<'a>(
        &self,
        node: &Name,
        label: impl Fn(&LabelKey) -> Option<&'a LabelValue>,
    ) -> bool {
        !self.is_empty()
            && self.labels.matches(label)
            && self.named.iter().all(|name| name == node)
            && !self.not_named.contains(node)
    }
}

impl fmt::Display for NodeTerm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.is_empty() {
            return f.write_str("an empty term, which matches nothing");
        }
        let parts = (self.labels.0.iter().map(Requirement::to_string))
            .chain(self.named.iter().map(|name| format!("metadata.name={name}")))
            .chain(self.not_named.iter().map(|name| format!("metadata.name!={name}")));
        f.write_str(&parts.collect::<Vec<_>>().join(","))
    }
}

/// An absent part matches any.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Toleration {
    pub key: Option<LabelKey>,
    pub value: Option<LabelValue>,
    pub effect: Option<Effect>,
    pub seconds: Option<i64>,
    /// `Gt` or `Lt`, in place of a value.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub comparison: Option<Test>,
}

/// Kubernetes compares only numbers that are written in the shortest way.
pub(crate) fn plain_integer(text: &str) -> Option<i64> {
    text.parse().ok().filter(|number: &i64| number.to_string() == text)
}

impl Toleration {
    pub fn covers(&self, taint: &Taint) -> bool {
        self.key.as_ref().is_none_or(|key| *key == taint.key)
            && self.value.as_ref().is_none_or(|value| *value == taint.value)
            && self.effect.is_none_or(|effect| effect == taint.effect)
            && (self.comparison.as_ref()).is_none_or(|test| {
                plain_integer(&taint.value).is_some() && test.passes(Some(&taint.value))
            })
    }
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct HostPort {
    pub protocol: ArcStr,
    pub port: u16,
    /// Absent for every address.
    pub address: Option<ArcStr>,
}

impl HostPort {
    pub fn collides_with(&self, other: &Self) -> bool {
        (self.port, &self.protocol) == (other.port, &other.protocol)
            && (self.address.is_none() || other.address.is_none() || self.address == other.address)
    }
}

impl fmt::Display for HostPort {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(address) = &self.address {
            write!(f, "{}:", muster_model::text::printable(address))?;
        }
        write!(f, "{}/{}", self.port, self.protocol)
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) enum Role {
    Affinity,
    AntiAffinity,
    /// A preferred term, with a negative weight for anti-affinity.
    Preference(i32),
}

/// A term of pod affinity or anti-affinity.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub(crate) struct PeerTerm {
    pub role: Role,
    pub topology_key: LabelKey,
    pub selector: Option<Selector>,
    /// The pod's own if the term names none and selects none.
    pub namespaces: Vec<ArcStr>,
    pub namespace_selector: Option<Selector>,
}

/// A topology spread constraint.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct Spread {
    /// The API server accepts any text here.
    pub topology_key: ArcStr,
    pub max_skew: i32,
    /// `DoNotSchedule`.
    pub is_required: bool,
    pub selector: Option<Selector>,
    pub min_domains: i32,
    pub honors_affinity: bool,
    pub honors_taints: bool,
}

/// The pods that a selector matches, in words.
pub(crate) fn pods_matching(selector: Option<&Selector>) -> String {
    match selector {
        None => "no pods (labelSelector is missing)".into(),
        Some(selector) if selector.0.is_empty() => "any pods".into(),
        Some(selector) => format!("pods with {selector}"),
    }
}

pub(crate) fn equals(key: LabelKey, value: LabelValue) -> Requirement {
    Requirement { key, test: Test::In(vec![value]) }
}
