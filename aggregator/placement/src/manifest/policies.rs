//! Reads the objects by which admission changes or refuses a pod.

use muster_model::Test;
use muster_model::yaml::{Field, Result};

use super::resources::any_amounts;
use super::selectors::labels;
use super::{Reader, at, fields, items_at, one_of, text_at};
use crate::admission::quota::Usage;
use crate::admission::{Bounds, LimitRange, Quota, RuntimeClass};

pub(super) fn limit_range(object: &Field) -> Result<LimitRange> {
    object.allow_only(&["apiVersion", "kind", "metadata", "spec"])?;
    object.get("spec")?.map(|spec| spec.allow_only(&["limits"])).transpose()?;
    let mut range = LimitRange::default();
    for item in items_at(object, "spec.limits")? {
        item.allow_only(&[
            "type",
            "min",
            "max",
            "default",
            "defaultRequest",
            "maxLimitRequestRatio",
        ])?;
        let read = |key| any_amounts(item.get(key)?);
        let bounds =
            Bounds { min: read("min")?, max: read("max")?, ratio: read("maxLimitRequestRatio")? };
        let kind = item.require("type")?;
        // Extensions of Kubernetes have types of their own.
        if kind.text()?.contains('/') {
            continue;
        }
        match one_of(&kind, &["Container", "Pod", "PersistentVolumeClaim"])? {
            "Container" => {
                // The most stands in for the default limit, and that or the least for the default request.
                range.default_limits =
                    bounds.max.clone().into_iter().chain(read("default")?).collect();
                let fallbacks = bounds.min.clone().into_iter().chain(range.default_limits.clone());
                range.default_requests = fallbacks.chain(read("defaultRequest")?).collect();
                range.container = bounds;
            }
            "Pod" => range.pod = bounds,
            _ => range.volume_claim = bounds,
        }
    }
    Ok(range)
}

pub(super) fn runtime_class(object: &Field) -> Result<RuntimeClass> {
    fields::allow_only(
        object,
        &["apiVersion", "kind", "metadata", "handler", "overhead", "scheduling"],
    )?;
    let (mut class, mut reader) = (RuntimeClass::default(), Reader::new(false, false));
    if let Some(overhead) = object.get("overhead")? {
        overhead.allow_only(&["podFixed"])?;
        class.overhead = reader.amounts(&overhead, "podFixed")?;
    }
    if let Some(scheduling) = object.get("scheduling")? {
        scheduling.allow_only(&["nodeSelector", "tolerations"])?;
        class.node_selector = labels(&scheduling, "nodeSelector")?;
        class.tolerations = reader.list(&scheduling, "tolerations", Reader::toleration)?;
    }
    Ok(class)
}

pub(super) fn quota(object: &Field) -> Result<Quota> {
    let usage = |path| -> Result<Option<Usage>> {
        let read =
            |map: Field| map.entries()?.map(|(name, it)| Ok((name.into(), it.parse()?))).collect();
        at(object, path)?.map(read).transpose()
    };
    let mut quota = Quota {
        hard: usage("spec.hard")?.unwrap_or_default(),
        used: usage("status.used")?,
        ..Quota::default()
    };
    for scope in items_at(object, "spec.scopes")? {
        quota.scopes.push((scope.text()?.into(), Test::Exists));
    }
    for scope in items_at(object, "spec.scopeSelector.matchExpressions")? {
        let values = scope.items_of("values")?.iter().filter_map(|it| it.parse().ok()).collect();
        let test = match one_of(
            &scope.require("operator")?,
            &["In", "NotIn", "Exists", "DoesNotExist"],
        )? {
            "In" => Test::In(values),
            "NotIn" => Test::NotIn(values),
            "Exists" => Test::Exists,
            _ => Test::DoesNotExist,
        };
        quota.scopes.push((text_at(&scope, "scopeName")?.into(), test));
    }
    Ok(quota)
}
