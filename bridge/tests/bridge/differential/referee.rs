//! Puts one workload to both sides.

use std::fs;
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::cluster::Cluster;
use super::scheduler::Scheduler;
use super::stage::{QUIET, Stage, address, text};
use super::verdict::Verdict;
use crate::harness::{Outcome, eventually, offline, run};
use crate::kubernetes::Kubernetes;

pub const SCORED: &str = "fit, with the same scores";
const FILES: [&str; 2] = ["export.json", "trial.json"];
/// The trials on which `muster-kube why` is asked too.
const EXPLAINED: [&str; 3] = ["t3", "t7", "resident"];

pub struct Referee {
    pub stage: Stage,
    scheduler: Scheduler,
    /// Absent if the cluster may have changed since.
    export: Option<Vec<Value>>,
    /// Whether Muster is left to count for itself how much of each quota is used.
    recounts: bool,
}

fn answer(asked: Outcome) -> Value {
    serde_json::from_str(&asked.stdout).unwrap_or_else(|_| panic!("no answer: {}", asked.stderr))
}

impl Referee {
    pub fn new(kubernetes: Kubernetes) -> Self {
        let scheduler = Scheduler::start(&kubernetes);
        Self { stage: Stage(kubernetes), scheduler, export: None, recounts: false }
    }

    pub fn begin(&mut self, cluster: &Cluster, recounts: bool) {
        self.scheduler.set_scoring(false);
        self.stage.build(cluster);
        (self.export, self.recounts) = (None, recounts);
    }

    /// Copies what Muster was last given, and says where.
    pub fn keep(&self, case: &str) -> String {
        let home = self.stage.0.home();
        for file in FILES {
            fs::copy(home.join(file), home.join(format!("{case}-{file}"))).unwrap();
        }
        format!("{}/{case}-*.json", home.display())
    }

    /// Gives what both sides found, or how they differ. After a difference, the cluster is not as it was.
    pub fn compare(
        &mut self,
        cluster: &Cluster,
        trial: &Value,
        patience: Duration,
    ) -> Result<&'static str, String> {
        let ours = self.ask_muster(trial).beside(&cluster.nominees);
        self.scheduler.set_scoring(true);
        let (resident, homes) = &cluster.resident;
        let is_resident = trial["metadata"] == resident["metadata"];
        let started = if is_resident {
            let template = &trial["spec"]["template"];
            let replicas = homes.len() + usize::from(*template == resident["spec"]["template"]);
            let patch = json!({"spec": {"replicas": replicas, "template": template}});
            self.stage.0.call("PATCH", &address(text(trial, "/kind"), trial), &patch)
        } else {
            self.stage.create(trial)
        };
        let theirs = match started {
            Ok(_) => self.await_verdict(trial, &ours, patience),
            Err(refusal) => Verdict::Nowhere(refusal.to_string()),
        };
        if !ours.agrees_with(&theirs) {
            return Err(format!("muster place: {ours:?}; Kubernetes: {theirs:?}"));
        } else if let Some(explained) = self
            .ask_why(trial)
            .map(|it| it.beside(&cluster.nominees))
            .filter(|it| !it.agrees_with(&theirs))
        {
            return Err(format!("muster-kube why: {explained:?}; Kubernetes: {theirs:?}"));
        } else if !is_resident {
            self.undo(trial);
        }
        Ok(match &theirs {
            Verdict::Fits(nodes) if nodes.values().any(Option::is_some) => SCORED,
            Verdict::Fits(_) => "fit",
            Verdict::Nowhere(why) if why.starts_with("0/") => "fit nowhere",
            Verdict::Nowhere(_) => "were refused or gated",
        })
    }

    fn ask_muster(&mut self, trial: &Value) -> Verdict {
        let [export, manifest] = FILES.map(|it| self.stage.0.home().join(it));
        if self.export.is_none() {
            let mut lists = self.export.insert(self.stage.export()).clone();
            let quotas =
                lists.iter_mut().filter(|it| self.recounts && it["kind"] == "ResourceQuotaList");
            quotas
                .flat_map(|it| it["items"].as_array_mut().unwrap())
                .for_each(|it| it["status"] = json!({}));
            fs::write(&export, String::from_iter(lists.iter().map(|it| format!("{it}\n"))))
                .unwrap();
        }
        fs::write(&manifest, trial.to_string()).unwrap();
        let line = format!(
            "place --cluster {} -f {} --limit 0 -o json",
            export.display(),
            manifest.display()
        );
        Verdict::of_muster(&answer(offline(&line, "")))
    }

    fn ask_why(&self, trial: &Value) -> Option<Verdict> {
        let is_chosen =
            EXPLAINED.contains(&text(trial, "/metadata/name")) && trial["kind"] != "DaemonSet";
        let pod = is_chosen.then(|| self.stage.waiting_pods(trial).pop())??;
        let line = format!(
            "why {} -n {} -o json",
            text(&pod, "/metadata/name"),
            text(&pod, "/metadata/namespace")
        );
        Some(Verdict::of_muster(&answer(run(&mut self.stage.0.bridge(&line), ""))["placement"]))
    }

    fn undo(&mut self, trial: &Value) {
        let namespace = text(trial, "/metadata/namespace");
        let had_claims = self.stage.remove(trial);
        let used = |quotas: &[Value]| Vec::from_iter(quotas.iter().map(|it| it["status"].clone()));
        let exported =
            self.export.iter().flatten().find(|it| it["kind"] == "ResourceQuotaList").unwrap();
        let exported = used(exported["items"].as_array().unwrap());
        if had_claims
            || (!exported.is_empty()
                && used(&self.stage.list("ResourceQuota", namespace, "")) != exported)
        {
            self.stage.settle(namespace);
            self.export = None;
        }
    }

    /// The scheduler tries a pod again as its claims come, so some verdicts are given time to change.
    fn await_verdict(&mut self, trial: &Value, ours: &Verdict, patience: Duration) -> Verdict {
        let (mut since, mut last) = (None, None);
        eventually("Kubernetes has a verdict", || {
            let Some(theirs) = self.observe(trial) else { return false };
            let wait = match theirs.agrees_with(ours) {
                true if theirs.may_pass() => 2 * QUIET + patience,
                true => Duration::ZERO,
                false => Duration::from_millis(1500) + patience,
            };
            last = Some(theirs);
            since.get_or_insert_with(Instant::now).elapsed() >= wait
        });
        last.unwrap()
    }

    fn observe(&mut self, trial: &Value) -> Option<Verdict> {
        let (name, namespace) = (text(trial, "/metadata/name"), text(trial, "/metadata/namespace"));
        let pods = self.stage.waiting_pods(trial);
        if trial["kind"] == "DaemonSet" {
            let status = &self.stage.0.get(&address("DaemonSet", trial))["status"];
            if status["observedGeneration"] == 1 && status["desiredNumberScheduled"] == pods.len() {
                let verdicts: Vec<_> =
                    pods.iter().map(|it| self.scheduler.verdict(it)).collect::<Option<_>>()?;
                let fitting = verdicts.into_iter().filter_map(|it| {
                    if let Verdict::Fits(nodes) = it { Some(nodes) } else { None }
                });
                return Some(Verdict::of(fitting.flatten(), ""));
            }
        } else if let Some(verdict) = pods.first().and_then(|it| self.scheduler.verdict(it)) {
            return Some(verdict);
        }
        // The scheduler does not look at a pod until its device claims are made.
        let reason = if pods.is_empty() { "FailedCreate" } else { "FailedResourceClaimCreation" };
        let events =
            self.stage.list("Event", namespace, &format!("fieldSelector=reason%3D{reason}"));
        let refusal = events
            .iter()
            .find(|it| text(it, "/involvedObject/name").split('-').next() == Some(name))?;
        let why = text(refusal, "/message");
        (pods.is_empty() || why.contains("forbidden")).then(|| Verdict::Nowhere(why.into()))
    }
}
