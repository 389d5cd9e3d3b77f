//! What an Alertmanager is told. This one is a stand-in that can fail and hang.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use axum::http::{HeaderMap, StatusCode};
use muster_postgres::Cluster;
use muster_proto::Timestamp;
use serde_json::{Value, json};

use crate::drift::gpus;
use crate::findings::{HEALTH_RULES, finding};
use crate::harness::*;
use crate::placing::pod;

#[derive(Clone, Copy, Default, PartialEq)]
enum Mood {
    #[default]
    Working,
    Failing,
    Hanging,
}

#[derive(Default)]
struct Received {
    mood: Mood,
    posts: usize,
    authorization: String,
    /// The latest word on each, by `ALERTNAME NODE SEVERITY`.
    alerts: BTreeMap<String, Value>,
}

#[derive(Clone, Default)]
struct Alertmanager(Arc<Mutex<Received>>);

impl Alertmanager {
    /// Returns its `HOST:PORT` too.
    async fn start() -> (Self, String) {
        let (own, listener) = (Self::default(), tokio::net::TcpListener::bind("127.0.0.1:0").await);
        let (listener, receiver) = (listener.unwrap(), own.clone());
        let address = listener.local_addr().unwrap().to_string();
        let post =
            axum::routing::post(async move |headers: HeaderMap, body: String| {
                match receiver.receive(&headers, &body) {
                    Mood::Working => StatusCode::OK,
                    Mood::Failing => StatusCode::SERVICE_UNAVAILABLE,
                    Mood::Hanging => std::future::pending().await,
                }
            });
        let routes = axum::Router::new().route("/api/v2/alerts", post);
        tokio::spawn(async { axum::serve(listener, routes).await });
        (own, address)
    }

    fn receive(&self, headers: &HeaderMap, body: &str) -> Mood {
        let mut received = self.0.lock().unwrap();
        received.posts += 1;
        received.authorization = format!("{:?}", headers.get("authorization"));
        let alerts: Vec<Value> = serde_json::from_str(body).unwrap();
        let mood = received.mood;
        for alert in alerts.into_iter().filter(|_| mood == Mood::Working) {
            let label = |key| alert["labels"][key].as_str();
            let name: Vec<_> =
                ["alertname", "node", "severity"].into_iter().flat_map(label).collect();
            received.alerts.insert(name.join(" "), alert.clone());
        }
        mood
    }

    fn set(&self, mood: Mood) {
        let mut received = self.0.lock().unwrap();
        (received.mood, received.posts) = (mood, 0);
    }

    async fn await_firing(&self, expected: &[&str]) {
        let is_firing = |(_, alert): &(&String, &Value)| {
            message::<Timestamp>(alert["endsAt"].clone()) > SystemTime::now().into()
        };
        until(&format!("just {expected:?} fire"), async || {
            self.0.lock().unwrap().alerts.iter().filter(is_firing).map(|it| it.0).eq(expected)
        })
        .await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn each_kind_of_trouble_fires_and_is_resolved() {
    let ((alertmanager, address), postgres) = (Alertmanager::start().await, Cluster::temporary());
    let server = Server::start(postgres.as_ref().unwrap(), |config| {
        config.alertmanager = vec![format!("http://muster:p%40ss@{address}/")];
        config.site_url = Some("https://muster.example.com/".into());
    })
    .await;
    server.apply(HEALTH_RULES).await;
    server.set(&["breaker-nodes=0"]).await;
    for (name, inventory) in [("a", machine(1000)), ("b", gpus(2)), ("b", gpus(1))] {
        server.register(name, inventory).await.unwrap();
    }
    server.edit(json!({"names": ["a"], "labels": ["size=Large"]})).await.unwrap();
    let workload = pod("p", 1, json!({"nodeSelector": {"size": "Large"}}));
    server.bind(json!({"object": workload})).await.unwrap();
    server.edit(json!({"names": ["a"], "labels": ["size-"]})).await.unwrap();
    server.report_findings("a", &[finding("critical", "memory", "A1")]).await;
    let all = [
        "MusterAlarm critical",
        "MusterDrift b critical",
        "MusterFinding a critical",
        "MusterViolation a warning",
    ];
    alertmanager.await_firing(&all).await;
    {
        let received = alertmanager.0.lock().unwrap();
        let alert = &received.alerts[all[2]];
        assert_eq!(alert["generatorURL"], "https://muster.example.com/nodes/a");
        assert_eq!(alert["annotations"]["summary"], "a: memory A1: it is unwell");
        assert!(received.authorization.contains("Basic bXVzdGVyOnBAc3M="));
    }

    server.report_findings("a", &[]).await;
    server.register("b", gpus(2)).await.unwrap();
    server.edit(json!({"names": ["a"], "labels": ["size=Large"]})).await.unwrap();
    alertmanager.await_firing(&[]).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn a_held_node_may_fall_silent() {
    let ((alertmanager, address), postgres) = (Alertmanager::start().await, Cluster::temporary());
    let server = Server::start(postgres.as_ref().unwrap(), |config| {
        config.alertmanager = vec![format!("http://{address}")];
        set_timing(config, "1s", "3s");
    })
    .await;
    let agents = (server.join("a").await, server.join("held").await);
    server.edit(json!({"names": ["held"], "unschedulable": true, "hold": "bios"})).await.unwrap();
    drop(agents);
    until("it is silent", async || server.taints("held").await.len() > 1).await;
    alertmanager.await_firing(&["MusterNodeUnreachable a critical"]).await;
    assert_eq!(alertmanager.0.lock().unwrap().alerts.len(), 1);
}

#[tokio::test(flavor = "multi_thread")]
async fn one_that_fails_or_hangs_delays_nothing_and_catches_up() {
    let postgres = Cluster::temporary().unwrap();
    let (good, bad) = (Alertmanager::start().await, Alertmanager::start().await);
    let server = Server::start(&postgres, |config| {
        config.alertmanager = [&bad.1, &good.1].map(|address| format!("http://{address}")).into();
    })
    .await;
    let (good, bad) = (good.0, bad.0);
    server.report_findings("a", &[finding("warning", "fan", "F1")]).await;
    bad.await_firing(&["MusterFinding a warning"]).await;

    for (mood, ended, begun) in [(Mood::Failing, "a", "b"), (Mood::Hanging, "b", "c")] {
        bad.set(mood);
        server.report_findings(ended, &[]).await;
        server.report_findings(begun, &[finding("warning", "fan", "F1")]).await;
        let expected = format!("MusterFinding {begun} warning");
        good.await_firing(&[&expected]).await;
        until("it has been tried", async || bad.0.lock().unwrap().posts > 0).await;
        bad.set(Mood::Working);
        bad.await_firing(&[&expected]).await;
    }
}
