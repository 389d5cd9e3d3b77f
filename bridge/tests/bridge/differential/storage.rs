//! Random classes, volumes and claims.

use serde_json::{Value, json};

use super::dice::Dice;
use super::pods::{HOST, ZONE, ZONES};

const DRIVER: &str = "disk.example.com";
const CLAIMS: usize = 6;
/// `local` and `static` have only the volumes that are there, and `static` binds them at once.
const CLASSES: &str = "local local zonal zonal static";

fn modes(dice: &Dice) -> [&'static str; 1] {
    [if dice.chance(75) { "ReadWriteOnce" } else { dice.word("ReadWriteOncePod ReadWriteMany") }]
}

fn mode_of(claim: usize) -> &'static str {
    ["ReadWriteMany", "ReadWriteOncePod"].get(claim).unwrap_or(&"ReadWriteOnce")
}

pub fn claim_spec(dice: &Dice) -> Value {
    json!({
        "accessModes": modes(dice),
        "storageClassName": dice.maybe(88, || dice.word(CLASSES)),
        "resources": {"requests": {"storage": dice.word("1Gi 5Gi 20Gi")}},
        "volumeMode": dice.maybe(3, || "Block"),
        "selector": dice.maybe(5, || json!({"matchLabels": {"speed": "fast"}})),
    })
}

pub fn volume(dice: &Dice, at: usize) -> Value {
    let is_read_only = dice.chance(40);
    let mut volume = match dice.number(0..=19) {
        0 | 1 => json!({"iscsi": {
            "targetPortal": "10.0.0.9", "iqn": "iqn.2001-04.com.example:a", "lun": 0, "readOnly": is_read_only,
        }}),
        2 => json!({"gcePersistentDisk": {"pdName": "pd", "readOnly": is_read_only}}),
        3 => json!({"csi": {"driver": DRIVER}}),
        4..=7 => json!({"ephemeral": {"volumeClaimTemplate": {"spec": claim_spec(dice)}}}),
        // Now and then it is one that does not exist.
        _ => {
            json!({"persistentVolumeClaim": {"claimName": format!("c{}", dice.number(0..=4 * CLAIMS) / 4)}})
        }
    };
    volume["name"] = format!("v{at}").into();
    volume
}

fn only_on(key: &str, value: &str) -> Value {
    let term = json!({"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]});
    json!({"required": {"nodeSelectorTerms": [term]}})
}

fn persistent_volume(dice: &Dice, at: usize, nodes: &[String], namespace: &str) -> Value {
    let class = dice.word(CLASSES);
    let mut spec = json!({
        // No two are equal, since Kubernetes would take either.
        "capacity": {"storage": format!("{}Mi", dice.pick(&[5, 20, 50]) * 1024 + at)},
        "accessModes": modes(dice),
        "storageClassName": class,
    });
    if dice.chance(20) {
        let claim = dice.number(0..=CLAIMS);
        spec["claimRef"] = json!({"namespace": namespace, "name": format!("c{claim}"), "uid": dice.maybe(15, || "gone")});
        // With other modes its pod would pass the filters and never be bound, which this test cannot see.
        spec["accessModes"] = json!([mode_of(claim)]);
    }
    let mut labels = json!({"speed": dice.maybe(40, || "fast")});
    if class == "local" {
        spec["local"] = json!({"path": "/mnt/disk"});
        spec["nodeAffinity"] = only_on(HOST, &dice.pick(nodes));
    } else {
        spec["csi"] = json!({"driver": DRIVER, "volumeHandle": format!("disk-{at}")});
        spec["nodeAffinity"] = dice.maybe(50, || only_on(ZONE, dice.word(ZONES)));
        let key = dice.pick(&[ZONE, "failure-domain.beta.kubernetes.io/zone"]);
        labels[key] = dice.maybe(35, || dice.word("east west east__north"));
    }
    json!({"kind": "PersistentVolume", "metadata": {"name": format!("pv{at}"), "labels": labels}, "spec": spec})
}

/// All but the claims.
pub fn supply(dice: &Dice, nodes: &[String], namespace: &str) -> Vec<Value> {
    let default = dice.word("local zonal zonal none");
    let class = |name: &str, provisioner: &str, mode: &str, topologies: Value| {
        let annotations =
            json!({"storageclass.kubernetes.io/is-default-class": (name == default).to_string()});
        json!({"kind": "StorageClass", "metadata": {"name": name, "annotations": annotations},
            "provisioner": provisioner, "volumeBindingMode": mode, "allowedTopologies": topologies})
    };
    let zones = || json!([{"matchLabelExpressions": [{"key": ZONE, "values": ["east", dice.word("west north")]}]}]);
    let mut all = vec![
        class("local", "kubernetes.io/no-provisioner", "WaitForFirstConsumer", Value::Null),
        class("static", "kubernetes.io/no-provisioner", "Immediate", Value::Null),
        class("zonal", DRIVER, "WaitForFirstConsumer", dice.maybe(40, zones)),
        json!({"kind": "CSIDriver", "metadata": {"name": DRIVER}, "spec": {"storageCapacity": dice.chance(40)}}),
    ];
    for zone in ZONES.split(' ').filter(|_| dice.chance(80)) {
        all.push(json!({
            "kind": "CSIStorageCapacity", "metadata": {"name": zone, "namespace": namespace},
            "storageClassName": "zonal", "nodeTopology": {"matchLabels": {ZONE: zone}},
            "capacity": dice.word("2Gi 10Gi 100Gi"), "maximumVolumeSize": dice.maybe(25, || "5Gi"),
        }));
    }
    for node in nodes.iter().filter(|_| dice.chance(80)) {
        let limit = json!({"count": dice.maybe(85, || dice.number(0..=2))});
        let driver = json!({"name": DRIVER, "nodeID": node, "allocatable": limit});
        all.push(
            json!({"kind": "CSINode", "metadata": {"name": node}, "spec": {"drivers": [driver]}}),
        );
    }
    all.extend(dice.several(6..=12, |at| persistent_volume(dice, at, nodes, namespace)));
    all.extend(dice.several(0..=2, |at| {
        let source = json!({"persistentVolumeName": format!("pv{}", dice.number(0..=5))});
        json!({"kind": "VolumeAttachment", "metadata": {"name": format!("a{at}")},
            "spec": {"attacher": DRIVER, "nodeName": dice.pick(nodes), "source": source}})
    }));
    all
}

pub fn claims(dice: &Dice, nodes: &[String], namespace: &str) -> Vec<Value> {
    let claim = |at| {
        let mut spec = claim_spec(dice);
        spec["accessModes"] = json!([mode_of(at)]);
        spec["volumeName"] = dice.maybe(8, || format!("pv{}", dice.number(0..=7)));
        let annotations =
            json!({"volume.kubernetes.io/selected-node": dice.maybe(8, || dice.pick(nodes))});
        let metadata =
            json!({"name": format!("c{at}"), "namespace": namespace, "annotations": annotations});
        json!({"kind": "PersistentVolumeClaim", "metadata": metadata, "spec": spec})
    };
    (0..CLAIMS).map(claim).collect()
}
