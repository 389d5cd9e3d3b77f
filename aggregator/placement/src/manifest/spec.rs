//! A pod's spec.

use muster_model::Selector;
use muster_model::yaml::{Field, Result};

use super::selectors::labels;
use super::{Reader, fields, non_empty};
use crate::Pod;
use crate::pod::{Identity, equals};

impl Reader {
    pub(super) fn pod(&mut self, spec: &Field, identity: Identity) -> Result<Pod> {
        if !self.is_lenient {
            fields::check(spec, fields::POD_SPEC)?;
            self.warn_of_unmodelled(spec)?;
            self.warn_of_emptied_selector(spec)?;
        }
        let node_selector = labels(spec, "nodeSelector")?;
        node_selector.iter().chain(&identity.labels).try_for_each(|_| self.count(spec))?;
        let mut pod = Pod {
            node_name: non_empty(spec, "nodeName")?.map(|name| name.parse()).transpose()?,
            node_selector: Selector(node_selector.into_iter().map(|(k, v)| equals(k, v)).collect()),
            identity,
            ..Pod::default()
        };
        (pod.requests, pod.ports) = self.containers(spec)?;
        if let Some(affinity) = spec.get("affinity")? {
            self.affinity(&affinity, &mut pod)?;
        }
        // Of a pod that is already placed, only what it takes and its terms about others matter.
        if !self.is_lenient {
            pod.tolerations = self.list(spec, "tolerations", Self::toleration)?;
            pod.claims = super::claims::of_pod(spec)?;
            pod.spreads = self.spreads(spec, &pod.identity.labels)?;
        }
        Ok(pod)
    }

    /// Some label keys are also fields of a pod, so losing their indentation leaves a valid one.
    fn warn_of_emptied_selector(&mut self, spec: &Field) -> Result<()> {
        let mut from_selector = spec.entries()?.skip_while(|(key, _)| *key != "nodeSelector");
        if let (Some((_, selector)), Some((key, next))) =
            (from_selector.next(), from_selector.next())
            && selector.is_null()
            && ["os", "hostname", "priority", "subdomain"].contains(&key)
            && !next.is_map()
        {
            self.warn(&selector, &format!("is empty; has {key} below it lost its indentation?"));
        }
        Ok(())
    }

    fn warn_of_unmodelled(&mut self, spec: &Field) -> Result<()> {
        for volume in spec.items_of("volumes")? {
            for claim in [volume.get("persistentVolumeClaim")?, volume.get("ephemeral")?] {
                let what = "volume claims are not modelled, and may rule out some nodes";
                claim.into_iter().for_each(|claim| self.warn(&claim, what));
            }
        }
        if let Some(gate) = spec.items_of("schedulingGates")?.first() {
            self.warn(gate, "scheduling gates are taken as lifted");
        }
        if let Some(class) = non_empty(spec, "runtimeClassName")? {
            self.warn(&class, "a runtime class's node selector and overhead are not modelled");
        }
        for group in [spec.get("workloadRef")?, spec.get("schedulingGroup")?].iter().flatten() {
            self.warn(group, "scheduling in groups is not modelled");
        }
        if let Some(scheduler) = non_empty(spec, "schedulerName")?
            && scheduler.text()? != "default-scheduler"
        {
            self.warn(&scheduler, "the answer is that of the default scheduler");
        }
        Ok(())
    }
}
