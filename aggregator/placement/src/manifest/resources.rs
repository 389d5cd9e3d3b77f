//! Requests and limits.

use muster_model::text::did_you_mean;
use muster_model::yaml::{Field, Result};
use muster_model::{LabelKey, Quantity, Resources};

use super::Reader;
use crate::pod::{CPU, MEMORY, Requests, steps};

const STANDARD: [&str; 3] = [CPU, MEMORY, "ephemeral-storage"];
const HUGE_PAGES: &str = "hugepages-";

/// What some containers request, still exact, since the scheduler rounds only the pod's total.
#[derive(Default)]
pub(super) struct Demand {
    amounts: Resources,
    scored: [Quantity; 2],
}

impl Demand {
    fn of_container(amounts: Resources) -> Self {
        let assumed =
            [(CPU, Quantity::from_millis(100)), (MEMORY, Quantity::from_units(200 << 20))];
        let scored = assumed.map(|(name, assumed)| amounts.get(name).copied().unwrap_or(assumed));
        Self { amounts, scored }
    }

    pub fn add(&mut self, other: &Self) {
        self.combine(other, Quantity::saturating_add);
    }

    pub fn raise_to(&mut self, other: &Self) {
        self.combine(other, Quantity::max);
    }

    fn combine(&mut self, other: &Self, join: fn(Quantity, Quantity) -> Quantity) {
        for (name, amount) in &other.amounts {
            let own = self.amounts.entry(name.clone()).or_default();
            *own = join(*own, *amount);
        }
        self.scored = [0, 1].map(|which| join(self.scored[which], other.scored[which]));
    }

    fn into_requests(self) -> Requests {
        let amounts = self.amounts.into_iter().map(|(name, amount)| (steps(&name, amount), name));
        Requests {
            amounts: amounts.filter(|(n, _)| *n > 0).map(|(n, name)| (name, n)).collect(),
            scored: [steps(CPU, self.scored[0]), steps(MEMORY, self.scored[1])],
        }
    }
}

pub(crate) fn requests_of_one_container(amounts: Resources) -> Requests {
    Demand::of_container(amounts).into_requests()
}

pub(crate) fn is_extended(name: &LabelKey) -> bool {
    name.prefix().is_some_and(|prefix| !prefix.ends_with("kubernetes.io"))
}

impl Reader {
    pub(super) fn demand(&mut self, container: &Field) -> Result<Demand> {
        let (requests, mut limits) = self.requests_and_limits(container)?;
        // A limit without a request is the request.
        limits.extend(requests);
        Ok(Demand::of_container(limits))
    }

    /// Applies the pod's own `resources` and `overhead` to what its containers demand.
    pub(super) fn pod_requests(&mut self, spec: &Field, mut total: Demand) -> Result<Requests> {
        let (requests, mut own) = self.requests_and_limits(spec)?;
        own.retain(|name, _| name.starts_with(HUGE_PAGES) || !total.amounts.contains_key(name));
        own.extend(requests);
        for (name, amount) in own {
            let field = spec.require("resources")?;
            let which = [CPU, MEMORY].iter().position(|scored| *scored == name.as_str());
            let why = format_args!("{name} belongs in a container's resources, not the pod's");
            self.check(which.is_some() || name.starts_with(HUGE_PAGES), &field, why)?;
            let why = format_args!("the pod's {name} is less than its containers request");
            self.check(total.amounts.get(&name).is_none_or(|sum| *sum <= amount), &field, why)?;
            which.into_iter().for_each(|which| total.scored[which] = amount);
            total.amounts.insert(name, amount);
        }
        let amounts = self.amounts(spec, "overhead")?;
        let scored = [CPU, MEMORY].map(|name| amounts.get(name).copied().unwrap_or_default());
        total.add(&Demand { amounts, scored });
        Ok(total.into_requests())
    }

    fn requests_and_limits(&mut self, owner: &Field) -> Result<(Resources, Resources)> {
        let Some(field) = owner.get("resources")? else { return Ok(Default::default()) };
        self.allow_only(&field, &["requests", "limits", "claims"])?;
        let (requests, limits) =
            (self.amounts(&field, "requests")?, self.amounts(&field, "limits")?);
        for (name, request) in requests.iter().filter(|_| !self.is_lenient) {
            let is_exact = is_extended(name) || name.starts_with(HUGE_PAGES);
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

    fn amounts(&mut self, parent: &Field, key: &str) -> Result<Resources> {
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
