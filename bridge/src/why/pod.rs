//! The verdict on one pod.

use anyhow::Result;
use muster_fleet::placing::report::{NAMES_SHOWN, some_of};
use muster_proto::v1::PlaceResponse;
use serde_json::{Value, json};

use super::snapshot::Placed;
use super::{Source, Verdict};

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

pub fn condition<'a>(object: &'a Value, kind: &str) -> Option<&'a Value> {
    object["status"]["conditions"].as_array()?.iter().find(|it| it["type"] == kind)
}

/// `fits 2 nodes (a, b)`, or what stands in its place.
pub fn fit(answer: &PlaceResponse) -> String {
    let (count, best) =
        (answer.feasible_count as usize, answer.candidates.iter().take(NAMES_SHOWN));
    match answer.placed_replicas {
        _ if !answer.missing_kinds.is_empty() => {
            format!("cannot be judged without {}", answer.missing_kinds.join(", "))
        }
        0 => "fits nowhere".into(),
        _ => format!(
            "fits {} ({})",
            muster_units::count(count, "node"),
            some_of(best.map(|it| it.node.clone()), count)
        ),
    }
}

pub async fn judge(source: &Source, mut pod: Value) -> Result<Verdict> {
    // The items of a list do not say their kind.
    (pod["apiVersion"], pod["kind"]) = (json!("v1"), json!("Pod"));
    let title = format!("pod/{}", text(&pod, "/metadata/name"));
    let (node, phase) = (text(&pod, "/spec/nodeName"), text(&pod, "/status/phase"));
    if phase != "Pending" {
        let place = if node.is_empty() { String::new() } else { format!(", on {node}") };
        return Ok(Verdict {
            summary: vec![format!("{title} is not Pending: it is {phase}{place}")],
            ..Verdict::default()
        });
    } else if !node.is_empty() {
        let summary =
            vec![format!("{title} is Pending on {node}: it is scheduled, and has not started")];
        let notes = waiting_containers(&pod).chain(source.last_warning(&pod).await).collect();
        return Ok(Verdict { stuck: true, summary, placement: None, notes });
    }

    let mut notes = Vec::new();
    let index = source.index(&mut notes).await?;
    let Placed { workload, answer, .. } = source.place(&index, &pod)?;
    let (fits, scheduler) = (answer.placed_replicas > 0, text(&pod, "/spec/schedulerName"));
    let is_for_another = !["", "default-scheduler"].contains(&scheduler);
    let said = condition(&pod, "PodScheduled").map_or("", |it| text(it, "/message"));
    match text(&pod, "/status/nominatedNodeName") {
        "" => {}
        node => notes.push(format!(
            "the scheduler has nominated {node}, and waits for its victims there to end"
        )),
    }
    if is_for_another && said.is_empty() {
        notes.push(format!("no scheduler has looked at it; is {scheduler} running?"));
    } else if !said.is_empty() && (fits || !said.starts_with(&answer.message)) {
        notes.push(format!("at its last try the scheduler said: {said}"));
    }
    notes.extend(
        index
            .quota_against_another(&workload)
            .map(|why| format!("another pod like it would be refused: {why}")),
    );
    let summary =
        format!("{title} is Pending, {} {}", if fits { "but now" } else { "and" }, fit(&answer));
    Ok(Verdict {
        stuck: !fits || is_for_another,
        summary: vec![summary],
        placement: Some(answer),
        notes,
    })
}

fn waiting_containers(pod: &Value) -> impl Iterator<Item = String> {
    let lists =
        ["initContainerStatuses", "containerStatuses"].map(|list| pod["status"][list].as_array());
    lists.into_iter().flatten().flatten().filter_map(|status| {
        let words = ["reason", "message"].map(|key| status["state"]["waiting"][key].as_str());
        words[0]?;
        Some(format!(
            "the container {} waits: {}",
            text(status, "/name"),
            Vec::from_iter(words.into_iter().flatten()).join(": ")
        ))
    })
}
