//! A change of a node, in words.

use std::collections::BTreeSet;

use muster_hardware::{event, finding_in_words};
use muster_model::text::quoted;
use muster_model::{ArcStr, Change, DEFAULT_HOLD, Hold, LabelKey, LabelValue, Mismatch, diff_maps};
use muster_proto::Timestamp;
use muster_proto::v1::{Finding, HardwareLoss, NodeEvent};

use super::{Cause, Claimant, Node, Origin};

const RAISED: &str = "raised";
const ENDED: &str = "ended";
const ACCEPTED: &str = "accepted";

pub fn events(old: Option<&Node>, new: Option<&Node>, origin: &Origin) -> Vec<NodeEvent> {
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (None, Some(new)) => {
            let findings = new.findings.standing().map(|it| of_finding(&it, RAISED, &it.severity));
            let mismatches = new.derived.shortfalls().map(|it| of_mismatch(it, RAISED));
            return [of_node("registered", "registered")]
                .into_iter()
                .chain(findings)
                .chain(mismatches)
                .collect();
        }
        (_, None) => return vec![of_node("deleted", "deleted")],
    };
    let mut events = standing(old, new, origin);
    if Node::sections_not_in(Some(new), Some(old)).next().is_some() {
        events.extend(muster_hardware::events(&old.machine(), &new.machine()));
    }
    events.extend(drift(old, new, origin));
    events.extend(findings(old, new, origin));
    let [before, after] = [old, new].map(|node| node.derived.shortfalls());
    let ended = before.clone().filter(|old| {
        after.clone().all(|new| (&new.spec, &new.requirement) != (&old.spec, &old.requirement))
    });
    events.extend(ended.map(|it| of_mismatch(it, ENDED)));
    events.extend(
        after.filter(|new| before.clone().all(|old| old != *new)).map(|it| of_mismatch(it, RAISED)),
    );
    events.extend(
        diff_maps(&old.operator.annotations, &new.operator.annotations)
            .into_iter()
            .map(of_annotation),
    );
    events
}

fn of_node(action: &str, description: impl Into<String>) -> NodeEvent {
    event("node", action, description.into())
}

fn of_finding(finding: &Finding, action: &str, opening: &str) -> NodeEvent {
    let (device, serial) = (finding.device.clone(), finding.serial.clone());
    let part = match finding.check.split(['-', '/']).next().unwrap_or_default() {
        part @ ("gpu" | "disk" | "memory") => part,
        "nvme" => "disk",
        "pcie" => "pci",
        "link" => "nic",
        _ => "",
    };
    let description = format!("{opening}: {}", finding_in_words(finding));
    NodeEvent { part: part.into(), device, serial, ..event("finding", action, description) }
}

fn of_loss(loss: &HardwareLoss, action: &str, opening: &str) -> NodeEvent {
    let part = match &*loss.kind {
        "link" => "nic",
        "pcie" => "pci",
        kind => kind,
    };
    let (part, device, serial) = (part.into(), loss.device.clone(), loss.serial.clone());
    NodeEvent {
        part,
        device,
        serial,
        ..event("drift", action, format!("{opening}: {}", loss.message))
    }
}

fn of_mismatch(mismatch: &Mismatch, action: &str) -> NodeEvent {
    let description = match action {
        RAISED => format!("falls short of {mismatch}"),
        _ => format!("no longer falls short of {}", mismatch.title()),
    };
    NodeEvent { device: mismatch.title(), ..event("spec", action, description) }
}

fn of_annotation(Change { key, old, new }: Change<LabelKey, ArcStr>) -> NodeEvent {
    let (action, description) = match (old.as_deref().map(quoted), new.as_deref().map(quoted)) {
        (Some(was), Some(is)) => ("changed", format!("annotation {key}: {was} -> {is}")),
        (None, Some(is)) => ("added", format!("annotation +{key}={is}")),
        (_, None) => ("removed", format!("annotation -{key}")),
    };
    NodeEvent { device: key.to_string(), ..event("annotation", action, description) }
}

fn standing(old: &Node, new: &Node, origin: &Origin) -> Vec<NodeEvent> {
    let (mut events, mut sentences) = (Vec::new(), Vec::new());
    match (old.unreachable, new.unreachable) {
        (false, true) => events.push(of_node("unreachable", "unreachable")),
        (true, false) => events.push(of_node("reachable", "reachable again")),
        _ => {}
    }
    if old.operator != new.operator {
        events.extend(holds(old, new));
    }
    let [were_held, held] = [old, new].map(|node| &node.derived.held_taints);
    let newly_held = held.iter().filter(|taint| !were_held.contains(taint));
    sentences.extend(
        newly_held.map(|taint| format!("the breaker holds back the taint {}", taint.value)),
    );
    for change in diff_maps(&old.operator.reserved, &new.operator.reserved) {
        let [was, is] = [change.old, change.new].map(Option::unwrap_or_default);
        sentences.push(format!("reserved {} {was} -> {is}", change.key));
    }
    let (old_resources, new_resources) =
        (&old.derived.extended_resources, &new.derived.extended_resources);
    for change in diff_maps(old_resources, new_resources) {
        let [was, is] = [change.old, change.new].map(|it| it.map_or("0".into(), |it| it.value));
        sentences.extend((was != is).then(|| format!("resource {} {was} -> {is}", change.key)));
    }
    let is_gone =
        |old: &&Claimant| new.claimants.iter().all(|it| it.fingerprint != old.fingerprint);
    for claimant in old.claimants.iter().filter(is_gone).filter(|_| origin.cause == Cause::OPERATOR)
    {
        sentences.push(format!("handed over to the machine at {}", claimant.address));
    }
    for claimant in &new.claimants {
        if !old.claimants.iter().any(|known| known.fingerprint == claimant.fingerprint) {
            sentences
                .push(format!("another machine, at {}, was refused this name", claimant.address));
        }
    }
    events.extend(sentences.into_iter().map(|words| of_node("changed", words)));
    events
}

fn drift(old: &Node, new: &Node, origin: &Origin) -> Vec<NodeEvent> {
    if old.baseline == new.baseline {
        return Vec::new();
    }
    let [before, after] = [old, new].map(|node| node.baseline.losses().collect::<Vec<_>>());
    let messages: BTreeSet<_> = before.iter().map(|loss| &loss.message).collect();
    let raised = after.iter().filter(|loss| !messages.contains(&loss.message));
    // A loss that is only worded anew keeps its time, and has not been repaired.
    let standing: BTreeSet<_> = after.iter().map(|loss| (&loss.device, &loss.kind)).collect();
    let reworded: BTreeSet<_> = raised.clone().map(|loss| loss.since_time).collect();
    let ended = before.iter().filter(|loss| {
        !standing.contains(&(&loss.device, &loss.kind)) && !reworded.contains(&loss.since_time)
    });
    let (action, outcome) =
        if origin.cause == Cause::OPERATOR { (ACCEPTED, ACCEPTED) } else { (ENDED, "repaired") };
    let ended = ended.map(|loss| of_loss(loss, action, outcome));
    ended.chain(raised.map(|loss| of_loss(loss, RAISED, "drift"))).collect()
}

fn holds(old: &Node, new: &Node) -> Vec<NodeEvent> {
    let sentence = |change: Change<LabelValue, Hold>| {
        let name = if change.key.as_str() == DEFAULT_HOLD {
            String::new()
        } else {
            format!(" (hold {})", change.key)
        };
        match change.new.map(|hold| hold.until) {
            Some(Some(seconds)) => of_node(
                "cordoned",
                format!("cordoned{name} until {}", Timestamp { seconds, nanos: 0 }),
            ),
            Some(None) => of_node("cordoned", format!("cordoned{name}")),
            None if new.operator.unschedulable => {
                of_node("changed", format!("hold {} lifted; still cordoned", change.key))
            }
            None => of_node("uncordoned", format!("uncordoned{name}")),
        }
    };
    diff_maps(&old.operator.holds(), &new.operator.holds()).into_iter().map(sentence).collect()
}

fn findings(old: &Node, new: &Node, origin: &Origin) -> Vec<NodeEvent> {
    if old.findings == new.findings {
        return Vec::new();
    }
    let [before, after] = [old, new].map(|node| node.findings.standing().collect::<Vec<_>>());
    let goes_on = |a: &Finding, b: &Finding| {
        (&a.check, &a.device, a.since_time) == (&b.check, &b.device, b.since_time)
    };
    let outcome = if origin.cause == Cause::OPERATOR { ACCEPTED } else { ENDED };
    let ended = before.iter().filter(|old| !after.iter().any(|new| goes_on(old, new)));
    let ended = ended.map(|finding| of_finding(finding, outcome, outcome));
    let raised = after.iter().filter_map(|new| {
        let again = match before.iter().find(|old| goes_on(old, new)) {
            Some(old) if (&old.severity, &old.message) != (&new.severity, &new.message) => "",
            Some(old) if old.episode != new.episode => " again",
            Some(_) => return None,
            None => "",
        };
        Some(of_finding(new, RAISED, &format!("{}{again}", new.severity)))
    });
    ended.chain(raised).collect()
}
