//! LimitRanges: their defaults for containers, and their bounds.

use muster_model::{LabelKey, Quantity, Resources};
use serde::{Deserialize, Serialize};

use crate::containers::{Amounts, Containers};
use crate::manifest::must_equal_limit;

/// Its serde form is stored, so it may only gain defaulted fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LimitRange {
    pub(crate) default_requests: Resources,
    pub(crate) default_limits: Resources,
    pub(crate) container: Bounds,
    pub(crate) pod: Bounds,
    pub(crate) volume_claim: Bounds,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub(crate) struct Bounds {
    pub min: Resources,
    pub max: Resources,
    /// Of the limit to the request.
    pub ratio: Resources,
}

impl LimitRange {
    pub(crate) fn give_defaults(&self, containers: &mut Containers) {
        let fill = |own: &mut Resources, defaults: &Resources| {
            defaults.iter().for_each(|(name, it)| _ = own.entry(name.clone()).or_insert(*it));
        };
        for container in &mut containers.list {
            fill(&mut container.amounts.requests, &self.default_requests);
            fill(&mut container.amounts.limits, &self.default_limits);
        }
    }

    /// What is out of bounds, in the API server's words.
    pub(crate) fn faults(&self, containers: &Containers) -> Vec<String> {
        let each = containers.list.iter().map(|it| self.container.faults("Container", &it.amounts));
        each.chain([self.pod.faults("Pod", &containers.total())]).flatten().collect()
    }

    pub(crate) fn faults_of_claim(&self, size: Quantity) -> Vec<String> {
        let size = Resources::from([(LabelKey::literal("storage"), size)]);
        let amounts = Amounts { requests: size.clone(), limits: size };
        let faults = self.volume_claim.faults("PersistentVolumeClaim", &amounts).into_iter();
        faults.map(|fault| fault.replace("but limit is", "but request is")).collect()
    }
}

impl Bounds {
    fn faults(&self, owner: &str, Amounts { requests, limits }: &Amounts) -> Vec<String> {
        let mut faults = Vec::new();
        for (name, min) in &self.min {
            let fault = match (requests.get(name), limits.get(name)) {
                (None, _) => ".  No request is specified".into(),
                (Some(request), _) if request < min => format!(", but request is {request}"),
                (_, Some(limit)) if limit < min => format!(", but limit is {limit}"),
                _ => continue,
            };
            faults.push(format!("minimum {name} usage per {owner} is {min}{fault}"));
        }
        for (name, max) in &self.max {
            let fault = match (requests.get(name), limits.get(name)) {
                (_, None) => ".  No limit is specified".into(),
                (_, Some(limit)) if limit > max => format!(", but limit is {limit}"),
                (Some(request), _) if request > max => format!(", but request is {request}"),
                _ => continue,
            };
            faults.push(format!("maximum {name} usage per {owner} is {max}{fault}"));
        }
        for (name, most) in &self.ratio {
            let millis = |of: &Resources| of.get(name).map_or(0.0, |it| it.millis() as f64);
            let fault = match (millis(requests), millis(limits)) {
                (0.0, _) => "no request is specified or request is 0".into(),
                (_, 0.0) => "no limit is specified or limit is 0".into(),
                (request, limit) if limit / request * 1000.0 > most.millis() as f64 => {
                    format!("provided ratio is {:.6}", limit / request)
                }
                _ => continue,
            };
            faults.push(format!(
                "{name} max limit to request ratio per {owner} is {most}, but {fault}"
            ));
        }
        faults
    }
}

/// Why a pod that was valid as written is not once it has its defaults.
pub(super) fn contradiction(containers: &Containers) -> Option<String> {
    for container in &containers.list {
        let (own, Amounts { requests, limits }) = (&container.name, &container.amounts);
        for (name, request) in requests {
            match limits.get(name) {
                Some(limit) if limit < request || (must_equal_limit(name) && limit != request) => {
                    return Some(format!(
                        "{own} requests {request} of {name}, and its limit is {limit}"
                    ));
                }
                None if must_equal_limit(name) => {
                    return Some(format!("{own} requests {name}, and has no limit for it"));
                }
                _ => {}
            }
        }
        let is_over =
            |it: &(&LabelKey, _)| containers.own.limits.get(it.0).is_some_and(|own| own < it.1);
        if let Some((name, _)) = limits.iter().find(is_over) {
            return Some(format!("the {name} limit of {own} is over the pod's"));
        }
    }
    containers
        .outgrown()
        .map(|name| format!("the pod's {name} is less than its containers request"))
}
