//! Topology spread constraints.

use muster_model::Labels;
use muster_model::yaml::{Field, Result};

use super::{Reader, integer_in, one_of};
use crate::pod::Spread;

impl Reader {
    pub(super) fn spreads(&mut self, spec: &Field, own: &Labels) -> Result<Vec<Spread>> {
        let mut seen = Vec::new();
        self.list(spec, "topologySpreadConstraints", |reader, item| {
            let spread = reader.spread(item, own)?;
            let pair = (spread.topology_key.clone(), spread.is_required);
            let why = "repeats the topologyKey and whenUnsatisfiable of an earlier constraint";
            reader.check(!seen.contains(&pair), item, why)?;
            seen.push(pair);
            Ok(spread)
        })
    }

    fn spread(&mut self, item: &Field, own: &Labels) -> Result<Spread> {
        let known = [
            "maxSkew",
            "topologyKey",
            "whenUnsatisfiable",
            "labelSelector",
            "minDomains",
            "nodeAffinityPolicy",
            "nodeTaintsPolicy",
            "matchLabelKeys",
        ];
        self.allow_only(item, &known)?;
        let key = item.require("topologyKey")?;
        self.check(!key.text()?.is_empty(), &key, "must not be empty")?;
        let action = item.require("whenUnsatisfiable")?;
        let is_required = one_of(&action, &["DoNotSchedule", "ScheduleAnyway"])? == "DoNotSchedule";
        let min_domains = match item.get("minDomains")? {
            Some(field) if !is_required => return Err(field.error("needs DoNotSchedule")),
            Some(field) => integer_in(&field, 1, i32::MAX)?,
            None => 1,
        };
        let honors = |policy: &str, by_default: bool| match item.get(policy)? {
            Some(field) => Ok(one_of(&field, &["Honor", "Ignore"])? == "Honor"),
            None => Ok(by_default),
        };
        let selector = self.pod_selector(item, own)?;
        if selector.as_ref().is_none_or(|selector| selector.0.is_empty()) {
            item.warn("with no labelSelector, or an empty one, no pods are counted");
        }
        Ok(Spread {
            topology_key: key.text()?.into(),
            max_skew: integer_in(&item.require("maxSkew")?, 1, i32::MAX)?,
            is_required,
            selector,
            min_domains,
            honors_affinity: honors("nodeAffinityPolicy", true)?,
            honors_taints: honors("nodeTaintsPolicy", false)?,
        })
    }
}
