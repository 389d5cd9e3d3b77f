//! Entries are written `label:KEY=VALUE`, `annotation:`, `taint:KEY:EFFECT=VALUE` and `resource:`,
//! with `nfd/` for NFD's namespace.

mod ownership;
mod properties;
mod scheduling;

use std::sync::Arc;

use muster_model::ArcStr;
use serde_json::{Value, json};

use super::entries::{Entries, Subject};
use super::map::Map;
use super::{Consent, Desired, Node, Patch, Policy, Task, record};

fn copies(map: &Map) -> impl Iterator<Item = (ArcStr, ArcStr)> {
    map.iter().map(|(key, value)| (key.clone(), value.clone()))
}

fn entries(text: &str) -> Entries {
    let mut entries = Entries::default();
    for entry in text.split_whitespace() {
        let (name, rest) = entry.split_once(':').unwrap();
        let subject = Subject::LISTED.into_iter().find(|it| it.to_string() == name).unwrap();
        let (key, value) = rest.split_once('=').unwrap();
        let key = key.replace("nfd/", "feature.node.kubernetes.io/");
        entries[subject] = copies(&entries[subject]).chain([(key.into(), value.into())]).collect();
    }
    entries
}

fn desired(name: &str, text: &str) -> Desired {
    Desired {
        name: name.into(),
        uid: format!("uid-{name}").into(),
        entries: entries(text),
        ..Desired::default()
    }
}

/// A Node as an API server holds it.
#[derive(Clone)]
struct Stored(Value);

impl Stored {
    fn new(name: &str, text: &str) -> Self {
        let entries = entries(text);
        let taints = entries[Subject::Taint].iter().map(|(slot, value)| {
            let (key, effect) = slot.split_once(':').unwrap();
            json!({"key": key, "value": value, "effect": effect, "timeAdded": "2024-01-01T00:00:00Z"})
        });
        let resources = &entries[Subject::Resource];
        Self(json!({
            "metadata": {
                "name": name, "uid": name, "resourceVersion": "1",
                "labels": entries[Subject::Label], "annotations": entries[Subject::Annotation],
            },
            "spec": {"taints": taints.collect::<Vec<_>>()},
            "status": {"capacity": resources, "allocatable": resources},
        }))
    }

    fn node(&self) -> Node {
        serde_json::from_value(self.0.clone()).unwrap()
    }

    fn edit(&mut self, patch: &Value) {
        let version: u64 = self.node().version().parse().unwrap();
        json_patch::merge(&mut self.0, patch);
        self.0["metadata"]["resourceVersion"] = (version + 1).to_string().into();
    }

    fn task(&self, wanted: &str) -> Task {
        let desired = Some(Arc::new(desired(self.node().name(), wanted)));
        Task { node: self.node().into(), desired, consent: Consent::FULL }
    }

    /// Returns how many patches it took.
    fn carry_out(&mut self, mut task: Task, policy: &Policy) -> usize {
        for patches in 0..=2 {
            let Some(patch) = Patch::next(&task.node, task.plan(policy), Default::default()) else {
                return patches;
            };
            // Each of the two addresses ignores the other's part.
            assert!(patch.body.get(if patch.is_status { "spec" } else { "status" }).is_none());
            self.edit(&patch.body);
            task.advance(self.node());
        }
        panic!("it never settles: {:?}", task.plan(policy));
    }

    fn sync(&mut self, wanted: &str) -> usize {
        self.sync_with(wanted, &Policy::default())
    }

    fn sync_with(&mut self, wanted: &str, policy: &Policy) -> usize {
        self.carry_out(self.task(wanted), policy)
    }

    /// Its entries, less Muster's record.
    fn visible(&self) -> Entries {
        let mut entries = self.node().entries;
        let others = copies(&entries[Subject::Annotation]).filter(|(key, _)| !record::is_part(key));
        entries[Subject::Annotation] = others.collect();
        entries
    }

    #[track_caller]
    fn has(&self, text: &str) {
        assert_eq!(self.visible(), entries(text));
    }
}
