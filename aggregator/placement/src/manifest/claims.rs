//! What claims ask for, and which claims a pod has.

use std::collections::BTreeSet;

use muster_devices::{Alternative, ClaimSpec, Expression, MOST_PER_CLAIM, MatchAttribute, Request};
use muster_model::yaml::{Field, Result};
use muster_model::{ArcStr, Name};

use super::{integer_in, non_empty, one_of};
use crate::pod::PodClaim;

const MOST_ALTERNATIVES: usize = 8;
const MOST_CLAIMS: usize = 64;
const OF_A_REQUEST: [&str; 6] =
    ["deviceClassName", "selectors", "allocationMode", "count", "capacity", "tolerations"];

/// Warns of those of `keys` that are there.
pub(super) fn ignore_alpha(owner: &Field, keys: &[&str]) -> Result<()> {
    let present = owner.entries()?.filter(|(key, field)| keys.contains(key) && !field.is_null());
    present.for_each(|(_, field)| field.warn("is alpha in Kubernetes 1.34, and is ignored"));
    Ok(())
}

/// The items under `key`, of which there may be `most`.
pub(super) fn at_most<'a>(parent: &Field<'a>, key: &'a str, most: usize) -> Result<Vec<Field<'a>>> {
    let items = parent.items_of(key)?;
    match items.len() > most {
        true => Err(parent.require(key)?.error(format!("must have at most {most} items"))),
        false => Ok(items),
    }
}

/// A DNS label, which is not yet among `names`.
pub(super) fn own_name<'a>(item: &Field<'a>, names: &mut BTreeSet<&'a str>) -> Result<ArcStr> {
    let field = item.require("name")?;
    let name: Name = field.parse()?;
    if name.contains('.') || name.len() > 63 {
        return Err(field.error("has no dots and at most 63 characters"));
    }
    if names.insert(field.text()?) { Ok(name.into()) } else { Err(field.error("is given twice")) }
}

pub(super) fn selectors(parent: &Field) -> Result<Vec<Expression>> {
    let read = |selector: &Field| {
        selector.allow_only(&["cel"])?;
        let cel = selector.require("cel")?;
        cel.allow_only(&["expression"])?;
        let expression = cel.require("expression")?;
        Expression::compile(expression.text()?).map_err(|why| expression.error(why))
    };
    at_most(parent, "selectors", MOST_PER_CLAIM)?.iter().map(read).collect()
}

/// `DOMAIN/NAME` or, if allowed, a bare name.
pub(super) fn check_attribute_name(name: &str, needs_domain: bool, field: &Field) -> Result<()> {
    let (domain, id) = name.split_once('/').map_or((None, name), |(domain, id)| (Some(domain), id));
    let is_id = !id.starts_with(|c: char| c.is_ascii_digit())
        && (1..=32).contains(&id.len())
        && id.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    match domain.map(|domain| domain.to_ascii_lowercase().parse::<Name>()) {
        None if needs_domain => {
            Err(field.error("must include a domain, as in gpu.nvidia.com/productName"))
        }
        Some(Err(why)) => Err(field.error(why)),
        _ if is_id => Ok(()),
        _ => Err(field.error("an attribute's name has up to 32 letters, digits and underscores")),
    }
}

/// In `v1beta1`, a request has its class and count beside its name.
pub(super) fn claim_spec(spec: &Field, is_flat: bool) -> Result<ClaimSpec> {
    spec.allow_only(&["devices"])?;
    let Some(devices) = spec.get("devices")? else { return Ok(ClaimSpec::default()) };
    devices.allow_only(&["requests", "constraints", "config"])?;
    let (mut claim, mut names) = (ClaimSpec::default(), BTreeSet::new());
    for item in at_most(&devices, "requests", MOST_PER_CLAIM)? {
        claim.requests.push(request(&item, own_name(&item, &mut names)?, is_flat)?);
    }
    let known_request = |field: &Field| {
        let (name, mut requests) = (field.text()?, claim.requests.iter());
        match requests.any(|it| it.name == name || it.alternatives.iter().any(|it| it.name == name))
        {
            true => Ok(ArcStr::from(name)),
            false => {
                Err(field
                    .error("must be the name of a request in the claim, or REQUEST/SUBREQUEST"))
            }
        }
    };
    let requests_of = |item: &Field| {
        item.items_of("requests")?.iter().map(known_request).collect::<Result<Vec<_>>>()
    };
    at_most(&devices, "config", MOST_PER_CLAIM)?
        .iter()
        .try_for_each(|it| requests_of(it).map(drop))?;
    let mut constraints = Vec::new();
    for item in at_most(&devices, "constraints", MOST_PER_CLAIM)? {
        item.allow_only(&["requests", "matchAttribute", "distinctAttribute"])?;
        let requests = requests_of(&item)?;
        ignore_alpha(&item, &["distinctAttribute"])?;
        if item.get("distinctAttribute")?.is_none() || item.get("matchAttribute")?.is_some() {
            let attribute = item.require("matchAttribute")?;
            check_attribute_name(attribute.text()?, true, &attribute)?;
            constraints.push(MatchAttribute { attribute: attribute.text()?.into(), requests });
        }
    }
    Ok(ClaimSpec { constraints, ..claim })
}

fn request(item: &Field, name: ArcStr, is_flat: bool) -> Result<Request> {
    let listed = at_most(item, "firstAvailable", MOST_ALTERNATIVES)?;
    if is_flat && listed.is_empty() {
        let only = alternative(item, name.clone(), &["name", "adminAccess", "firstAvailable"])?;
        return Ok(Request { name, alternatives: vec![only] });
    }
    if let Some(class) = item.get("deviceClassName")? {
        return Err(class.error("belongs under exactly, beside count and selectors"));
    }
    item.allow_only(&["name", "exactly", "firstAvailable"])?;
    let mut names = BTreeSet::new();
    let alternatives = match (item.get("exactly")?, &listed[..]) {
        (Some(exactly), []) => vec![alternative(&exactly, name.clone(), &["adminAccess"])?],
        (None, [_, ..]) => {
            let read = |it| {
                alternative(it, format!("{name}/{}", own_name(it, &mut names)?).into(), &["name"])
            };
            listed.iter().map(read).collect::<Result<_>>()?
        }
        _ => return Err(item.error("needs exactly one of exactly and firstAvailable")),
    };
    Ok(Request { name, alternatives })
}

fn alternative(item: &Field, name: ArcStr, more_fields: &[&str]) -> Result<Alternative> {
    item.allow_only(&[&OF_A_REQUEST[..], more_fields].concat())?;
    ignore_alpha(item, &["capacity", "tolerations"])?;
    let mode = non_empty(item, "allocationMode")?
        .map(|it| one_of(&it, &["All", "ExactCount"]))
        .transpose()?;
    let count = match (mode, item.get("count")?.map_or(Ok(0), |it| integer_in(&it, 0, i32::MAX))?) {
        (Some("All"), 0) => None,
        (Some("All"), _) => {
            return Err(item.require("count")?.error("must not be given with allocationMode All"));
        }
        (_, count) => Some(count.max(1) as u32),
    };
    Ok(Alternative {
        name,
        class: item.require("deviceClassName")?.parse::<Name>()?.into(),
        selectors: selectors(item)?,
        count,
        is_admin: super::flag_at(item, "adminAccess")?,
    })
}

/// Their specs are looked up later.
pub(super) fn of_pod(spec: &Field) -> Result<Vec<PodClaim>> {
    let (mut claims, mut names) = (Vec::<PodClaim>::new(), BTreeSet::new());
    for item in at_most(spec, "resourceClaims", MOST_CLAIMS)? {
        item.allow_only(&["name", "resourceClaimName", "resourceClaimTemplateName"])?;
        let name = own_name(&item, &mut names)?;
        let (source, is_shared) =
            match (item.get("resourceClaimName")?, item.get("resourceClaimTemplateName")?) {
                (Some(claim), None) => (claim.parse()?, true),
                (None, Some(template)) => (template.parse()?, false),
                _ => {
                    return Err(item.error(
                        "needs exactly one of resourceClaimName and resourceClaimTemplateName",
                    ));
                }
            };
        // A claim that is listed twice is allocated once.
        if !claims.iter().any(|it| is_shared && it.is_shared && it.source == source) {
            claims.push(PodClaim { name, source, is_shared, spec: Default::default() });
        }
    }
    for container in [spec.items_of("initContainers")?, spec.items_of("containers")?].concat() {
        for used in
            container.get("resources")?.map_or(Ok(Vec::new()), |it| it.items_of("claims"))?
        {
            let name = used.require("name")?;
            if !names.contains(name.text()?) {
                return Err(name.error("must be one of the names in the pod's resourceClaims"));
            }
        }
    }
    Ok(claims)
}
