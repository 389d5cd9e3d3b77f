//! Node affinity, pod affinity and pod anti-affinity.

use muster_model::yaml::{Field, Result};

use super::selectors::namespace_name;
use super::{Reader, integer_in};
use crate::Pod;
use crate::pod::{Identity, NodeTerm, PeerTerm, Role};

const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";
const PREFERRED: &str = "preferredDuringSchedulingIgnoredDuringExecution";

impl Reader {
    pub(super) fn affinity(&mut self, affinity: &Field, pod: &mut Pod) -> Result<()> {
        self.allow_only(affinity, &["nodeAffinity", "podAffinity", "podAntiAffinity"])?;
        if let Some(nodes) = affinity.get("nodeAffinity")?.filter(|_| !self.is_lenient) {
            self.node_affinity(&nodes, pod)?;
        }
        for (key, role, sign) in
            [("podAffinity", Role::Affinity, 1), ("podAntiAffinity", Role::AntiAffinity, -1)]
        {
            let Some(peers) = affinity.get(key)? else { continue };
            self.allow_only(&peers, &[REQUIRED, PREFERRED])?;
            let own = &pod.identity;
            let required = self.list(&peers, REQUIRED, |r, term| r.peer_term(term, role, own))?;
            let preferred = self.list(&peers, PREFERRED, |reader, item| {
                reader.allow_only(item, &["weight", "podAffinityTerm"])?;
                let role = Role::Preference(sign * weight(item)?);
                reader.peer_term(&item.require("podAffinityTerm")?, role, own)
            })?;
            pod.peer_terms.extend(required.into_iter().chain(preferred));
        }
        Ok(())
    }

    fn node_affinity(&mut self, affinity: &Field, pod: &mut Pod) -> Result<()> {
        self.allow_only(affinity, &[REQUIRED, PREFERRED])?;
        if let Some(required) = affinity.get(REQUIRED)? {
            self.allow_only(&required, &["nodeSelectorTerms"])?;
            let terms = required.require("nodeSelectorTerms")?;
            pod.node_terms = self.list(&required, "nodeSelectorTerms", Self::node_term)?;
            self.check(!pod.node_terms.is_empty(), &terms, "needs at least one term")?;
        }
        pod.preferred_node_terms = self.list(affinity, PREFERRED, |reader, item| {
            reader.allow_only(item, &["weight", "preference"])?;
            let term = item.get("preference")?.map(|term| reader.node_term(&term)).transpose()?;
            Ok((weight(item)?, term.unwrap_or_else(NodeTerm::default)))
        })?;
        Ok(())
    }

    fn peer_term(&mut self, term: &Field, role: Role, own: &Identity) -> Result<PeerTerm> {
        let known = [
            "topologyKey",
            "labelSelector",
            "namespaces",
            "namespaceSelector",
            "matchLabelKeys",
            "mismatchLabelKeys",
        ];
        self.allow_only(term, &known)?;
        let topology_key = term.require("topologyKey")?.parse()?;
        let selector = self.pod_selector(term, &own.labels)?;
        if selector.is_none() {
            term.warn("a term without a labelSelector matches no pod");
        }
        let namespace_selector =
            term.get("namespaceSelector")?.map(|field| self.label_selector(&field)).transpose()?;
        let mut namespaces =
            self.list(term, "namespaces", |_, name| Ok(namespace_name(name)?.as_str().into()))?;
        if namespaces.is_empty() && namespace_selector.is_none() {
            namespaces.push(own.namespace.clone());
        }
        Ok(PeerTerm { role, topology_key, selector, namespaces, namespace_selector })
    }
}

fn weight(item: &Field) -> Result<i32> {
    integer_in(&item.require("weight")?, 1, 100)
}
