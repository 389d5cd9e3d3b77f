//! The verdict on a controller: on a pod of it that waits, and on the one that it has not made.

use anyhow::Result;
use muster_placement::Kind;
use serde_json::{Value, json};

use super::pod::{self, condition, fit, text};
use super::snapshot::Placed;
use super::{Source, Verdict};

pub async fn judge(source: &Source, kind: Kind, mut object: Value) -> Result<Verdict> {
    let title = format!("{}/{}", kind.as_str().to_lowercase(), text(&object, "/metadata/name"));
    let selector: k8s_openapi::apimachinery::pkg::apis::meta::v1::LabelSelector =
        serde_json::from_value(object["spec"]["selector"].clone())?;
    let mut pods = source.pods(&kube::core::Selector::try_from(selector)?.to_string()).await?;
    pods.retain(|pod| pod["metadata"]["deletionTimestamp"].is_null());
    let (made, wanted) = (pods.len(), wanted(kind, &object));
    pods.retain(|pod| pod["status"]["phase"] == "Pending");
    let summary = format!(
        "{title} has {made} of {wanted} pods, of which {} Pending",
        match pods.len() {
            1 => "1 is".into(),
            count => format!("{count} are"),
        }
    );

    let failure = condition(&object, "ReplicaFailure")
        .map(|it| format!("its controller says: {}", text(it, "/message")));
    let is_short = made < wanted || failure.is_some();
    let mut notes = match failure {
        None if is_short => Vec::from_iter(source.last_warning(&object).await),
        failure => Vec::from_iter(failure),
    };
    let mut verdict = match pods.into_iter().min_by_key(|pod| pod["spec"]["nodeName"].is_string()) {
        Some(pod) => pod::judge(source, pod).await?,
        None if object["spec"]["suspend"] == true => {
            Verdict { stuck: true, summary: vec!["It is suspended".into()], ..Verdict::default() }
        }
        // A DaemonSet's pods are each for one node, and its controller says which it could not make.
        None if !is_short || kind == Kind::DaemonSet => Verdict::default(),
        None => {
            let index = source.index(&mut notes).await?;
            object["spec"][if kind == Kind::Job { "parallelism" } else { "replicas" }] = json!(1);
            let Placed { answer, is_forbidden, .. } = source.place(&index, &object)?;
            let outcome = if is_forbidden { "cannot be created".into() } else { fit(&answer) };
            Verdict {
                summary: vec![format!("Its next pod {outcome}")],
                placement: Some(answer),
                ..Verdict::default()
            }
        }
    };
    verdict.stuck |= is_short;
    verdict.summary.insert(0, summary);
    verdict.notes.append(&mut notes);
    Ok(verdict)
}

/// How many pods it should have now.
fn wanted(kind: Kind, object: &Value) -> usize {
    let number = |pointer| object.pointer(pointer).and_then(Value::as_u64).map(|it| it as usize);
    let has = |kind| condition(object, kind).is_some_and(|it| it["status"] == "True");
    match kind {
        Kind::DaemonSet => number("/status/desiredNumberScheduled").unwrap_or(0),
        Kind::Job if has("Complete") || has("Failed") => 0,
        Kind::Job => {
            let done = number("/status/succeeded").unwrap_or(0);
            // Without a number of completions, one success ends the making of pods.
            let left = number("/spec/completions")
                .map_or(if done > 0 { 0 } else { usize::MAX }, |it| it.saturating_sub(done));
            number("/spec/parallelism").unwrap_or(1).min(left)
        }
        _ => number("/spec/replicas").unwrap_or(1),
    }
}
