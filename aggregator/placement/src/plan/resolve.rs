//! Fills in what a workload only names.

use std::borrow::Cow;
use std::sync::Arc;

use super::Refusal;
use crate::definition::{Body, CLAIM, CLAIM_TEMPLATE, PRIORITY_CLASS};
use crate::pod::PodClaim;
use crate::{Index, Pod, Priority, Replicas, Squad, Workload, manifest};

const ADMIN_LABEL: &str = "resource.kubernetes.io/admin-access";
const SYSTEM_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

impl Index {
    /// The workload with its runtime, claims and priority as they are defined now. What is missing
    /// becomes its `blocker`. A second call changes nothing.
    pub fn resolve<'a>(&self, workload: &'a Workload) -> Result<Cow<'a, Workload>, Refusal> {
        let mut workload = Cow::Borrowed(workload);
        if workload.unfinished.is_some() {
            workload = Cow::Owned(manifest::finish(&workload, self).map_err(Refusal::Invalid)?);
        }
        if workload.priority.value.is_none()
            && (workload.priority.class.is_some() || !self.default_priorities.is_empty())
        {
            self.resolve_priority(workload.to_mut());
        }
        let is_open = |pod: &Pod| pod.claims.iter().any(|claim| claim.spec.requests.is_empty());
        if workload.roles.iter().any(|role| is_open(&role.pod)) {
            let Workload { roles, blocker, .. } = workload.to_mut();
            for role in roles.iter_mut().filter(|role| is_open(&role.pod)) {
                let missing = self.resolve_claims(Arc::make_mut(&mut role.pod))?;
                *blocker = blocker.take().or(missing);
            }
        }
        if !workload.packs.is_empty() {
            if workload.roles.iter().any(|role| role.replicas == Replicas::PerNode) {
                return Err(Refusal::Invalid("a DaemonSet cannot be packed".into()));
            }
            let workload = workload.to_mut();
            for pack in std::mem::take(&mut workload.packs) {
                workload.squad = Some(Squad::around(vec![workload.whole()], Some(pack)));
            }
        }
        Ok(workload)
    }

    fn resolve_priority(&self, Workload { priority, warnings, .. }: &mut Workload) {
        let Priority { value: own, class, never_preempts: never } = priority;
        let default = self.default_priorities.iter().min_by_key(|(key, value)| (**value, *key));
        let body = match class {
            Some(class) => self.body(format_args!("{PRIORITY_CLASS}/{class}")),
            None => default.and_then(|(key, _)| self.body(format_args!("{key}"))),
        };
        let of_system = SYSTEM_PRIORITIES.iter().find(|it| class.as_deref() == Some(it.0));
        *own = Some(match (body, of_system) {
            (Some(Body::Priority { value, never_preempts, .. }), _) => {
                *never |= never_preempts;
                *value
            }
            (_, Some((_, value))) => *value,
            _ => {
                let warning =
                    |class| format!("there is no PriorityClass {class}, so its priority is 0");
                warnings.extend(class.as_ref().map(warning));
                0
            }
        });
    }

    /// Returns what is missing, in kube-scheduler's words.
    fn resolve_claims(&self, pod: &mut Pod) -> Result<Option<String>, Refusal> {
        let namespace = &pod.identity.namespace;
        for PodClaim { source, is_shared, spec, .. } in &mut pod.claims {
            let kind = if *is_shared { CLAIM } else { CLAIM_TEMPLATE };
            match self.body(format_args!("{kind}/{namespace}/{source}")) {
                Some(Body::Claim(found, _) | Body::ClaimTemplate(found)) => *spec = found.clone(),
                _ => return Ok(Some(format!("could not find {kind} \"{namespace}/{source}\""))),
            }
            let mut alternatives = spec.requests.iter().flat_map(|request| &request.alternatives);
            if alternatives.any(|it| it.is_admin)
                && self.peers.label_of(namespace, ADMIN_LABEL) != Some("true")
            {
                return Err(Refusal::Invalid(format!(
                    "{kind} {source}: adminAccess needs the label {ADMIN_LABEL}=true on the namespace {namespace}"
                )));
            }
        }
        Ok(None)
    }
}
