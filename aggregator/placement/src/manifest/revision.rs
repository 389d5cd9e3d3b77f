//! Tells one revision of a template from another, and makes up the labels that its controller adds.

use muster_model::yaml::{self, Field, Result};
use muster_model::{LabelKey, LabelValue, Labels, Quantity};
use serde_json::Value;
use sha2::{Digest, Sha256};

use super::{flag_at, text_at};
use crate::Kind;
use crate::template::{COMPLETION_INDEX, POD_INDEX, POD_NAME, REVISION_HASH, TEMPLATE_HASH};

/// What the API server fills in, as `FIELD=VALUE`.
const DEFAULTS: &str = "restartPolicy=Always dnsPolicy=ClusterFirst schedulerName=default-scheduler \
    terminationGracePeriodSeconds=30 terminationMessagePath=/dev/termination-log terminationMessagePolicy=File \
    protocol=TCP defaultMode=420 defaultMode=0644 apiVersion=v1 scheme=HTTP timeoutSeconds=1 periodSeconds=10 \
    successThreshold=1 failureThreshold=3 initialDelaySeconds=0 volumeMode=Filesystem expirationSeconds=3600 \
    divisor=0 path=/ iscsiInterface=default pool=rbd user=admin keyring=/etc/ceph/keyring allocationMode=ExactCount";
/// What is left out of a template that is stored, or is in it without its author's doing.
const UNWRITTEN: [&str; 5] = [
    "creationTimestamp",
    "serviceAccount",
    "kubectl.kubernetes.io/restartedAt",
    TEMPLATE_HASH,
    "$patch",
];
/// Under these, names and values are the user's own.
const FREE_FORM: [&str; 4] = ["labels", "annotations", "nodeSelector", "matchLabels"];

/// Empty for a kind that has no revisions.
pub(super) fn fingerprint(kind: Kind, template: &Field) -> LabelValue {
    if !matches!(kind, Kind::Deployment | Kind::StatefulSet | Kind::DaemonSet) {
        return LabelValue::default();
    }
    let mut template = template.to_json();
    strip_defaults("", &mut template);
    template.sort_all_objects();
    let digest = Sha256::digest(template.to_string());
    String::from_iter(digest[..5].iter().map(|byte| format!("{byte:02x}")))
        .parse()
        .unwrap_or_default()
}

fn strip_defaults(parent: &str, value: &mut Value) {
    match value {
        Value::Array(items) => items.iter_mut().for_each(|item| strip_defaults(parent, item)),
        Value::Object(fields) => {
            let pull_policy = fields.get("image").and_then(Value::as_str).map(default_pull_policy);
            fields.retain(|key, inner| {
                strip_defaults(key, inner);
                let is_default = match inner {
                    Value::String(_) if FREE_FORM.contains(&parent) => false,
                    Value::String(text) if ["requests", "limits"].contains(&parent) => {
                        text.parse::<Quantity>().into_iter().for_each(|it| *text = it.to_string());
                        false
                    }
                    Value::String(text) => {
                        let mut defaults = DEFAULTS.split(' ').filter_map(|it| it.split_once('='));
                        text.is_empty()
                            || (key != "value" && yaml::boolean(text) == Some(false))
                            || defaults.any(|it| it == (key, text))
                            || (key == "imagePullPolicy" && pull_policy == Some(text))
                    }
                    Value::Array(items) => items.is_empty(),
                    Value::Object(fields) => fields.is_empty() && !key.ends_with("Selector"),
                    _ => true,
                };
                !is_default && !UNWRITTEN.contains(&key.as_str())
            });
        }
        _ => {}
    }
}

fn default_pull_policy(image: &str) -> &'static str {
    let name = image.rsplit('/').next().unwrap_or(image);
    if name.ends_with(":latest") || !name.contains(':') { "Always" } else { "IfNotPresent" }
}

/// The hashes get their real values as the pod is admitted, and those that number a replica as it is placed.
pub(super) fn stamps(object: &Field, kind: Kind) -> Result<Labels> {
    const JOB_UID: [&str; 2] = ["controller-uid", "batch.kubernetes.io/controller-uid"];
    let mut keys = Vec::new();
    match kind {
        Kind::Deployment => keys.push(TEMPLATE_HASH),
        Kind::StatefulSet => keys.extend([REVISION_HASH, POD_NAME, POD_INDEX]),
        Kind::DaemonSet => keys.extend([REVISION_HASH, "pod-template-generation"]),
        Kind::Job | Kind::CronJob => {
            let spec = if kind == Kind::Job { "spec" } else { "spec.jobTemplate.spec" };
            if !flag_at(object, &format!("{spec}.manualSelector"))? {
                keys.extend(JOB_UID);
            }
            if text_at(object, &format!("{spec}.completionMode"))? == "Indexed" {
                keys.push(COMPLETION_INDEX);
            }
            if kind == Kind::CronJob {
                keys.extend(["job-name", "batch.kubernetes.io/job-name"]);
            }
        }
        _ => {}
    }
    // One workload's made-up value must not be another's.
    let own = format!("{:.40}-new", text_at(object, "metadata.name")?)
        .parse()
        .unwrap_or(LabelValue::literal("new"));
    Ok(keys.into_iter().map(|key| (LabelKey::literal(key), own.clone())).collect())
}
