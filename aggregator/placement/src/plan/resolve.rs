//! Fills in what a workload only names.

use std::borrow::Cow;
use std::sync::Arc;

use super::Refusal;
use crate::definition::{Body, CLAIM, CLAIM_TEMPLATE, DEVICE_CLASS, PRIORITY_CLASS, SLICE};
use crate::pod::PodClaim;
use crate::{Blocker, Index, Pod, Priority, Replicas, Role, Squad, Workload, manifest};

const ADMIN_LABEL: &str = "resource.kubernetes.io/admin-access";
const SYSTEM_PRIORITIES: [(&str, i32); 2] =
    [("system-cluster-critical", 2_000_000_000), ("system-node-critical", 2_000_001_000)];

impl Index {
    /// The workload with all that it names as that is defined now, and as admission leaves it. What
    /// stops it becomes its `blocker`. A second call changes nothing.
    pub fn resolve<'a>(&self, workload: &'a Workload) -> Result<Cow<'a, Workload>, Refusal> {
        if workload.is_resolved || !self.has_anything_for(workload) {
            return Ok(Cow::Borrowed(workload));
        }
        let mut workload = match workload.unfinished {
            Some(_) => manifest::finish(workload, self).map_err(Refusal::Invalid)?,
            None => workload.clone(),
        };
        if self.has_priority_for(&workload) {
            self.resolve_priority(&mut workload);
        }
        self.admit(&mut workload);
        let is_open = |pod: &Pod| pod.claims.iter().any(|claim| claim.spec.requests.is_empty());
        let Workload { roles, blocker, warnings, .. } = &mut workload;
        for role in roles.iter_mut().filter(|role| is_open(&role.pod)) {
            let missing = self.resolve_claims(Arc::make_mut(&mut role.pod), warnings)?;
            *blocker = blocker.take().or(missing);
        }
        let terms = roles.iter().flat_map(|role| &role.pod.peer_terms);
        if terms.flat_map(|it| &it.namespace_selector).any(|it| !it.0.is_empty()) {
            warnings.extend(self.lack("Namespace").map(|it| it.warning("no namespace has labels")));
        }
        if !workload.packs.is_empty() {
            if workload.roles.iter().any(|role| role.replicas == Replicas::PerNode) {
                return Err(Refusal::Invalid("a DaemonSet cannot be packed".into()));
            }
            for pack in std::mem::take(&mut workload.packs) {
                workload.squad = Some(Squad::around(vec![workload.whole()], Some(pack)));
            }
        }
        Ok(Cow::Owned(Workload { is_resolved: true, ..workload }))
    }

    /// Most quick questions have no template and name nothing, and so need not be copied.
    fn has_anything_for(&self, workload: &Workload) -> bool {
        let is_plain = |role: &Role| role.template.is_none() && role.pod.peer_terms.is_empty();
        let names_nothing = workload.roles.iter().all(is_plain)
            && workload.asks_only_for_amounts()
            && workload.packs.is_empty();
        !names_nothing || self.has_priority_for(workload)
    }

    fn has_priority_for(&self, Workload { priority, .. }: &Workload) -> bool {
        priority.value.is_none()
            && (priority.class.is_some() || !self.default_priorities.is_empty())
    }

    fn resolve_priority(&self, Workload { key, priority, warnings, blocker, .. }: &mut Workload) {
        let Priority { value: own, class, never_preempts: never } = priority;
        let default = self.default_priorities.iter().min_by_key(|(key, value)| (**value, *key));
        if class.is_none() {
            *class = default.and_then(|(key, _)| Some(self.definition(key)?.key.name.clone()));
        }
        let Some(name) = class else { return };
        let body = self.body(format_args!("{PRIORITY_CLASS}/{name}"));
        let of_system = SYSTEM_PRIORITIES.iter().find(|it| name.as_str() == it.0);
        *own = Some(match (body, of_system) {
            (Some(Body::Priority { value, never_preempts, .. }), _) => {
                *never |= never_preempts;
                *value
            }
            (_, Some((_, value))) => *value,
            _ => {
                match self.lack(PRIORITY_CLASS) {
                    Some(lack) => warnings
                        .push(lack.warning(&format!("the priority of {name} is taken as 0"))),
                    None if self.export.is_none() => {
                        warnings.push(format!(
                            "there is no PriorityClass {name}, so its priority is 0"
                        ));
                    }
                    None => {
                        let why = format!("no PriorityClass with name {name} was found");
                        blocker.get_or_insert(Blocker::forbidden(key, why));
                    }
                }
                0
            }
        });
    }

    /// Returns what is missing, in kube-scheduler's words.
    fn resolve_claims(
        &self,
        pod: &mut Pod,
        warnings: &mut Vec<String>,
    ) -> Result<Option<Blocker>, Refusal> {
        let namespace = &pod.identity.namespace;
        for PodClaim { source, is_shared, spec, .. } in &mut pod.claims {
            let kind = if *is_shared { CLAIM } else { CLAIM_TEMPLATE };
            let definition = self.definition(&format!("{kind}/{namespace}/{source}"));
            warnings.extend(definition.into_iter().flat_map(|it| it.notes()));
            match definition.map(|it| &it.body) {
                Some(Body::Claim(found, _) | Body::ClaimTemplate(found)) => *spec = found.clone(),
                _ => {
                    let why = format!("could not find {kind} \"{namespace}/{source}\"");
                    return Ok(Some(Blocker { lack: self.lack(kind), ..why.into() }));
                }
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
        warnings.extend(self.export.iter().flat_map(|export| export.slice_warnings.clone()));
        let is_left_out = |kind: &&str| self.definitions().all(|it| it.key.kind != **kind);
        let lacks = [DEVICE_CLASS, SLICE]
            .into_iter()
            .filter(|it| self.lack(it).is_some())
            .filter(is_left_out);
        warnings.extend(
            lacks.filter_map(|kind| Some(self.lack(kind)?.warning("no device can be found"))),
        );
        Ok(None)
    }
}
