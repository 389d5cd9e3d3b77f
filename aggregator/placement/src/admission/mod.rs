//! Makes of a template the pod that the scheduler would see, as a controller and the API server do.
//!
//! In a cluster's export, what a pod names and cannot be found stops it. Without a cluster nothing
//! would, so there it is a warning.

mod controller;
mod limits;
pub(crate) mod quota;
mod runtime;

use std::sync::Arc;

pub(crate) use limits::Bounds;
pub use limits::LimitRange;
use muster_model::{Effect, LabelKey};
pub(crate) use quota::{Charge, Quota};
pub use runtime::RuntimeClass;

use crate::containers::Containers;
use crate::definition::{Body, RUNTIME_CLASS, Shelf};
use crate::pod::{OUTAGE_TAINTS, Toleration};
use crate::storage::Volume;
use crate::template::Template;
use crate::workload::Blocker;
use crate::{Index, Replicas, Role, Workload, WorkloadKey};

/// One role on its way in.
struct Admission<'a> {
    index: &'a Index,
    key: &'a WorkloadKey,
    role: &'a mut Role,
    template: &'a Template,
    warnings: &'a mut Vec<String>,
}

impl Index {
    /// Its priority has been looked up.
    pub(crate) fn admit(&self, workload: &mut Workload) {
        let Workload { key, roles, warnings, blocker, priority, .. } = workload;
        for role in roles {
            let Some(template) = &role.template.clone() else { continue };
            warnings.extend(self.stamp(role, template, key));
            role.default_spreads = self.default_spreads(&role.pod, template, &key.namespace);
            let mut admission = Admission { index: self, key, role, template, warnings };
            admission.mount();
            match (!template.is_admitted).then(|| admission.run()) {
                Some(Ok(containers)) if self.quotas_of(key).is_some() => {
                    let class = priority.class.clone();
                    role.charge =
                        Some(Charge::of_pod(&role.pod, &containers, template.has_deadline, class));
                }
                Some(Err(refusal)) if role.replicas != Replicas::Count(0) => {
                    _ = blocker.get_or_insert(refusal)
                }
                // It has been counted, but its claims have yet to pass.
                None if template.awaits_claims => role.charge = Some(Charge::default()),
                _ => {}
            }
        }
    }

    pub(crate) fn quotas_of(&self, key: &WorkloadKey) -> Option<quota::Ledger<'_>> {
        self.export.as_ref()?.quotas.get(key.namespace.as_str()).map(quota::Ledger::new)
    }
}

impl Admission<'_> {
    fn run(&mut self) -> Result<Containers, Blocker> {
        let mut containers = self.template.containers.clone();
        if self.role.replicas == Replicas::PerNode {
            self.role.as_written = Some(self.role.pod.clone());
        }
        self.tolerate_outages();
        self.apply_runtime_class(&mut containers)?;
        self.apply_limit_ranges(&mut containers)?;
        if containers != self.template.containers {
            Arc::make_mut(&mut self.role.pod).requests = containers.requests(false);
        }
        Ok(containers)
    }

    fn forbidden(&self, why: impl std::fmt::Display) -> Blocker {
        Blocker::forbidden(self.key, why)
    }

    fn apply_runtime_class(&mut self, containers: &mut Containers) -> Result<(), Blocker> {
        let Some(name) = &self.template.runtime_class else { return Ok(()) };
        let found = self.index.definition(&format!("{RUNTIME_CLASS}/{name}"));
        self.warnings.extend(found.into_iter().flat_map(|it| it.notes()));
        match found.map(|it| &it.body) {
            Some(Body::Runtime(class)) => class
                .apply(Arc::make_mut(&mut self.role.pod), containers)
                .map_err(|why| self.forbidden(why)),
            _ if self.index.export.is_some() => Err(Blocker {
                lack: self.index.lack(RUNTIME_CLASS),
                ..self.forbidden(format_args!("pod rejected: {RUNTIME_CLASS} \"{name}\" not found"))
            }),
            _ => {
                self.warnings.push(format!(
                    "there is no {RUNTIME_CLASS} {name}, so it adds no node selector or overhead; apply it"
                ));
                Ok(())
            }
        }
    }

    fn apply_limit_ranges(&mut self, containers: &mut Containers) -> Result<(), Blocker> {
        let (index, namespace) = (self.index, &self.key.namespace);
        let mut found: Vec<_> = index.shelf(&Shelf::LimitRanges(namespace.clone())).collect();
        if found.is_empty() {
            let has_had_one =
                index.export.as_ref().is_some_and(|it| it.limited.contains(namespace.as_str()));
            let lack = index.lack("LimitRange").filter(|_| has_had_one);
            self.warnings.extend(
                lack.map(|it| it.warning("the defaults that this namespace has are not counted")),
            );
            return Ok(());
        }
        found.sort_by_key(|it| &it.key.name);
        self.warnings.extend(found.iter().flat_map(|it| it.notes()));
        let ranges = found.iter().filter_map(|it| match &it.body {
            Body::Limits(range) => Some(range),
            _ => None,
        });
        let mut other_way = containers.clone();
        ranges.clone().for_each(|range| range.give_defaults(containers));
        ranges.clone().rev().for_each(|range| range.give_defaults(&mut other_way));
        if other_way != *containers {
            self.warnings.push(format!(
                "the LimitRanges of {namespace} give different defaults, and Kubernetes takes any; here the first by name counts"
            ));
        }
        if let Some(why) = limits::contradiction(containers) {
            return Err(self.forbidden(format_args!("with the defaults of a LimitRange, {why}")));
        }
        let mut faults: Vec<_> =
            ranges.clone().flat_map(|range| range.faults(containers)).collect();
        for volume in &self.role.pod.volumes {
            if let Volume::Own { claim, .. } = volume {
                faults.extend(ranges.clone().flat_map(|range| range.faults_of_claim(claim.size)));
            }
        }
        faults.dedup();
        if faults.is_empty() {
            Ok(())
        } else {
            Err(self.forbidden(crate::explain::shortened(faults.join(", "))))
        }
    }

    /// Without a cluster, nothing binds or provisions, so only a claim that has its volume counts.
    fn mount(&mut self) {
        let (index, namespace) = (self.index, &self.key.namespace);
        let mut volumes = self.template.volumes.clone();
        if index.export.is_none() {
            volumes.retain(|volume| {
                let (name, is_known) = match volume {
                    Volume::Claim { name, .. } => (name.as_str(), index.is_bound(namespace, name)),
                    Volume::Own { stem, .. } => (stem.trim_end_matches(['-', '#']), false),
                    Volume::Inline(_) => return false,
                };
                self.warnings.extend((!is_known).then(|| {
                    format!("the volume claim {name} has no PersistentVolume here, so it rules out no node")
                }));
                is_known
            });
        }
        if !volumes.is_empty() {
            Arc::make_mut(&mut self.role.pod).volumes = volumes;
        }
    }

    /// Kubernetes lets every pod onto a node that has only these taints. Muster's own fleet does not.
    fn tolerate_outages(&mut self) {
        let taints = self.index.taints.keys().filter(|_| self.index.export.is_some());
        for taint in taints
            .filter(|it| it.effect == Effect::NoExecute && OUTAGE_TAINTS.contains(&it.key.as_str()))
        {
            let is_about_it = |it: &Toleration| {
                it.key.as_ref().is_none_or(|key: &LabelKey| *key == taint.key)
                    && it.effect.is_none_or(|effect| effect == Effect::NoExecute)
            };
            if !self.role.pod.tolerations.iter().any(is_about_it) {
                let (key, effect) = (Some(taint.key.clone()), Some(taint.effect));
                Arc::make_mut(&mut self.role.pod).tolerations.push(Toleration {
                    key,
                    effect,
                    ..<_>::default()
                });
            }
        }
    }
}
