//! An API server, as an administrator sees it.

mod control_plane;

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use axum::http::Request;
use kube::config::Kubeconfig;
use kube::{Client, Config};
use serde_json::{Value, json};
use tokio::runtime::Runtime;

pub use control_plane::{
    control_plane, control_plane_for_pods, empty_control_plane, is_installed, start_api_server,
    use_shipped_account,
};

use crate::harness::{Outcome, program, run};

pub const NODES: &str = "/api/v1/nodes";

pub struct Kubernetes {
    pub client: Client,
    pub runtime: Runtime,
    pub admin_kubeconfig: PathBuf,
    /// What `muster-kube` is given.
    pub kubeconfig: PathBuf,
}

impl Kubernetes {
    pub fn open(kubeconfig: &Path) -> Self {
        let runtime = Runtime::new().unwrap();
        let client = runtime.block_on(async {
            let file = Kubeconfig::read_from(kubeconfig).unwrap();
            let mut config =
                Config::from_custom_kubeconfig(file, &Default::default()).await.unwrap();
            config.proxy_url = None;
            Client::try_from(config).unwrap()
        });
        Self { client, runtime, admin_kubeconfig: kubeconfig.into(), kubeconfig: kubeconfig.into() }
    }

    pub fn call(&self, method: &str, path: &str, body: &Value) -> kube::Result<Value> {
        let kind =
            if method == "PATCH" { "application/merge-patch+json" } else { "application/json" };
        let body = if body.is_null() { Vec::new() } else { body.to_string().into() };
        let request = Request::builder().method(method).uri(path).header("content-type", kind);
        self.runtime.block_on(self.client.request(request.body(body).unwrap()))
    }

    #[track_caller]
    pub fn get(&self, path: &str) -> Value {
        self.call("GET", path, &Value::Null).unwrap()
    }

    #[track_caller]
    pub fn node(&self, name: &str) -> Value {
        self.get(&format!("{NODES}/{name}"))
    }

    #[track_caller]
    pub fn patch(&self, name: &str, patch: Value) {
        self.call("PATCH", &format!("{NODES}/{name}"), &patch).unwrap();
    }

    /// Registers a Node as a kubelet would, with `extra` merged in.
    #[track_caller]
    pub fn add_node(&self, name: &str, extra: &Value) {
        let resources = json!({"cpu": "4", "memory": "8Gi", "pods": "110"});
        let mut node = json!({
            "metadata": {"name": name, "labels": {"kubernetes.io/hostname": name, "kubernetes.io/os": "linux"}},
            "status": {"capacity": resources, "allocatable": resources},
        });
        json_patch::merge(&mut node, extra);
        self.call("POST", NODES, &node).unwrap();
    }

    /// Runs in the top of the repository.
    pub fn kubectl(&self, arguments: &str, input: &str) -> Outcome {
        let mut command = Command::new("kubectl");
        command.arg("--kubeconfig").arg(&self.admin_kubeconfig);
        command.arg("--cache-dir").arg(self.admin_kubeconfig.with_file_name("cache"));
        command.current_dir(concat!(env!("CARGO_MANIFEST_DIR"), "/.."));
        run(command.args(shlex::split(arguments).unwrap()), input)
    }

    /// Adds NFD's three kinds.
    pub fn define_kinds(&self) {
        self.kubectl("apply -f deploy/kubernetes/crd", "").ok();
        self.kubectl("wait --for condition=established -f deploy/kubernetes/crd", "").ok();
    }

    /// `muster-kube ARGUMENTS`, for this cluster and no other.
    pub fn bridge(&self, arguments: &str) -> Command {
        let mut command = program("muster-kube", arguments);
        command.arg("--kubeconfig").arg(&self.kubeconfig);
        command
            .env("NO_PROXY", "127.0.0.1")
            .env("XDG_CONFIG_HOME", self.kubeconfig.with_file_name("home"));
        command
    }
}

pub fn write_kubeconfig(path: &Path, cluster: &Value, token: &str) {
    let config = json!({
        "apiVersion": "v1", "kind": "Config", "current-context": "test",
        "clusters": [{"name": "test", "cluster": cluster}],
        "users": [{"name": "test", "user": {"token": token}}],
        "contexts": [{"name": "test", "context": {"cluster": "test", "user": "test"}}],
    });
    fs::write(path, config.to_string()).unwrap();
}

/// A `NodeFeature` about `node`, whose `key` is `NAMESPACE/NAME`.
pub fn node_feature(key: &str, node: &str, spec: Value) -> Value {
    let (namespace, name) = key.split_once('/').unwrap();
    let labels = json!({"nfd.node.kubernetes.io/node-name": node});
    json!({
        "apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeature",
        "metadata": {"namespace": namespace, "name": name, "labels": labels}, "spec": spec,
    })
}
