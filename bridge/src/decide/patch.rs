//! A plan as JSON merge patches.

use k8s_openapi::api::core::v1::Taint;
use serde_json::{Value, json};

use super::change::Change;
use super::entries::{Subject, taint_slot};
use super::node::Node;
use super::plan::Plan;

/// It names the version that was planned for, so it fails with 409 if anyone has written since.
#[derive(Debug)]
pub struct Patch {
    /// Whether it is for the `status` subresource.
    pub is_status: bool,
    pub body: Value,
    pub changes: Vec<Change>,
}

impl Patch {
    /// The next write of a plan. Resources need one of their own, and go last, so that a taint is in
    /// place before there is anything to attract work.
    pub fn next(node: &Node, plan: Plan) -> Option<Self> {
        if plan.is_empty() {
            return None;
        }
        // The list of resources travels with them, or with the rest if none of them changes.
        let has_resources = plan.changes.iter().any(|it| it.subject == Subject::Resource);
        let needs_status = |it: &Change| has_resources && it.subject == Subject::Resource;
        let is_status = plan.changes.iter().chain(&plan.bookkeeping).all(needs_status);
        let is_due = |change: &Change| needs_status(change) == is_status;
        let changes: Vec<_> = plan.changes.into_iter().filter(is_due).collect();

        let mut body = json!({"metadata": {"resourceVersion": node.version()}});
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
                Subject::Resource => {
                    body["status"]["capacity"][key] = new.clone();
                    body["status"]["allocatable"][key] = new;
                }
            }
        }
        if taints != node.taints {
            body["spec"]["taints"] = json!(taints);
        }
        Some(Self { is_status, body, changes })
    }
}

fn change_taint(taints: &mut Vec<Taint>, change: &Change) {
    taints.retain(|taint| taint_slot(&taint.key, &taint.effect) != change.key);
    if let Some((value, (key, effect))) = change.new.as_ref().zip(change.key.rsplit_once(':')) {
        let value = (!value.is_empty()).then(|| value.to_string());
        taints.push(Taint { key: key.into(), effect: effect.into(), value, time_added: None });
    }
}
