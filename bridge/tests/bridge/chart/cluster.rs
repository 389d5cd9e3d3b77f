//! A real control plane, and a stand-in for each Node's kubelet that runs the pods bound to it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs;
use std::io::{Read, Write};
use std::net::{TcpListener, TcpStream};
use std::process::Command;

use serde_json::{Value, json};

use super::container::{Runtime, words_of};
use super::volumes::{Volumes, items, text};
use crate::harness::manual::Desk;
use crate::harness::{Background, Machine, Outcome, eventually, peer, run};
use crate::kubernetes::{Kubernetes, control_plane_for_pods};

const PODS: &str = "/api/v1/namespaces/muster/pods";

struct Pod {
    object: Value,
    containers: Vec<Background>,
    is_ready: bool,
}

pub struct Cluster {
    /// By uid.
    pods: RefCell<BTreeMap<String, Pod>>,
    machines: BTreeMap<String, Machine>,
    pub kubernetes: Kubernetes,
    pub runtime: Runtime,
    pub desk: Desk,
    /// The chart's ports are fixed, so each cluster's pods listen on a loopback address of their own.
    address: String,
    _programs: [Background; 4],
}

impl Cluster {
    /// None if the test must be skipped.
    pub fn start(name: &str) -> Option<Self> {
        let (_, mut runtime) = (peer("helm")?, Runtime::find()?);
        let (kubernetes, _programs) = control_plane_for_pods(name)?;
        let address = format!("127.77.{}.{}", fastrand::u8(..), fastrand::u8(1..255));
        let config = kubernetes.kubectl("config view -o json", "").json();
        let (_, port) = text(&config["clusters"][0]["cluster"]["server"]).rsplit_once(':').unwrap();
        runtime.hosts = format!("{address} muster.muster.svc\n");
        runtime.environment = vec![
            ("KUBERNETES_SERVICE_HOST".into(), "127.0.0.1".into()),
            ("KUBERNETES_SERVICE_PORT".into(), port.into()),
        ];
        let (pods, machines, desk) =
            (RefCell::default(), BTreeMap::new(), Desk::new(&format!("{address}:7447")));
        Some(Self { pods, machines, kubernetes, runtime, desk, address, _programs })
    }

    pub fn add_node(&mut self, name: &str, machine: &Machine, extra: &Value) {
        for directory in ["boot", "lib", "usr"] {
            fs::create_dir_all(machine.root().join(directory)).unwrap();
        }
        machine.write("sys/class/dmi/id/product_uuid", format!("{:032x}", fastrand::u128(..)));
        self.kubernetes.add_node(name, extra);
        self.machines.insert(name.into(), machine.clone());
    }

    pub fn labels(&self, node: &str) -> Value {
        self.kubernetes.node(node)["metadata"]["labels"].take()
    }

    #[track_caller]
    pub fn await_label(&self, node: &str, key: &str, value: &str) {
        self.until(&format!("{node} has {key}={value}"), || self.labels(node)[key] == value);
    }

    /// Runs pods until `condition` holds.
    #[track_caller]
    pub fn until(&self, what: &str, mut condition: impl FnMut() -> bool) {
        eventually(what, || {
            self.tend_pods();
            condition()
        });
    }

    /// Runs a line of the manual. No kubelet serves `kubectl exec`, so that is done here.
    pub fn follow(&self, line: &str) -> Outcome {
        if let Some(command) =
            line.strip_prefix("kubectl -n muster exec deployment/muster-kube -- ")
        {
            let words = shlex::split(command).unwrap();
            return self.in_pod(
                "kube",
                None,
                &words.iter().map(String::as_str).collect::<Vec<_>>(),
            );
        }
        let line = line.replace(
            "helm install ",
            &format!("helm install --set listenAddress={} ", self.address),
        );
        let mut shell = self.desk.shell(&format!("trap 'echo >&2 ended' EXIT; {line}"));
        shell.env("KUBECONFIG", &self.kubernetes.admin_kubeconfig).env("NO_PROXY", "127.0.0.1");
        let mut running = Background::start(&mut shell);
        self.until(&line, || running.stderr().ends_with("\nended\n"));
        running.wait()
    }

    /// `muster ARGUMENTS`, with the bridge's token.
    pub fn muster(&self, arguments: &str) -> Outcome {
        self.follow(&format!("kubectl -n muster exec deployment/muster-kube -- muster {arguments}"))
    }

    pub fn in_pod(&self, component: &str, node: Option<&str>, words: &[&str]) -> Outcome {
        run(&mut self.command_in_pod(component, node, words), "")
    }

    pub fn command_in_pod(&self, component: &str, node: Option<&str>, words: &[&str]) -> Command {
        let pod = self.pod(component, node);
        self.runtime.command(&self.volumes(&pod), &pod["spec"]["containers"][0], words)
    }

    /// Waits until there is such a pod, and it is ready.
    pub fn pod(&self, component: &str, node: Option<&str>) -> Value {
        let mut found = None;
        self.until(&format!("a pod of {component} is ready"), || {
            let is_it = |pod: &Value| {
                pod["metadata"]["labels"]["app.kubernetes.io/component"] == component
                    && node.is_none_or(|node| pod["spec"]["nodeName"] == node)
            };
            let pods = self.pods.borrow();
            found = pods
                .values()
                .find(|it| it.is_ready && is_it(&it.object))
                .map(|it| it.object.clone());
            found.is_some()
        });
        found.unwrap()
    }

    /// Deletes the pod, and waits for the next.
    pub fn replace_pod(&self, component: &str, node: Option<&str>) {
        let pod = self.pod(component, node);
        self.kubernetes.call("DELETE", &self.url_of(&pod), &Value::Null).unwrap();
        self.pod(component, node);
    }

    /// What the containers of all running pods have said.
    pub fn logs(&self) -> String {
        self.pods
            .borrow()
            .values()
            .flat_map(|pod| &pod.containers)
            .map(Background::stderr)
            .collect()
    }

    pub fn volumes<'a>(&'a self, pod: &'a Value) -> Volumes<'a> {
        let host = self.machines[text(&pod["spec"]["nodeName"])].root();
        Volumes { kubernetes: &self.kubernetes, pod, host }
    }

    fn url_of(&self, pod: &Value) -> String {
        format!("{PODS}/{}", text(&pod["metadata"]["name"]))
    }

    fn tend_pods(&self) {
        let (list, mut running) = (self.kubernetes.get(PODS), self.pods.borrow_mut());
        for object in items(&list["items"]).filter(|pod| pod["spec"]["nodeName"].is_string()) {
            let (uid, url) = (text(&object["metadata"]["uid"]), self.url_of(object));
            if object["metadata"]["deletionTimestamp"].is_string() {
                running.remove(uid);
                let now = json!({"gracePeriodSeconds": 0, "preconditions": {"uid": uid}});
                let _ = self.kubernetes.call("DELETE", &url, &now);
            } else if object["status"]["phase"] != "Succeeded"
                && (running.contains_key(uid) || self.has_free_ports(object))
                && self.volumes(object).fill().is_some()
            {
                let status = match object["spec"]["restartPolicy"] == "Always" {
                    true => self
                        .tend(running.entry(uid.into()).or_insert_with(|| self.start_pod(object))),
                    false => Some(self.run_to_its_end(object)),
                };
                if let Some(status) = status {
                    let _ = self.kubernetes.call(
                        "PATCH",
                        &format!("{url}/status"),
                        &json!({"status": status}),
                    );
                }
            }
        }
        running.retain(|uid, _| items(&list["items"]).any(|pod| pod["metadata"]["uid"] == *uid));
    }

    /// Those of a pod that it replaces may still be open.
    fn has_free_ports(&self, pod: &Value) -> bool {
        let mut ports = items(&pod["spec"]["containers"]).flat_map(|it| items(&it["ports"]));
        ports.all(|port| TcpListener::bind(self.address_of(port)).is_ok())
    }

    fn address_of(&self, port: &Value) -> String {
        format!("{}:{}", self.address, port["containerPort"])
    }

    fn start_pod(&self, object: &Value) -> Pod {
        let (volumes, spec, mut containers) = (self.volumes(object), &object["spec"], Vec::new());
        for container in items(&spec["initContainers"]).chain(items(&spec["containers"])) {
            let command = |spec| self.runtime.command(&volumes, container, &words_of(spec));
            containers.push(Background::start(&mut command(container)));
            if let Some(probe) = container["startupProbe"].get("exec") {
                eventually("a container has started", || {
                    run(&mut command(probe), "").code == Some(0)
                });
            }
        }
        Pod { object: object.clone(), containers, is_ready: false }
    }

    /// Returns its status, when it has just become ready.
    fn tend(&self, pod: &mut Pod) -> Option<Value> {
        let mut containers = items(&pod.object["spec"]["containers"]);
        if pod.is_ready || !containers.all(|container| self.answers_its_probe(container)) {
            return None;
        }
        pod.is_ready = true;
        Some(json!({"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}))
    }

    fn answers_its_probe(&self, container: &Value) -> bool {
        let Some(probe) = container["readinessProbe"].get("httpGet") else { return true };
        let port = items(&container["ports"]).find(|port| port["name"] == probe["port"]).unwrap();
        let ask = || {
            let mut stream = TcpStream::connect(self.address_of(port))?;
            write!(stream, "GET {} HTTP/1.0\r\n\r\n", text(&probe["path"]))?;
            let mut start = [0; 12];
            stream.read_exact(&mut start).map(|()| start.ends_with(b"200"))
        };
        ask().unwrap_or(false)
    }

    fn run_to_its_end(&self, object: &Value) -> Value {
        for container in items(&object["spec"]["containers"]) {
            run(
                &mut self.runtime.command(&self.volumes(object), container, &words_of(container)),
                "",
            )
            .ok();
        }
        json!({"phase": "Succeeded"})
    }
}
