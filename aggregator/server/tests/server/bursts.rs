//! Enough writes at once that the writer decides one batch while it commits another.

use std::collections::BTreeSet;
use std::sync::Arc;

use muster_postgres::Cluster;
use serde_json::json;
use tokio::task::JoinSet;

use crate::harness::*;

const NODES_EACH: usize = 700;

/// Each task gives its node's name if the report was acknowledged.
fn register_many(servers: &[Arc<Server>]) -> JoinSet<Option<String>> {
    let reports = (0..NODES_EACH * servers.len()).map(|index| {
        let (server, name) = (servers[index % servers.len()].clone(), format!("n{index}"));
        async move { server.register(&name, network(1000)).await.ok().map(|_| name) }
    });
    reports.collect()
}

fn stored_names(postgres: &Cluster) -> BTreeSet<String> {
    postgres.sql("SELECT name FROM muster.nodes").unwrap().lines().map(String::from).collect()
}

async fn served_names(server: &Server) -> BTreeSet<String> {
    let (mut names, mut token) = (BTreeSet::new(), String::new());
    loop {
        let page = server.list(json!({"pageToken": token})).await.unwrap();
        names.extend(page.nodes.into_iter().map(|node| node.name));
        token = page.next_page_token;
        if token.is_empty() {
            return names;
        }
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn two_busy_aggregators_commit_each_report_once() {
    let (postgres, first) = start().await;
    let servers = [first, Server::start(&postgres, |_| {}).await].map(Arc::new);
    let names: BTreeSet<_> =
        register_many(&servers).join_all().await.into_iter().flatten().collect();

    assert_eq!(names.len(), 2 * NODES_EACH);
    assert_eq!(stored_names(&postgres), names);
    let log = "SELECT count(*) FILTER (WHERE kind = 'node'), count(*) = max(revision)
               FROM muster_store.log";
    assert_eq!(postgres.sql(log).unwrap(), format!("{}|t", names.len()));
    for server in &servers {
        until("it serves them all", async || served_names(server).await == names).await;
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_crash_amid_a_burst_loses_nothing_acknowledged_and_invents_nothing() {
    let (mut postgres, server) = start().await;
    let server = Arc::new(server);
    let mut reports = register_many(std::slice::from_ref(&server));
    let first = reports.join_next().await.unwrap().unwrap();
    postgres.crash();
    let acknowledged: BTreeSet<_> =
        reports.join_all().await.into_iter().chain([first]).flatten().collect();
    postgres.restart().unwrap();

    until("it writes again", async || server.register("last", network(10)).await.is_ok()).await;
    let stored = stored_names(&postgres);
    assert!(!acknowledged.is_empty() && stored.is_superset(&acknowledged));
    assert_eq!(served_names(&server).await, stored);
}
