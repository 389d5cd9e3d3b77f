//! Puts a cluster on the real control plane, exports it, and takes it off again.

use std::thread;
use std::time::Duration;

use muster_placement::EXPORTED_KINDS;
use serde_json::{Value, json};

use super::cluster::Cluster;
use crate::harness::eventually;
use crate::kubernetes::Kubernetes;

/// Controllers give no sign of being done, so they are taken to be when nothing changes for this long.
pub const QUIET: Duration = Duration::from_millis(120);
const OTHER_KINDS: [(&str, &str); 4] = [
    ("Deployment", "apis/apps/v1/deployments"),
    ("DaemonSet", "apis/apps/v1/daemonsets"),
    ("Job", "apis/batch/v1/jobs"),
    ("Event", "api/v1/events"),
];
const GLOBAL: &str = "Namespace Node RuntimeClass PriorityClass PersistentVolume StorageClass CSINode \
    CSIDriver VolumeAttachment DeviceClass ResourceSlice";
/// Each before what it makes.
const MADE: &str = "Deployment StatefulSet DaemonSet Job ReplicaSet ReplicationController ControllerRevision \
    Pod PersistentVolumeClaim ResourceClaim";
const AT_ONCE: &str = "gracePeriodSeconds=0&propagationPolicy=Background";
const NOT_THE_SYSTEMS: &str = "fieldSelector=metadata.name%21%3Dsystem-node-critical,metadata.name%21%3Dsystem-cluster-critical";

fn kinds() -> impl Iterator<Item = (&'static str, &'static str)> {
    EXPORTED_KINDS.into_iter().map(|it| (it.0, it.1)).chain(OTHER_KINDS)
}

pub fn text<'a>(object: &'a Value, pointer: &str) -> &'a str {
    object.pointer(pointer).and_then(Value::as_str).unwrap_or_default()
}

/// That of a kind's objects.
fn path(kind: &str, namespace: &str) -> String {
    let (_, path) = kinds().find(|it| it.0 == kind).unwrap();
    let (group, plural) = path.rsplit_once('/').unwrap();
    match GLOBAL.split(' ').any(|it| it == kind) {
        true => format!("/{path}"),
        false => format!("/{group}/namespaces/{namespace}/{plural}"),
    }
}

pub fn address(kind: &str, object: &Value) -> String {
    format!(
        "{}/{}",
        path(kind, text(object, "/metadata/namespace")),
        text(object, "/metadata/name")
    )
}

pub struct Stage(pub Kubernetes);

impl Stage {
    pub fn list(&self, kind: &str, namespace: &str, query: &str) -> Vec<Value> {
        let mut list = self.0.get(&format!("{}?{query}", path(kind, namespace)));
        std::mem::take(list["items"].as_array_mut().unwrap())
    }

    pub fn create(&self, object: &Value) -> kube::Result<Value> {
        self.0.call(
            "POST",
            &path(text(object, "/kind"), text(object, "/metadata/namespace")),
            object,
        )
    }

    fn set_status(&self, object: &Value) {
        let address = format!("{}/status", address(text(object, "/kind"), object));
        let patched = self.0.call("PATCH", &address, &json!({"status": object["status"]}));
        patched.unwrap_or_else(|error| panic!("{error}: {object}"));
    }

    fn add(&self, object: &Value) {
        let (kind, mut written) = (text(object, "/kind"), object.clone());
        let is_deleted =
            written["metadata"].as_object_mut().unwrap().remove("deletionTimestamp").is_some();
        self.create(&written).unwrap_or_else(|error| panic!("{error}: {object}"));
        if kind != "Node" && object["status"].is_object() {
            self.set_status(object);
        }
        if is_deleted {
            self.0.call("DELETE", &address(kind, object), &Value::Null).unwrap();
        }
    }

    /// The workload's pods that have no node.
    pub fn waiting_pods(&self, workload: &Value) -> Vec<Value> {
        let name = text(workload, "/metadata/name");
        let query = format!("labelSelector=of%3D{name}&fieldSelector=spec.nodeName%3D");
        self.list("Pod", text(workload, "/metadata/namespace"), &query)
    }

    pub fn build(&self, cluster: &Cluster) {
        let namespace = &cluster.namespaces[0];
        cluster.fixtures.iter().for_each(|it| self.add(it));
        let volumes = || self.list("PersistentVolume", "", "");
        eventually("the volumes are on offer", || {
            volumes().iter().all(|it| it["status"]["phase"] != "Pending")
        });
        cluster.claims.iter().chain(&cluster.pods).for_each(|it| self.add(it));

        let (resident, homes) = &cluster.resident;
        self.add(resident);
        eventually("the resident has its pods", || {
            self.waiting_pods(resident).len() == homes.len()
        });
        for (pod, node) in self.waiting_pods(resident).iter().zip(homes) {
            let binding =
                json!({"metadata": {"name": pod["metadata"]["name"]}, "target": {"name": node}});
            self.0.call("POST", &format!("{}/binding", address("Pod", pod)), &binding).unwrap();
        }
        for pod in &cluster.nominees {
            self.create(pod).unwrap();
            let address = address("Pod", pod);
            eventually("the nominee has been tried", || {
                self.0.get(&address)["status"]["conditions"].is_array()
            });
            self.set_status(pod);
        }
        self.settle(namespace);
        cluster.policies.iter().for_each(|it| self.add(it));
        let quotas = || self.list("ResourceQuota", namespace, "");
        eventually("the quotas are counted", || {
            quotas().iter().all(|it| it["status"]["used"].is_object())
        });
    }

    pub fn settle(&self, namespace: &str) {
        let look = || {
            ["PersistentVolume", "PersistentVolumeClaim", "ResourceQuota"]
                .map(|it| self.list(it, namespace, ""))
        };
        let mut before = look();
        eventually("the controllers are done", || {
            thread::sleep(QUIET);
            std::mem::replace(&mut before, look()) == before
        });
    }

    pub fn export(&self) -> Vec<Value> {
        EXPORTED_KINDS.iter().map(|it| self.0.get(&format!("/{}", it.1))).collect()
    }

    /// It may have gone by itself.
    fn delete(&self, kind: &str, object: &Value) {
        let address = address(kind, object);
        let _ = self.0.call("DELETE", &format!("{address}?{AT_ONCE}"), &Value::Null);
        if object["metadata"]["finalizers"].is_array() {
            let _ = self.0.call("PATCH", &address, &json!({"metadata": {"finalizers": null}}));
        }
    }

    /// Deletes a workload and what it has made. Returns whether that took in a volume claim.
    pub fn remove(&self, workload: &Value) -> bool {
        let (name, namespace) =
            (text(workload, "/metadata/name"), text(workload, "/metadata/namespace"));
        let written = workload.to_string();
        let may_exist = |kind: &&str| match *kind {
            "Pod" => true,
            "PersistentVolumeClaim" => written.contains("volumeClaimTemplate"),
            "ResourceClaim" => written.contains("resourceClaimTemplateName"),
            kind => {
                workload["kind"] == kind
                    || (kind, text(workload, "/kind")) == ("ReplicaSet", "Deployment")
            }
        };
        let is_its = |it: &Value| text(it, "/metadata/name").split('-').any(|part| part == name);
        eventually("the workload is gone", || {
            let mut found = 0;
            for kind in MADE.split(' ').filter(may_exist) {
                let query = if kind == "Pod" {
                    format!("labelSelector=of%3D{name}")
                } else {
                    String::new()
                };
                let objects = self.list(kind, namespace, &query).into_iter().filter(is_its);
                found += objects.inspect(|it| self.delete(kind, it)).count();
            }
            found == 0
        });
        may_exist(&"PersistentVolumeClaim")
    }

    pub fn clear(&self, cluster: &Cluster) {
        let rest = kinds()
            .map(|it| it.0)
            .filter(|it| *it != "Namespace" && MADE.split(' ').all(|made| made != *it));
        let all = Vec::from_iter(MADE.split(' ').chain(rest));
        for (namespace, kinds) in
            cluster.namespaces.iter().zip([&all[..], &["Pod", "PersistentVolumeClaim", "Event"]])
        {
            // A namespace that is ending takes no new object, so no controller can put one back.
            let address = format!("/api/v1/namespaces/{namespace}");
            let mut ending = self.0.call("DELETE", &address, &Value::Null).unwrap();
            for kind in kinds {
                let path = format!("{}?{AT_ONCE}&{NOT_THE_SYSTEMS}", path(kind, namespace));
                let gone = self.0.call("DELETE", &path, &Value::Null).unwrap();
                let gone = gone["items"].as_array().into_iter().flatten();
                gone.filter(|it| it["metadata"]["finalizers"].is_array())
                    .for_each(|it| self.delete(kind, it));
            }
            ending["spec"]["finalizers"] = json!([]);
            self.0.call("PUT", &format!("{address}/finalize"), &ending).unwrap();
        }
    }
}
