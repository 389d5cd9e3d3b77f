//! A change of a node, in words.

use std::collections::BTreeSet;

use muster_hardware::finding_in_words;
use muster_model::{Change, DEFAULT_HOLD, Hold, LabelValue, diff_maps};
use muster_proto::Timestamp;
use muster_proto::v1::{Finding, NodeEvent};

use super::{Cause, Claimant, Node, Origin};

pub fn events(old: Option<&Node>, new: Option<&Node>, origin: &Origin) -> Vec<NodeEvent> {
    let of_node = |description| NodeEvent { subject: "node".into(), description };
    let of_finding = |description| NodeEvent { subject: "finding".into(), description };
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (None, new) => {
            let first = new.into_iter().flat_map(|node| node.findings.standing());
            let first =
                first.map(|it| of_finding(format!("{}: {}", it.severity, finding_in_words(&it))));
            return [of_node("registered".into())].into_iter().chain(first).collect();
        }
        (_, None) => return vec![of_node("deleted".into())],
    };
    let mut events: Vec<_> = standing(old, new, origin).into_iter().map(of_node).collect();
    if Node::sections_not_in(Some(new), Some(old)).next().is_some() {
        events.extend(muster_hardware::events(&old.machine(), &new.machine()));
    }
    let of_drift = |description| NodeEvent { subject: "drift".into(), description };
    events.extend(drift(old, new, origin).into_iter().map(of_drift));
    events.extend(findings(old, new, origin).into_iter().map(of_finding));
    events
}

fn standing(old: &Node, new: &Node, origin: &Origin) -> Vec<String> {
    let mut sentences = Vec::new();
    if old.unreachable != new.unreachable {
        sentences.push(if new.unreachable { "unreachable" } else { "reachable again" }.into());
    }
    if old.operator != new.operator {
        sentences.extend(holds(old, new));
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
    sentences
}

fn drift(old: &Node, new: &Node, origin: &Origin) -> Vec<String> {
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
    let outcome = if origin.cause == Cause::OPERATOR { "accepted" } else { "repaired" };
    let ended = ended.map(|loss| format!("{outcome}: {}", loss.message));
    ended.chain(raised.map(|loss| format!("drift: {}", loss.message))).collect()
}

fn holds(old: &Node, new: &Node) -> Vec<String> {
    let sentence = |change: Change<LabelValue, Hold>| {
        let name = if change.key.as_str() == DEFAULT_HOLD {
            String::new()
        } else {
            format!(" (hold {})", change.key)
        };
        match change.new.map(|hold| hold.until) {
            Some(Some(seconds)) => {
                format!("cordoned{name} until {}", Timestamp { seconds, nanos: 0 })
            }
            Some(None) => format!("cordoned{name}"),
            None if new.operator.unschedulable => {
                format!("hold {} lifted; still cordoned", change.key)
            }
            None => format!("uncordoned{name}"),
        }
    };
    diff_maps(&old.operator.holds(), &new.operator.holds()).into_iter().map(sentence).collect()
}

fn findings(old: &Node, new: &Node, origin: &Origin) -> Vec<String> {
    if old.findings == new.findings {
        return Vec::new();
    }
    let [before, after] = [old, new].map(|node| node.findings.standing().collect::<Vec<_>>());
    let goes_on = |a: &Finding, b: &Finding| {
        (&a.check, &a.device, a.since_time) == (&b.check, &b.device, b.since_time)
    };
    let outcome = if origin.cause == Cause::OPERATOR { "accepted" } else { "ended" };
    let ended = before.iter().filter(|old| !after.iter().any(|new| goes_on(old, new)));
    let ended = ended.map(|finding| format!("{outcome}: {}", finding_in_words(finding)));
    let raised = after.iter().filter_map(|new| {
        let again = match before.iter().find(|old| goes_on(old, new)) {
            Some(old) if (&old.severity, &old.message) != (&new.severity, &new.message) => "",
            Some(old) if old.episode != new.episode => " again",
            Some(_) => return None,
            None => "",
        };
        Some(format!("{}{again}: {}", new.severity, finding_in_words(new)))
    });
    ended.chain(raised).collect()
}
