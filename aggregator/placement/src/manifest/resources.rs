//! Requests and limits.

use muster_model::text::did_you_mean;
use muster_model::yaml::{Field, Result};
use muster_model::{LabelKey, Quantity, Resources};

use super::Reader;
use crate::containers::{Amounts, Containers};
use crate::pod::{CPU, MEMORY};

const STANDARD: [&str; 3] = [CPU, MEMORY, "ephemeral-storage"];
const HUGE_PAGES: &str = "hugepages-";

pub(crate) fn is_extended(name: &LabelKey) -> bool {
    name.prefix().is_some_and(|prefix| !prefix.ends_with("kubernetes.io"))
}

/// Whether it cannot be overcommitted.
pub(crate) fn must_equal_limit(name: &LabelKey) -> bool {
    is_extended(name) || name.starts_with(HUGE_PAGES)
}

impl Reader {
    pub(super) fn amounts_of(&mut self, container: &Field) -> Result<Amounts> {
        let (stated, limits) = self.requests_and_limits(container)?;
        // A limit without a request is the request.
        Ok(Amounts { requests: limits.clone().into_iter().chain(stated).collect(), limits })
    }

    /// Adds the pod's own `resources` and `overhead`.
    pub(super) fn pod_amounts(&mut self, spec: &Field, containers: &mut Containers) -> Result<()> {
        containers.overhead = self.amounts(spec, "overhead")?;
        let Some(field) = spec.get("resources")? else { return Ok(()) };
        let (stated, limits) = self.requests_and_limits(spec)?;
        for name in stated.keys().chain(limits.keys()) {
            let why = format_args!("{name} belongs in a container's resources, not the pod's");
            self.check(
                [CPU, MEMORY].contains(&name.as_str()) || name.starts_with(HUGE_PAGES),
                &field,
                why,
            )?;
        }
        // Once it has a limit, it requests what its containers do, or else that limit.
        let mut summed = containers.peak(|it| it.requests.clone());
        summed.retain(|name, _| !limits.is_empty() && [CPU, MEMORY].contains(&name.as_str()));
        let requests = limits.clone().into_iter().chain(summed).chain(stated).collect();
        containers.own = Amounts { requests, limits };
        let outgrown = containers.outgrown();
        let why = format_args!(
            "the pod's {} is less than its containers request",
            outgrown.unwrap_or_default()
        );
        self.check(outgrown.is_none(), &field, why)
    }

    fn requests_and_limits(&mut self, owner: &Field) -> Result<(Resources, Resources)> {
        let Some(field) = owner.get("resources")? else { return Ok(Default::default()) };
        self.allow_only(&field, &["requests", "limits", "claims"])?;
        let (requests, limits) =
            (self.amounts(&field, "requests")?, self.amounts(&field, "limits")?);
        for (name, request) in requests.iter().filter(|_| !self.is_lenient) {
            let is_exact = must_equal_limit(name);
            let why = match limits.get(name) {
                None if is_exact => "needs an equal entry in limits".into(),
                Some(limit) if is_exact && limit != request => {
                    format!("must equal its limit of {limit}")
                }
                Some(limit) if limit < request => format!("must be at most its limit of {limit}"),
                _ => continue,
            };
            return Err(field.require("requests")?.require(name)?.error(why));
        }
        let has = |is_meant: fn(&str) -> bool| {
            requests.keys().chain(limits.keys()).any(|name| is_meant(name))
        };
        let are_pages_alone =
            has(|name| name.starts_with(HUGE_PAGES)) && !has(|name| [CPU, MEMORY].contains(&name));
        self.check(!are_pages_alone, &field, "huge pages need cpu or memory beside them")?;
        Ok((requests, limits))
    }

    pub(super) fn amounts(&mut self, parent: &Field, key: &str) -> Result<Resources> {
        let Some(map) = parent.get(key)? else { return Ok(Resources::new()) };
        let mut amounts = Resources::new();
        for (name, field) in map.entries()? {
            self.count(&field)?;
            let name: LabelKey = name.parse().map_err(|error| field.error(error))?;
            let exact: Quantity = if field.is_null() { Quantity::ZERO } else { field.parse()? };
            if let Some(why) = fault(&name, exact) {
                self.check(false, &field, why)?;
            }
            // The API server rounds each amount up to a thousandth.
            amounts.insert(name, exact.max(Quantity::from_millis(exact.millis())));
        }
        Ok(amounts)
    }
}

/// Amounts of any name, as a status or a policy has them. No pod can request one whose name is not valid.
pub(super) fn any_amounts(map: Option<Field>) -> Result<Resources> {
    let entries = map.map(|map| map.entries()).transpose()?.into_iter().flatten();
    let named = entries.filter_map(|(name, amount)| Some((name.parse().ok()?, amount)));
    named.map(|(name, amount)| Ok((name, amount.parse()?))).collect()
}

fn fault(name: &LabelKey, amount: Quantity) -> Option<String> {
    if amount < Quantity::ZERO {
        Some("must not be negative".into())
    } else if let Some(size) = name.strip_prefix(HUGE_PAGES) {
        let size = size.parse::<Quantity>().ok().filter(|size| size.is_whole() && size.units() > 0);
        let is_whole_pages = size.is_some_and(|size| amount.units() % size.units() == 0);
        (!is_whole_pages).then(|| "must be a whole number of pages".into())
    } else if name.prefix().is_none() && !STANDARD.contains(&name.as_str()) {
        let guess = did_you_mean(name, STANDARD);
        Some(format!("is no standard resource, and has no prefix as nvidia.com/gpu has{guess}"))
    } else if is_extended(name) && name.starts_with("requests.") {
        Some("is a quota's name, not a resource's".into())
    } else {
        (is_extended(name) && amount.millis() % 1000 != 0).then(|| "must be an integer".into())
    }
}
