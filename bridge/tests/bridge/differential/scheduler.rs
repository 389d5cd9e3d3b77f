//! A kube-scheduler that tells what it finds and binds nothing. An extender sees the nodes that pass
//! the filters, and then vetoes them; scores come from the log.

use std::collections::{BTreeMap, HashMap};
use std::fs::{self, File};
use std::io::{BufRead, BufReader};
use std::sync::{Arc, Mutex};

use axum::routing::post;
use serde_json::{Value, json};

use super::verdict::{Scores, Verdict};
use crate::harness::{Background, eventually};
use crate::kubernetes::Kubernetes;

const VETO: &str = "vetoed by the test";

#[derive(Default)]
struct Seen {
    /// By the pod's uid.
    feasible: HashMap<String, Vec<String>>,
    is_scoring: bool,
}

pub struct Scheduler {
    seen: Arc<Mutex<Seen>>,
    log: BufReader<File>,
    /// The part of a line that has been written.
    line: String,
    /// By `NAMESPACE/NAME` and node.
    scores: HashMap<String, BTreeMap<String, Scores>>,
    _process: Background,
}

fn filter(seen: &mut Seen, request: &Value) -> Value {
    let (pod, nodes) = (&request["Pod"], &request["NodeNames"]);
    let names: Vec<String> = serde_json::from_value(nodes.clone()).unwrap();
    let vetoes = BTreeMap::from_iter(names.iter().map(|it| (it.clone(), VETO)));
    seen.feasible.insert(pod["metadata"]["uid"].as_str().unwrap().into(), names);
    // Claims are bound before their pod is, which would change the cluster.
    let has_claims = pod["spec"]["volumes"].is_array() || pod["spec"]["resourceClaims"].is_array();
    match seen.is_scoring && !has_claims {
        true => json!({"NodeNames": nodes}),
        false => json!({"NodeNames": [], "FailedNodes": vetoes}),
    }
}

impl Scheduler {
    pub fn start(kubernetes: &Kubernetes) -> Self {
        let seen = Arc::<Mutex<Seen>>::default();
        let shared = seen.clone();
        let answer = async move |body: String| {
            filter(&mut shared.lock().unwrap(), &serde_json::from_str(&body).unwrap()).to_string()
        };
        let refuse = async || json!({"Error": VETO}).to_string();
        let extender =
            axum::Router::new().route("/filter", post(answer)).route("/bind", post(refuse));
        let listener =
            kubernetes.runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
        let url = format!("http://{}", listener.local_addr().unwrap());
        kubernetes.runtime.spawn(axum::serve(listener, extender).into_future());

        let config = json!({
            "apiVersion": "kubescheduler.config.k8s.io/v1", "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": "admin.kubeconfig", "qps": 1000, "burst": 1000},
            "profiles": [{"plugins": {"postFilter": {"disabled": [{"name": "*"}]}}}],
            "extenders": [{"urlPrefix": url, "filterVerb": "filter", "bindVerb": "bind", "nodeCacheCapable": true}],
        });
        fs::write(kubernetes.home().join("scheduler.json"), config.to_string()).unwrap();
        let process = kubernetes
            .launch("kube-scheduler", "--config=scheduler.json --vmodule=schedule_one=10");
        let log = kubernetes.home().join("kube-scheduler.log");
        eventually("the scheduler has a log", || log.exists());
        let log = BufReader::new(File::open(log).unwrap());
        Self { seen, log, line: String::new(), scores: HashMap::new(), _process: process }
    }

    /// A pod that is scored holds a node for a moment, which must not happen to those about to be bound.
    pub fn set_scoring(&mut self, is_scoring: bool) {
        self.read_log();
        self.scores.clear();
        *self.seen.lock().unwrap() = Seen { is_scoring, ..Seen::default() };
    }

    fn read_log(&mut self) {
        while self.log.read_line(&mut self.line).unwrap() > 0 && self.line.ends_with('\n') {
            if let Some((_, fields)) = self.line.split_once("Plugin scored node for pod") {
                let fields = HashMap::<_, _>::from_iter(
                    fields.split_whitespace().filter_map(|it| it.split_once('=')),
                );
                let text = |name| fields[name].trim_matches('"').to_owned();
                let scores =
                    self.scores.entry(text("pod")).or_default().entry(text("node")).or_default();
                scores.insert(text("plugin"), text("score").parse().unwrap());
                scores.retain(|_, score| *score > 0);
            }
            self.line.clear();
        }
    }

    /// Absent until it has tried the pod.
    pub fn verdict(&mut self, pod: &Value) -> Option<Verdict> {
        let message = pod["status"]["conditions"][0]["message"].as_str()?;
        if message.starts_with("running PreFilter plugin") {
            // One of its caches lags behind another, and it will try again.
            return None;
        } else if !message.contains(VETO) {
            return Some(Verdict::Nowhere(message.into()));
        }
        self.read_log();
        let text = |name| pod["metadata"][name].as_str().unwrap();
        let nodes = self.seen.lock().unwrap().feasible.get(text("uid"))?.clone();
        let scores = self.scores.get(&format!("{}/{}", text("namespace"), text("name")));
        // NodeResourcesFit of 1.34 overlooks a pod's own `resources` in its score, though not in its filter.
        let scores = scores.filter(|_| pod["spec"]["resources"].is_null());
        let scored = |node: String| (node.clone(), scores.and_then(|it| it.get(&node).cloned()));
        Some(Verdict::Fits(nodes.into_iter().map(scored).collect()))
    }
}
