//! Makes one of KubeVirt's machines into the pod that would run it.

use muster_model::Quantity;
use serde_json::{Value, json};

use super::scalars::{count, is_set};
use crate::Kind;
use crate::definition::{CLUSTER_INSTANCE_TYPE, INSTANCE_TYPE};

/// KubeVirt's defaults: a shared processor requests a tenth of a CPU, and its launcher needs about this much.
const MILLIS_PER_PROCESSOR: i64 = 100;
const LAUNCHER_BYTES: i64 = 240 << 20;
const BYTES_PER_PROCESSOR: i64 = 8 << 20;
const COPIED: [&str; 7] = [
    "nodeSelector",
    "affinity",
    "tolerations",
    "topologySpreadConstraints",
    "priorityClassName",
    "schedulerName",
    "resourceClaims",
];

/// What has the machine's `template` and `instancetype`.
fn machine_spec(kind: Kind, object: &Value) -> &Value {
    match kind {
        Kind::VirtualMachinePool => &object["spec"]["virtualMachineTemplate"]["spec"],
        _ => &object["spec"],
    }
}

/// The kind and the name of its instance type, if it has one.
pub(super) fn instance_type_of(kind: Kind, object: &Value) -> Option<(&'static str, &str)> {
    let reference = &machine_spec(kind, object)["instancetype"];
    let is_own =
        reference["kind"].as_str().is_some_and(|kind| kind.eq_ignore_ascii_case(INSTANCE_TYPE));
    Some((if is_own { INSTANCE_TYPE } else { CLUSTER_INSTANCE_TYPE }, reference["name"].as_str()?))
}

fn amount(value: &Value) -> Result<Option<Quantity>, String> {
    value.as_str().map(str::parse).transpose().map_err(|why: muster_model::Invalid| why.to_string())
}

/// A spec with `replicas` and `template`. `size` is the spec of its instance type, or null.
pub(super) fn as_pods(kind: Kind, object: &Value, size: &Value) -> Result<Value, String> {
    let template = if kind == Kind::VirtualMachineInstance {
        object
    } else {
        &machine_spec(kind, object)["template"]
    };
    let (spec, domain) = (&template["spec"], &template["spec"]["domain"]);
    let (cpu, resources) = (&domain["cpu"], &domain["resources"]);
    let stated = |name: &str| {
        amount(
            Some(&resources["requests"][name])
                .filter(|it| !it.is_null())
                .unwrap_or(&resources["limits"][name]),
        )
    };

    let laid_out = [count(cpu, "sockets")?, count(cpu, "cores")?, count(cpu, "threads")?];
    let laid_out =
        laid_out.into_iter().flatten().map(|it| i64::from(it.max(1))).reduce(|a, b| a * b);
    let processors = count(&size["cpu"], "guest")?
        .map(i64::from)
        .or(laid_out)
        .or(stated("cpu")?.map(Quantity::units))
        .unwrap_or(1)
        .clamp(1, 1 << 12);
    let is_dedicated = [cpu, &size["cpu"]]
        .iter()
        .any(|it| is_set(&it["dedicatedCPUPlacement"]) || is_set(&it["dedicatedCpuPlacement"]));
    let cpus = match is_dedicated {
        true => Quantity::from_units(processors),
        false => stated("cpu")?.unwrap_or(Quantity::from_millis(processors * MILLIS_PER_PROCESSOR)),
    };
    let guest = amount(&size["memory"]["guest"])?
        .or(stated("memory")?)
        .or(amount(&domain["memory"]["guest"])?);
    let guest = guest.ok_or("the machine states no memory")?;
    let overhead = Quantity::from_units(
        LAUNCHER_BYTES + processors * BYTES_PER_PROCESSOR + guest.units() / 512,
    );

    let mut limits =
        json!({"cpu": cpus.to_string(), "memory": guest.saturating_add(overhead).to_string()});
    let page = [&size["memory"], &domain["memory"]]
        .into_iter()
        .find_map(|it| it["hugepages"]["pageSize"].as_str());
    if let Some(page) = page {
        (limits[format!("hugepages-{page}")], limits["memory"]) =
            (guest.to_string().into(), overhead.to_string().into());
    }
    let lists =
        [&domain["devices"], size].into_iter().flat_map(|it| [&it["gpus"], &it["hostDevices"]]);
    for name in
        lists.filter_map(Value::as_array).flatten().filter_map(|it| it["deviceName"].as_str())
    {
        limits[name] = (limits[name].as_u64().unwrap_or(0) + 1).into();
    }

    let mut pod = Value::from_iter(COPIED.map(|key| (key, spec[key].clone())));
    pod["containers"] = json!([{"name": "compute", "resources": {"limits": limits}}]);
    if size["nodeSelector"].is_object() {
        pod["nodeSelector"] = size["nodeSelector"].clone();
    }
    if let Some(architecture) = spec["architecture"].as_str().filter(|it| !it.is_empty()) {
        let mut selector = pod["nodeSelector"].as_object().cloned().unwrap_or_default();
        selector.insert("kubernetes.io/arch".into(), architecture.to_lowercase().into());
        pod["nodeSelector"] = selector.into();
    }
    let metadata = json!({"labels": template["metadata"]["labels"]});
    Ok(
        json!({"replicas": object["spec"]["replicas"], "template": {"metadata": metadata, "spec": pod}}),
    )
}
