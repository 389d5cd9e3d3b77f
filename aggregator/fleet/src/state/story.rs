//! A change of a node, in words.

use std::collections::BTreeSet;

use muster_model::diff_maps;
use muster_proto::v1::NodeEvent;

use super::{Cause, Claimant, Node, Origin};

pub fn events(old: Option<&Node>, new: Option<&Node>, origin: &Origin) -> Vec<NodeEvent> {
    let of_node = |description| NodeEvent { subject: "node".into(), description };
    let (old, new) = match (old, new) {
        (Some(old), Some(new)) => (old, new),
        (None, _) => return vec![of_node("registered".into())],
        (_, None) => return vec![of_node("deleted".into())],
    };
    let mut events: Vec<_> = standing(old, new, origin).into_iter().map(of_node).collect();
    if Node::sections_not_in(Some(new), Some(old)).next().is_some() {
        events.extend(muster_hardware::events(&old.machine(), &new.machine()));
    }
    let of_drift = |description| NodeEvent { subject: "drift".into(), description };
    events.extend(drift(old, new, origin).into_iter().map(of_drift));
    events
}

fn standing(old: &Node, new: &Node, origin: &Origin) -> Vec<String> {
    let mut sentences = Vec::new();
    if old.unreachable != new.unreachable {
        sentences.push(if new.unreachable { "unreachable" } else { "reachable again" }.into());
    }
    if old.operator.unschedulable != new.operator.unschedulable {
        sentences.push(if new.operator.unschedulable { "cordoned" } else { "uncordoned" }.into());
    }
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
