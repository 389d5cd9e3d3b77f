//! What comes of a pod's having a controller: its labels, and the scheduler's default spreading.

use std::sync::Arc;

use muster_model::{HOSTNAME_LABEL, Selector};

use crate::pod::{Spread, equals};
use crate::template::{HASHES, NUMBERING, TEMPLATE_HASH, Template};
use crate::{Index, Kind, Pod, Role, WorkloadKey};

const DEFAULT_SKEWS: [(&str, i32); 2] = [(HOSTNAME_LABEL, 3), ("topology.kubernetes.io/zone", 5)];

impl Index {
    /// Adds the labels that are the same for all replicas. Without a cluster it adds only those that
    /// the pod selects by, since a new hash places every replica anew.
    pub(super) fn stamp(
        &self,
        role: &mut Role,
        template: &Template,
        key: &WorkloadKey,
    ) -> Option<String> {
        let mut warning = None;
        for (label, made_up) in
            template.stamps.iter().filter(|it| !NUMBERING.contains(&it.0.as_str()))
        {
            let is_used = role.pod.selects_by(label);
            if !is_used && self.export.is_none() {
                continue;
            }
            let is_hash = HASHES.contains(&label.as_str());
            let revisions = self.export.as_ref().filter(|_| is_hash).map(|it| &it.revisions);
            let running =
                revisions.and_then(|it| it.get(&(key.clone(), template.fingerprint.clone())));
            let value = if is_hash { running.unwrap_or(&template.fingerprint) } else { made_up };
            Arc::make_mut(&mut role.pod).stamp(label, made_up, value.clone());
            if is_used
                && is_hash
                && running.is_none()
                && !self.peers.matching(template.selector.as_ref()).is_empty()
            {
                let kind = if key.kind == Kind::Deployment { "ReplicaSet" } else { "StatefulSet" };
                warning = self.lack(kind).map(|it| it.warning("this is taken as a new revision"));
            }
        }
        warning
    }

    /// A pod with no constraints of its own keeps away from those of its Services and its controller.
    pub(crate) fn default_spreads(
        &self,
        pod: &Pod,
        template: &Template,
        namespace: &muster_model::Name,
    ) -> Vec<Spread> {
        if !pod.spreads.is_empty() {
            return Vec::new();
        }
        let export = self.export.as_deref();
        let services = export.and_then(|it| it.services.get(namespace.as_str()));
        let services = services.into_iter().flat_map(|it| it.values());
        let owner = template.owner.clone().and_then(|(kind, name)| {
            export?.controllers.get(&WorkloadKey { namespace: namespace.clone(), kind, name })
        });
        let selectors = services
            .filter(|it| pod.identity.matches(Some(it)))
            .chain(owner)
            .chain(&template.selector);
        let mut kin = Selector(selectors.flat_map(|it| it.0.clone()).collect());
        // A Deployment's pods belong to the ReplicaSet of their revision.
        let revision = pod.labels().get_key_value(TEMPLATE_HASH);
        let revision = revision
            .filter(|_| template.selector.is_some() && template.stamps.contains_key(TEMPLATE_HASH));
        kin.0.extend(revision.map(|(key, hash)| equals(key.clone(), hash.clone())));
        let spread = |(key, max_skew): (&str, i32)| Spread {
            topology_key: key.into(),
            max_skew,
            is_required: false,
            selector: Some(kin.clone()),
            min_domains: 1,
            honors_affinity: true,
            honors_taints: false,
        };
        if kin.0.is_empty() { Vec::new() } else { DEFAULT_SKEWS.map(spread).into() }
    }
}
