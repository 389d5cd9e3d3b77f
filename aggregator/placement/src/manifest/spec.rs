//! A pod's spec.

use muster_model::Labels;
use muster_model::yaml::{Field, Result};

use super::selectors::labels;
use super::{Reader, fields, non_empty};
use crate::Pod;
use crate::pod::Identity;
use crate::template::Template;

impl Reader {
    /// `stamps` are the labels that a controller will add.
    pub(super) fn pod(
        &mut self,
        spec: &Field,
        identity: Identity,
        stamps: Labels,
    ) -> Result<(Pod, Template)> {
        if !self.is_lenient {
            fields::check(spec, fields::POD_SPEC)?;
            self.warn_of_unmodelled(spec)?;
            self.warn_of_emptied_selector(spec)?;
        }
        let node_selector = labels(spec, "nodeSelector")?;
        node_selector.iter().chain(&identity.labels).try_for_each(|_| self.count(spec))?;
        let mut pod = Pod {
            node_name: non_empty(spec, "nodeName")?.map(|name| name.parse()).transpose()?,
            node_selector: super::controllers::of_pairs(node_selector),
            identity,
            ..Pod::default()
        };
        let mut template = Template { is_admitted: self.is_stored, ..Template::default() };
        (template.containers, pod.ports) = self.containers(spec)?;
        pod.requests = template.containers.requests(false);
        let written = pod.identity.labels.clone();
        pod.identity.labels.extend(stamps.clone());
        if let Some(affinity) = spec.get("affinity")? {
            self.affinity(&affinity, &mut pod)?;
        }
        // Of a pod that is already placed, only what it takes and its terms about others matter.
        if !self.is_lenient {
            pod.tolerations = self.list(spec, "tolerations", Self::toleration)?;
            pod.claims = super::claims::of_pod(spec)?;
            pod.spreads = self.spreads(spec, &pod.identity.labels)?;
            template.runtime_class =
                non_empty(spec, "runtimeClassName")?.map(|it| it.parse()).transpose()?;
            template.gates = self.list(spec, "schedulingGates", |_, gate| {
                Ok(gate.require("name")?.parse::<muster_model::LabelKey>()?.into())
            })?;
        }
        pod.identity.labels = written;
        template.has_deadline = spec.get("activeDeadlineSeconds")?.is_some();
        Ok((pod, Template { stamps, ..template }))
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
            selector.warn(format!("is empty; has {key} below it lost its indentation?"));
        }
        Ok(())
    }

    fn warn_of_unmodelled(&mut self, spec: &Field) -> Result<()> {
        for group in [spec.get("workloadRef")?, spec.get("schedulingGroup")?].iter().flatten() {
            group.warn("scheduling in groups is not modelled");
        }
        if let Some(scheduler) = non_empty(spec, "schedulerName")?
            && scheduler.text()? != "default-scheduler"
        {
            scheduler.warn("the answer is that of the default scheduler");
        }
        Ok(())
    }
}
