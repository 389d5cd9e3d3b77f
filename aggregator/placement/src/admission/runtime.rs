//! RuntimeClasses: the overhead, node selector and tolerations that they give a pod.

use muster_model::{Labels, Resources, Test};
use serde::{Deserialize, Serialize};

use crate::Pod;
use crate::containers::Containers;
use crate::pod::{Toleration, equals};

/// Its serde form is stored, so it may only gain defaulted fields.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct RuntimeClass {
    pub(crate) overhead: Resources,
    pub(crate) node_selector: Labels,
    pub(crate) tolerations: Vec<Toleration>,
}

impl RuntimeClass {
    /// A refusal is in the API server's words.
    pub(super) fn apply(&self, pod: &mut Pod, containers: &mut Containers) -> Result<(), String> {
        if !containers.overhead.is_empty() && containers.overhead != self.overhead {
            return Err(
                "pod rejected: Pod's Overhead doesn't match RuntimeClass's defined Overhead".into(),
            );
        }
        containers.overhead.clone_from(&self.overhead);
        for (key, value) in &self.node_selector {
            match pod.node_selector.0.iter().find(|it| it.key == *key).map(|it| &it.test) {
                None => pod.node_selector.0.push(equals(key.clone(), value.clone())),
                Some(Test::In(own)) if !own.contains(value) => {
                    let own = crate::filters::joined(own, ",");
                    return Err(format!(
                        "conflict: runtimeClass.scheduling.nodeSelector[{key}] = {value}; pod.spec.nodeSelector[{key}] = {own}"
                    ));
                }
                Some(_) => {}
            }
        }
        pod.tolerations.extend(self.tolerations.iter().cloned());
        Ok(())
    }
}
