//! A plan as JSON merge patches.

use k8s_openapi::api::core::v1::Taint;
use muster_proto::Timestamp;
use serde_json::{Value, json};

use super::change::Change;
use super::conditions;
use super::entries::{Subject, taint_slot};
use super::node::Node;
use super::plan::Plan;

/// It names the version that was planned for, so it fails with 409 if anyone has written since.
#[derive(Debug)]
pub struct Patch {
    /// Whether it is for the `status` subresource.
    pub is_status: bool,
    /// Whether it is a strategic merge patch, which leaves the other items of a list alone.
    pub is_strategic: bool,
    pub body: Value,
    pub changes: Vec<Change>,
}

impl Patch {
    /// The next write of a plan. Resources need one of their own, and go last, so that a taint is in
    /// place before there is anything to attract work. Conditions follow when all else is done.
    pub fn next(node: &Node, mut plan: Plan, now: Timestamp) -> Option<Self> {
        let mut body = json!({"metadata": {"resourceVersion": node.version()}});
        let conditions: Vec<_> =
            plan.changes.extract_if(.., |it| it.subject == Subject::Condition).collect();
        if plan.is_empty() {
            body["status"]["conditions"] =
                conditions.iter().map(|it| conditions::item(it, now)).collect();
            let patch = Self { is_status: true, is_strategic: true, body, changes: conditions };
            return Some(patch).filter(|patch| !patch.changes.is_empty());
        }
        // The list of resources travels with them, or with the rest if none of them changes.
        let has_resources = plan.changes.iter().any(|it| it.subject == Subject::Resource);
        let needs_status = |it: &Change| has_resources && it.subject == Subject::Resource;
        let is_status = plan.changes.iter().chain(&plan.bookkeeping).all(needs_status);
        let is_due = |change: &Change| needs_status(change) == is_status;
        let changes: Vec<_> = plan.changes.into_iter().filter(is_due).collect();

        for Change { key, new, .. } in plan.bookkeeping.into_iter().filter(is_due) {
            body["metadata"]["annotations"][key.as_str()] = json!(new);
        }
        let mut taints = node.taints.clone();
        for change in &changes {
            let (key, new) = (change.key.as_str(), json!(change.new));
            match change.subject {
                Subject::Label => body["metadata"]["labels"][key] = new,
                Subject::Annotation => body["metadata"]["annotations"][key] = new,
                Subject::Taint => change_taint(&mut taints, change),
                Subject::Condition => {}
                Subject::Resource => {
                    body["status"]["capacity"][key] = new.clone();
                    body["status"]["allocatable"][key] = new;
                }
            }
        }
        if taints != node.taints {
            body["spec"]["taints"] = json!(taints);
        }
        Some(Self { is_status, is_strategic: false, body, changes })
    }
}

fn change_taint(taints: &mut Vec<Taint>, change: &Change) {
    taints.retain(|taint| taint_slot(&taint.key, &taint.effect) != change.key);
    if let Some((value, (key, effect))) = change.new.as_ref().zip(change.key.rsplit_once(':')) {
        let value = (!value.is_empty()).then(|| value.to_string());
        taints.push(Taint { key: key.into(), effect: effect.into(), value, time_added: None });
    }
}
