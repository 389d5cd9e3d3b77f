//! Reads the objects that workloads refer to.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_devices::{Attribute, MOST_PER_CLAIM, Traits};
use muster_model::yaml::{Field, Result};
use muster_model::{ArcStr, Name};

use super::claims::{at_most, check_attribute_name, claim_spec, ignore_alpha, own_name, selectors};
use super::{
    Context, Reader, api_group, fields, flag_at, integer_in, non_empty, one_of, policies, volumes,
    with_warnings,
};
use crate::definition::*;
use crate::pod::NodeTerm;
use crate::{Given, Grant, Reach};

const MOST_DEVICES_IN_SLICE: usize = 128;
const LONGEST_DOCUMENT: usize = 256 << 10;
const OF_A_PRIORITY: &str =
    "apiVersion kind metadata value globalDefault description preemptionPolicy";

/// `None` if it is of another kind.
pub(super) fn read(object: &Field, kind: &str, context: Context) -> Result<Option<Definition>> {
    let stated_group = api_group(object)?;
    let is_meant = |(own, group, _): &(&str, &str, bool)| {
        *own == kind && stated_group.is_none_or(|stated| stated == *group)
    };
    if !KINDS.iter().any(is_meant) {
        return Ok(None);
    }
    let metadata = object.require("metadata")?;
    let (namespace, name) =
        (super::namespace_of(&metadata, context)?, metadata.require("name")?.parse()?);
    let Some(key) = DefinitionKey::new(kind, &namespace, name) else { return Ok(None) };
    let (body, warnings) = with_warnings(object, |object| body(object, &key))?;
    Ok(Some(Definition { key, body, warnings }))
}

fn body(object: &Field, key: &DefinitionKey) -> Result<Body> {
    let is_flat = object.text_of("apiVersion")?.is_some_and(|it| it.ends_with("/v1beta1"));
    Ok(match key.kind.as_str() {
        LIMIT_RANGE => Body::Limits(policies::limit_range(object)?.into()),
        RUNTIME_CLASS => Body::Runtime(policies::runtime_class(object)?.into()),
        VOLUME => Body::Volume(volumes::persistent_volume(object)?.into()),
        VOLUME_CLAIM => Body::VolumeClaim(volumes::claim(object)?.into()),
        PRIORITY_CLASS => priority(object)?,
        DEVICE_CLASS => Body::Class(object.get("spec")?.map_or(Ok(Vec::new()), |spec| {
            spec.allow_only(&["selectors", "config", "extendedResourceName"])?;
            ignore_alpha(&spec, &["extendedResourceName"])?;
            selectors(&spec)
        })?),
        SLICE => Body::Slice(slice(&object.require("spec")?)?.into()),
        CLAIM => Body::Claim(
            claim_spec(&object.require("spec")?, is_flat)?.into(),
            allocation(object, key)?,
        ),
        CLAIM_TEMPLATE => {
            let spec = object.require("spec")?;
            spec.allow_only(&["metadata", "spec"])?;
            Body::ClaimTemplate(claim_spec(&spec.require("spec")?, is_flat)?.into())
        }
        _ => match object.require("spec")?.to_json().to_string() {
            json if json.len() <= LONGEST_DOCUMENT => Body::Document(json.into()),
            _ => return Err(object.error(format!("is over {} KiB", LONGEST_DOCUMENT >> 10))),
        },
    })
}

pub(super) fn never_preempts(owner: &Field) -> Result<bool> {
    let policy = non_empty(owner, "preemptionPolicy")?;
    Ok(policy.map(|it| one_of(&it, &["Never", "PreemptLowerPriority"])).transpose()?
        == Some("Never"))
}

pub(super) fn priority_under(owner: &Field, key: &str) -> Result<Option<i32>> {
    owner.get(key)?.map(|value| integer_in(&value, i32::MIN, i32::MAX)).transpose()
}

fn priority(object: &Field) -> Result<Body> {
    fields::check(object, OF_A_PRIORITY)?;
    Ok(Body::Priority {
        value: priority_under(object, "value")?.unwrap_or(0),
        is_default: flag_at(object, "globalDefault")?,
        never_preempts: never_preempts(object)?,
    })
}

pub(super) fn node_terms(selector: &Field) -> Result<Vec<NodeTerm>> {
    Reader::new(false, true).list(selector, "nodeSelectorTerms", Reader::node_term)
}

/// A driver's or a pool's name.
fn name_under(parent: &Field, key: &'static str) -> Result<ArcStr> {
    let field = parent.require(key)?;
    let check = |part: &str| part.to_ascii_lowercase().parse::<Name>().map(drop);
    field.text()?.split('/').try_for_each(check).map_err(|why| field.error(why))?;
    Ok(field.text()?.into())
}

fn slice(spec: &Field) -> Result<Slice> {
    let known =
        "driver pool nodeName nodeSelector allNodes devices perDeviceNodeSelection sharedCounters";
    spec.allow_only(&Vec::from_iter(known.split(' ')))?;
    ignore_alpha(spec, &["perDeviceNodeSelection", "sharedCounters"])?;
    let is_everywhere = flag_at(spec, "allNodes")?;
    let reach = match (non_empty(spec, "nodeName")?, spec.get("nodeSelector")?, is_everywhere) {
        (Some(node), None, false) => Reach { node: Some(node.parse()?), selectors: Vec::new() },
        (None, Some(selector), false) => {
            Reach { node: None, selectors: vec![node_terms(&selector)?] }
        }
        (None, None, true) => Reach::default(),
        // It takes an alpha feature to say more, so such a slice reaches no node.
        (None, None, false) if spec.get("perDeviceNodeSelection")?.is_some() => {
            Reach { node: None, selectors: vec![Vec::new()] }
        }
        _ => return Err(spec.error("needs exactly one of nodeName, nodeSelector and allNodes")),
    };
    let (driver, pool, mut names) =
        (name_under(spec, "driver")?, spec.require("pool")?, BTreeSet::new());
    let device = |item: &_| Ok((own_name(item, &mut names)?, traits(item, driver.clone())?));
    let devices = at_most(spec, "devices", MOST_DEVICES_IN_SLICE)?
        .iter()
        .map(device)
        .collect::<Result<_>>()?;
    Ok(Slice {
        driver,
        pool: name_under(&pool, "name")?,
        generation: pool.get("generation")?.map_or(Ok(0), |number| number.integer())?,
        slice_count: integer_in(&pool.require("resourceSliceCount")?, 1, i32::MAX)? as usize,
        reach,
        devices,
    })
}

fn traits(device: &Field, driver: ArcStr) -> Result<Traits> {
    let (device, mut traits) =
        (device.get("basic")?.unwrap_or(device.clone()), Traits::of_driver(driver));
    let alpha = "consumesCounters taints allowMultipleAllocations bindsToNode bindingConditions bindingFailureConditions";
    ignore_alpha(&device, &Vec::from_iter(alpha.split(' ')))?;
    let entries =
        |key| device.get(key)?.map_or(Ok(Vec::new()), |map| map.entries().map(Vec::from_iter));
    let (attributes, capacity) = (entries("attributes")?, entries("capacity")?);
    if attributes.len() + capacity.len() > MOST_PER_CLAIM {
        return Err(device.error(format!("has over {MOST_PER_CLAIM} attributes and capacities")));
    }
    for (name, field) in attributes {
        check_attribute_name(name, false, &field)?;
        let value = match &Vec::from_iter(field.entries()?)[..] {
            [("bool", value)] => Attribute::Bool(value.boolean()?),
            [("int", value)] => Attribute::Int(value.integer()?),
            [("string", value)] => Attribute::Text(value.text()?.into()),
            [("version", value)] => Attribute::Version(value.text()?.into()),
            _ => return Err(field.error("needs exactly one of bool, int, string and version")),
        };
        traits.set(name, value);
    }
    for (name, field) in capacity {
        check_attribute_name(name, false, &field)?;
        traits.set(name, Attribute::Amount(field.require("value")?.parse()?));
    }
    Ok(traits)
}

fn allocation(claim: &Field, key: &DefinitionKey) -> Result<Option<Grant>> {
    let Some(allocation) = super::at(claim, "status.allocation")? else { return Ok(None) };
    let given = |result: &Field| {
        Ok(Given {
            request: name_under(result, "request")?,
            driver: name_under(result, "driver")?,
            pool: name_under(result, "pool")?,
            device: name_under(result, "device")?,
            is_admin: flag_at(result, "adminAccess")?,
            ..Given::default()
        })
    };
    let results = allocation
        .get("devices")?
        .map_or(Ok(Vec::new()), |it| at_most(&it, "results", MOST_PER_CLAIM))?;
    let selector =
        allocation.get("nodeSelector")?.map(|selector| node_terms(&selector)).transpose()?;
    let title = format!("{}/{}", key.namespace.as_deref().unwrap_or_default(), key.name);
    Ok(Some(Grant {
        claim: ArcStr::new(),
        devices: results.iter().map(given).collect::<Result<_>>()?,
        shared: Some((
            title.into(),
            Reach { node: None, selectors: selector.into_iter().collect() },
        )),
        mount: None,
    }))
}

impl From<Definition> for super::Object {
    fn from(definition: Definition) -> Self {
        Self::Definition(Arc::new(definition))
    }
}
