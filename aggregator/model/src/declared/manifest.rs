//! Reads a Kubernetes `Node`.

use super::{Declaration, read_serial};
use crate::yaml::{Error, Field, Result};
use crate::{LabelKey, Name, Taint};

/// Names a machine by its serial. It is not stored as an annotation.
pub const SERIAL_ANNOTATION: &str = "muster/serial";
const METADATA_FIELDS: &str = "name namespace labels annotations resourceVersion uid generation \
    creationTimestamp deletionTimestamp deletionGracePeriodSeconds managedFields finalizers ownerReferences selfLink";
const SPEC_FIELDS: [&str; 7] =
    ["taints", "unschedulable", "podCIDR", "podCIDRs", "providerID", "configSource", "externalID"];
/// What programs measure and write to Nodes. As operators' entries, these would outlive the facts.
const MEASURED: [&str; 11] = [
    "node.kubernetes.io",
    "kubernetes.io",
    "beta.kubernetes.io",
    "alpha.kubernetes.io",
    "volumes.kubernetes.io",
    "kubectl.kubernetes.io",
    "nvidia.com",
    "amd.com",
    "intel.com",
    "habana.ai",
    "muster",
];

/// Whether an object is meant to be a `Node`.
pub fn is_node(object: &Field) -> bool {
    let text = |key| object.text_of(key).ok().flatten().unwrap_or_default();
    // Other API groups have kinds of this name.
    text("kind").eq_ignore_ascii_case("Node") && !text("apiVersion").contains('/')
}

fn is_measured(key: &LabelKey) -> bool {
    let is_under = |prefix: &str, domain: &&str| {
        prefix == *domain
            || *domain != "kubernetes.io"
                && prefix.strip_suffix(domain).is_some_and(|it| it.ends_with('.'))
    };
    key.prefix().is_some_and(|prefix| MEASURED.iter().any(|domain| is_under(prefix, domain)))
}

/// Adds what is passed over to `warnings`.
pub fn read_node(object: &Field, warnings: &mut Vec<Error>) -> Result<Declaration> {
    object.allow_only(&["apiVersion", "kind", "metadata", "spec", "status"])?;
    let metadata = object.require("metadata")?;
    metadata.allow_only(&METADATA_FIELDS.split_whitespace().collect::<Vec<_>>())?;
    let mut node = Declaration { line: object.line(), ..Declaration::default() };
    let settings = &mut node.settings;
    for (key, value) in entries(&metadata, "labels")? {
        settings.labels.insert(key, value.parse()?);
    }
    for (key, value) in entries(&metadata, "annotations")? {
        match key.as_str() {
            SERIAL_ANNOTATION => {
                node.serial = Some(read_serial(value.text()?).map_err(|why| value.error(why))?)
            }
            _ => drop(settings.annotations.insert(key, value.text()?.into())),
        }
    }
    if node.serial.is_none() || metadata.get("name")?.is_some() {
        let name = metadata.require("name")?;
        node.name = Some(Name::of_host(name.text()?).map_err(|why| name.error(why))?);
    }
    if let Some(spec) = object.get("spec")? {
        spec.allow_only(&SPEC_FIELDS)?;
        for field in spec.items_of("taints")? {
            let taint = read_taint(&field)?;
            if settings.taints.iter().any(|other| other.same_slot(&taint)) {
                return Err(field.error("an earlier taint has the same key and effect"));
            }
            settings.taints.push(taint);
        }
        if let Some(field) = spec.get("unschedulable")?
            && field.boolean()?
        {
            warnings.push(field.error("is not applied; use `muster cordon`, or a taint"));
        }
    }
    if metadata.get("uid")?.is_some() {
        let count = settings.slots().count();
        settings.labels.retain(|key, _| !is_measured(key));
        settings.annotations.retain(|key, _| !is_measured(key));
        settings.taints.retain(|taint| {
            taint.key.prefix().is_none_or(|it| !it.ends_with("node.kubernetes.io"))
        });
        if let skipped @ 1.. = count - settings.slots().count() {
            let message = format!(
                "came from a cluster, so {skipped} entries that programs keep up to date are left out"
            );
            warnings.push(metadata.error(message));
        }
    }
    Ok(node)
}

fn entries<'a>(metadata: &Field<'a>, name: &str) -> Result<Vec<(LabelKey, Field<'a>)>> {
    let Some(map) = metadata.get(name)? else { return Ok(Vec::new()) };
    let read = |(key, value): (&str, Field<'a>)| match key.parse() {
        Ok(_) if value.is_null() => {
            Err(value.error("has no value; write \"\" for an empty one, or take the line out"))
        }
        Ok(key) => Ok((key, value)),
        Err(why) => Err(value.error(why)),
    };
    map.entries()?.map(read).collect()
}

fn read_taint(field: &Field) -> Result<Taint> {
    field.allow_only(&["key", "value", "effect", "timeAdded"])?;
    Ok(Taint {
        key: field.require("key")?.parse()?,
        value: field.get("value")?.map(|value| value.parse()).transpose()?.unwrap_or_default(),
        effect: field.require("effect")?.parse()?,
    })
}
