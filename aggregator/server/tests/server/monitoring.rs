use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use muster_postgres::Cluster;
use serde_json::json;

use crate::harness::*;

pub fn fetch(server: &Server, path: &str) -> String {
    let mut stream = TcpStream::connect(server.aggregator.metrics_address().unwrap()).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: test\r\n\r\n").unwrap();
    let mut answer = String::new();
    stream.read_to_string(&mut answer).unwrap();
    answer
}

#[tokio::test(flavor = "multi_thread")]
async fn metrics_count_the_fleet_and_readiness_follows_the_database() {
    let mut postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |config| config.metrics = Some(config.listen)).await;
    let _agents = (server.join("a").await, server.join("b").await);
    server.edit(json!({"names": ["b"], "unschedulable": true})).await.unwrap();
    assert!(server.attach("a", "clone").await.is_err());

    let metrics = fetch(&server, "/metrics");
    for line in [
        "muster_nodes{state=\"ready\"} 1\n",
        "muster_nodes{state=\"cordoned\"} 1\n",
        "muster_troubled_nodes{trouble=\"name_conflict\"} 1\n",
        "muster_calls_total{method=\"Attach\",code=\"AlreadyExists\"} ",
        "muster_call_duration_seconds_count{method=\"ReportSections\"} ",
        "muster_write_lock_wait_seconds_count ",
    ] {
        assert!(metrics.contains(line), "no {line} in {metrics}");
    }

    assert!(fetch(&server, "/readyz").starts_with("HTTP/1.1 200"));
    postgres.crash();
    until("it is not ready", async || fetch(&server, "/readyz").starts_with("HTTP/1.1 503")).await;
}

#[tokio::test(flavor = "multi_thread")]
async fn every_port_closes_connections_that_make_no_request() {
    let postgres = Cluster::temporary().unwrap();
    let server = Server::start(&postgres, |config| {
        (config.metrics, config.http) = (Some(config.listen), Some(config.listen));
        set_timing(config, "30s", "150s");
    })
    .await;
    let mut agent = server.join("a").await;

    let own = &server.aggregator;
    let mut streams = Vec::new();
    for address in [Some(own.address()), own.metrics_address(), own.site_address()] {
        for opening in ["", "GET / HT", "PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n"] {
            let mut stream = TcpStream::connect(address.unwrap()).unwrap();
            stream.set_read_timeout(Some(Duration::from_secs(40))).unwrap();
            stream.write_all(opening.as_bytes()).unwrap();
            streams.push(stream);
        }
    }
    for mut stream in streams {
        stream.read_to_end(&mut Vec::new()).unwrap();
    }
    agent.heartbeat().await.unwrap();
}
