//! Makes a TrainJob and its runtime into the JobSet that Kubeflow's trainer would.

use serde_json::{Value, json};

use super::scalars::{count, is_set};
use crate::definition::{CLUSTER_RUNTIME, RUNTIME};

const ANCESTOR: &str = "trainer.kubeflow.org/trainjob-ancestor-step";
const NODE: &str = "node";

/// The kind and the name of its runtime.
pub(super) fn runtime_of(spec: &Value) -> (&'static str, &str) {
    let kind = if spec["runtimeRef"]["kind"] == RUNTIME { RUNTIME } else { CLUSTER_RUNTIME };
    (kind, spec["runtimeRef"]["name"].as_str().unwrap_or_default())
}

fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

pub(super) fn job_set(spec: &Value, runtime: &Value) -> Result<Value, String> {
    let (trainer, policy) = (&spec["trainer"], &runtime["mlPolicy"]);
    let mut jobs: Vec<_> = items(&runtime["template"]["spec"]["replicatedJobs"]).cloned().collect();
    for job in &mut jobs {
        for patch in items(&spec["podTemplateOverrides"]).chain(items(&spec["podSpecOverrides"])) {
            if items(&patch["targetJobs"]).any(|target| target["name"] == job["name"]) {
                let pod_spec = patch.get("spec").unwrap_or(patch);
                let bearing = ["nodeSelector", "affinity", "tolerations"]
                    .map(|key| (key, pod_spec[key].clone()));
                let template =
                    json!({"metadata": patch["metadata"], "spec": Value::from_iter(bearing)});
                merge(job, &json!({"template": {"spec": {"template": template}}}));
            }
        }
        let patches = items(&spec["runtimePatches"]);
        for patch in patches
            .flat_map(|it| items(&it["trainingRuntimeSpec"]["template"]["spec"]["replicatedJobs"]))
        {
            if patch["name"] == job["name"] {
                merge(job, patch);
            }
        }

        let is_trainer = job["template"]["metadata"]["labels"][ANCESTOR] == "trainer";
        let (is_mpi, is_node) = (policy["mpi"].is_object(), job["name"] == NODE);
        let launcher_trains = is_set(&policy["mpi"]["runLauncherAsNode"]);
        if is_node || is_trainer && !is_mpi {
            let nodes = count(trainer, "numNodes")?.or(count(policy, "numNodes")?).unwrap_or(1);
            let count = if launcher_trains { nodes.saturating_sub(1).max(1) } else { nodes };
            merge(
                job,
                &json!({"template": {"spec": {"parallelism": count, "completions": count}}}),
            );
        }
        if (is_node || is_trainer && (launcher_trains || !is_mpi))
            && trainer["resourcesPerNode"].is_object()
        {
            let containers = job
                .pointer_mut("/template/spec/template/spec/containers")
                .and_then(Value::as_array_mut);
            let named = containers.into_iter().flatten().filter(|it| it["name"] == NODE);
            named.for_each(|container| override_resources(container, &trainer["resourcesPerNode"]));
        }
    }
    Ok(json!({"replicatedJobs": jobs}))
}

/// The job's amounts replace the runtime's one by one. A device's request and limit go together.
fn override_resources(container: &mut Value, resources: &Value) {
    const SIDES: [&str; 2] = ["/resources/requests", "/resources/limits"];
    let patch = json!({"resources": resources});
    let is_set = |name: &str| {
        SIDES.iter().any(|side| patch.pointer(side).is_some_and(|it| it.get(name).is_some()))
    };
    for side in SIDES {
        let amounts = container.pointer_mut(side).and_then(Value::as_object_mut);
        amounts
            .into_iter()
            .for_each(|all| all.retain(|name, _| !name.contains('/') || !is_set(name)));
    }
    merge(container, &patch);
}

/// Maps merge, and so do containers of one name. Anything else is replaced, unless the patch has null.
fn merge(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (_, Value::Null) => {}
        (Value::Object(own), Value::Object(patch)) => {
            for (key, value) in patch.iter().filter(|(_, value)| !value.is_null()) {
                match own.entry(key).or_insert(Value::Null) {
                    Value::Array(containers) if key.ends_with("ontainers") => {
                        for container in containers {
                            let same: Vec<_> =
                                items(value).filter(|it| it["name"] == container["name"]).collect();
                            same.into_iter().for_each(|patch| merge(container, patch));
                        }
                    }
                    own => merge(own, value),
                }
            }
        }
        (target, patch) => target.clone_from(patch),
    }
}
