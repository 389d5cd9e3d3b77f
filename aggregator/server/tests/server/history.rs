//! Changes in words, and nodes and labels as they were.

use std::time::Duration;

use muster_postgres::Cluster;
use muster_proto::Timestamp;
use muster_proto::v1::*;
use serde_json::json;
use tonic::{Code, Status};

use crate::harness::*;

async fn changes(server: &Server, since_time: Option<Timestamp>) -> ListNodeChangesResponse {
    let request = ListNodeChangesRequest { name: "a".into(), since_time, ..Default::default() };
    server.nodes().list_node_changes(request).await.unwrap().into_inner()
}

async fn node_then(server: &Server, time: Timestamp) -> Result<Node, Status> {
    let request = GetNodeRequest { name: "a".into(), at_time: Some(time), ..Default::default() };
    Ok(server.nodes().get_node(request).await?.into_inner().node.unwrap())
}

fn just_before(time: Timestamp) -> Timestamp {
    (std::time::SystemTime::from(time) - Duration::from_nanos(1)).into()
}

/// Takes node `a` through two lives, and returns it as it was after each change.
async fn live_twice(server: &Server) -> Vec<(Timestamp, Option<Node>)> {
    let mut states = Vec::new();
    for step in 0..6 {
        match step {
            0 => drop(server.register("a", machine(1000)).await.unwrap()),
            1 => {
                let edit = json!({"all": true, "labels": ["size=L"], "taints": ["k=v:NoSchedule"], "unschedulable": true});
                server.edit(edit).await.unwrap();
            }
            2 => drop(server.register("a", machine(2500)).await.unwrap()),
            3 => drop(server.register("a", machine(100)).await.unwrap()),
            4 => drop(
                server
                    .nodes()
                    .delete_node(message::<DeleteNodeRequest>(json!({"name": "a"})))
                    .await
                    .unwrap(),
            ),
            _ => drop(server.register("a", network(2500)).await.unwrap()),
        }
        let node = server.node_at("a", 0).await.ok().map(|node| Node {
            last_seen_time: None,
            unmonitored: false,
            ..node
        });
        states.push((changes(server, None).await.changes[0].time.unwrap(), node));
    }
    states
}

async fn check_past(server: &Server, states: &[(Timestamp, Option<Node>)]) {
    for (index, (start, expected)) in states.iter().enumerate() {
        let end = states.get(index + 1).map(|(next, _)| just_before(*next));
        for time in [*start].into_iter().chain(end) {
            match expected {
                Some(node) => assert_eq!(&node_then(server, time).await.unwrap(), node),
                None => {
                    assert_refused(node_then(server, time).await, Code::NotFound, "did not exist")
                }
            }
        }
    }
}

/// The periods of a label, with each time as the number of its step.
fn periods(postgres: &Cluster, key: &str, states: &[(Timestamp, Option<Node>)]) -> String {
    let times: Vec<_> = states.iter().map(|(time, _)| format!("'{time}'")).collect();
    let step =
        |column| format!("array_position(ARRAY[{}]::timestamptz[], {column}) - 1", times.join(","));
    let (from, to) = (step("valid_from"), step("valid_to"));
    let query = format!(
        "SELECT value, {from}, {to}, truncated FROM muster.label_history WHERE key = '{key}' ORDER BY 2"
    );
    postgres.sql(&query).unwrap().replace('\n', " ")
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_are_told_in_words_with_the_labels_that_followed() {
    let (postgres, server) = start().await;
    let states = live_twice(&server).await;
    let told = changes(&server, Some(states[2].0)).await;
    assert_eq!((told.changes.len(), told.horizon_time), (4, None));
    let upgrade = &told.changes[3];
    assert_eq!(
        upgrade.events,
        [message(json!({"subject": "network", "description": "eth0 1000 -> 2500 Mb/s",
            "action": "changed", "part": "nic", "device": "eth0"}))]
    );
    assert_eq!(upgrade.labels[0].key, "muster/nic-speed-mbps");

    let expected = "\
        node|registered\n\
        label|+size=L\nnode|cordoned\ntaint|+k:NoSchedule=v\n\
        label|muster/nic-speed-mbps: 1000 -> 2500\nnetwork|eth0 1000 -> 2500 Mb/s\n\
        drift|drift: eth0 runs at 100 Mb/s, down from 2500\n\
        label|+muster/hardware-drift=true\n\
        label|muster/nic-speed-mbps: 2500 -> 100\nnetwork|eth0 2500 -> 100 Mb/s\n\
        node|deleted\n\
        node|registered";
    let view = "SELECT subject, description FROM muster.changes ORDER BY revision, 1, description COLLATE \"C\"";
    assert_eq!(postgres.sql(view).unwrap(), expected);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_past_is_rebuilt_across_deletion_and_as_far_back_as_it_is_kept() {
    let (postgres, server) = start().await;
    let states = live_twice(&server).await;
    check_past(&server, &states).await;
    assert_refused(
        node_then(&server, just_before(states[0].0)).await,
        Code::NotFound,
        "did not exist",
    );
    let speed = "muster/nic-speed-mbps";
    assert_eq!(periods(&postgres, speed, &states), "1000|0|2|f 2500|2|3|f 100|3|4|f 2500|5||f");

    // Compaction stops at the first change that is young enough, so the third is postdated.
    let shift = |sign, time: &str| {
        let update = format!("changed_at = changed_at {sign} interval '9 days' WHERE {time}");
        postgres.sql(&format!("UPDATE muster_store.log SET {update}")).unwrap();
    };
    shift('+', &format!("changed_at = '{}'", states[2].0));
    server.set(&["retention=0"]).await;
    let horizon = async || changes(&server, None).await.horizon_time;
    assert_eq!(eventually("the log is compacted", horizon).await, states[1].0);
    server.set(&["retention=1y"]).await;
    shift('-', "changed_at > now()");

    check_past(&server, &states[1..]).await;
    assert_refused(
        node_then(&server, states[0].0).await,
        Code::OutOfRange,
        &states[1].0.to_string(),
    );
    assert_eq!(periods(&postgres, speed, &states), "1000|1|2|t 2500|2|3|f 100|3|4|f 2500|5||f");
    assert_eq!(periods(&postgres, "size", &states), "L|1|4|t");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_node_outlives_all_its_changes() {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, keep_no_history).await;
    server.register("a", machine(1000)).await.unwrap();
    server.register("b", machine(1000)).await.unwrap();
    until("the log is compacted", async || changes(&server, None).await.changes.is_empty()).await;
    let horizon = changes(&server, None).await.horizon_time.unwrap();
    let node = Node { last_seen_time: None, unmonitored: false, ..server.node("a").await };
    assert_eq!(node_then(&server, horizon).await.unwrap(), node);
    assert_eq!(periods(&postgres, "kubernetes.io/hostname", &[(horizon, None)]), "a|0||t b|||f");
}
