//! One test's Muster, and its part of a cluster.

use std::process::Command;

use serde_json::{Value, json};

use crate::harness::{Background, Fleet, Outcome, eventually, run};
use crate::kubernetes::{Kubernetes, NODES};

pub const FEATURE: &str = "feature.node.kubernetes.io";

pub struct Site<'a> {
    pub kubernetes: &'a Kubernetes,
    pub fleet: Fleet,
    /// Its Nodes have this as their label `test`, and its bridge sees no others.
    tag: &'static str,
}

impl<'a> Site<'a> {
    /// Both sides have the nodes `TAG-0`, `TAG-1` and so on.
    pub fn new(kubernetes: &'a Kubernetes, tag: &'static str, count: usize) -> Self {
        let names: Vec<_> = (0..count).map(|index| format!("{tag}-{index}")).collect();
        let fleet = Fleet::of(&names.iter().map(String::as_str).collect::<Vec<_>>());
        let site = Self { kubernetes, fleet, tag };
        names.iter().for_each(|name| site.add_node(name, json!({})));
        site
    }

    pub fn add_node(&self, name: &str, mut extra: Value) {
        extra["metadata"]["labels"]["test"] = self.tag.into();
        self.kubernetes.add_node(name, &extra);
    }

    pub fn command(&self, arguments: &str) -> Command {
        let mut command = self.kubernetes.bridge(arguments);
        command.env("MUSTER_SERVER", &self.fleet.address);
        command.env("MUSTER_KUBE_NODE_SELECTOR", format!("test={}", self.tag));
        command
    }

    pub fn run(&self, arguments: &str) -> Outcome {
        run(&mut self.command(arguments), "")
    }

    /// Starts `sync FLAGS`, and waits until it has nothing left to do.
    pub fn sync(&self, flags: &str) -> Background {
        let mut bridge = Background::start(&mut self.command(&format!("sync {flags}")));
        bridge.wait_for("in sync");
        bridge
    }

    #[track_caller]
    pub fn muster(&self, arguments: &str) {
        self.fleet.muster(arguments).ok();
    }

    pub fn nodes(&self) -> Vec<Value> {
        let list = self.kubernetes.get(&format!("{NODES}?labelSelector=test%3D{}", self.tag));
        list["items"].as_array().unwrap().clone()
    }

    /// How many Nodes have the label.
    pub fn count(&self, key: &str) -> usize {
        self.nodes().iter().filter(|node| node["metadata"]["labels"].get(key).is_some()).count()
    }

    #[track_caller]
    pub fn await_count(&self, key: &str, count: usize) {
        eventually(&format!("{count} Nodes have {key}"), || self.count(key) == count);
    }
}

/// A rule that gives every node `outputs`.
pub fn rule(name: &str, mut outputs: Value) -> String {
    outputs["name"] = name.into();
    let object = json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule",
        "metadata": {"name": name}, "spec": {"rules": [outputs]},
    });
    object.to_string()
}

/// The keys of its taints, sorted.
pub fn taints(node: &Value) -> Vec<String> {
    let taints = node["spec"]["taints"].as_array().into_iter().flatten();
    let mut keys: Vec<_> = taints.map(|taint| taint["key"].as_str().unwrap().to_owned()).collect();
    keys.sort();
    keys
}

/// All that a bridge could have changed.
pub fn content(node: &Value) -> [&Value; 4] {
    [&node["metadata"]["labels"], &node["metadata"]["annotations"], &node["spec"], &node["status"]]
}
