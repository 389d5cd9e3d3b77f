//! The promises of `docs/sql.md`.

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};

use muster_proto::v1::BindRequest;
use muster_proto::v1::placement_service_client::PlacementServiceClient;
use serde_json::json;

use crate::harness::*;

const PAGE: &str = include_str!("../../../../docs/sql.md");

/// Dashboards depend on every line of `views.txt`. Add to it, but change and remove nothing.
#[tokio::test(flavor = "multi_thread")]
async fn views_keep_their_names_columns_and_types() {
    let (postgres, _server) = start().await;
    let columns = "
        SELECT relname || ': ' || string_agg(attname || ' ' || atttypid::regtype, ', ' ORDER BY attnum)
        FROM pg_class AS c JOIN pg_attribute ON attrelid = c.oid
        WHERE relnamespace = 'muster'::regnamespace GROUP BY relname
        UNION ALL
        SELECT format('%s(%s): %s', proname, pg_get_function_identity_arguments(oid),
            substring(pg_get_function_result(oid) FROM 'TABLE.(.*).'))
        FROM pg_proc WHERE pronamespace = 'muster'::regnamespace";
    let views = postgres.sql(columns).unwrap().replace("timestamp with time zone", "timestamptz");
    let pinned = include_str!("views.txt");
    let only = |these: &str, others: &str| {
        let lines = these.lines().filter(|line| !others.lines().any(|other| other == *line));
        lines.collect::<Vec<_>>().join("\n")
    };
    let (gone, new) = (only(pinned, &views), only(&views, pinned));
    assert!(
        gone.is_empty() && new.is_empty(),
        "only in views.txt:\n{gone}\nonly in Postgres:\n{new}"
    );
}

async fn populate(server: &Server) {
    let gpu =
        |n| json!({"address": n, "vendorId": "10de", "product": "X1", "driverVersion": "550"});
    let disk = json!({"name": "sda", "model": "D1", "firmware": "F1", "sizeBytes": 1u64 << 40});
    for name in ["a", "b", "kube04"] {
        let mut inventory = machine(1000);
        inventory.overlay(message(
            json!({"gpu": {"devices": [gpu("1"), gpu("2")]}, "storage": {"disks": [disk]}}),
        ));
        inventory.network.as_mut().unwrap().interfaces[0].max_speed_mbps = Some(2500);
        server.register(name, inventory).await.unwrap();
    }
    server.report_findings("a", &[crate::findings::finding("warning", "fan", "F2")]).await;
    server.edit(json!({"all": true, "labels": ["rack=r1", "spare=yes"]})).await.unwrap();
    let edit =
        json!({"names": ["b"], "labels": ["spare-"], "unschedulable": true, "reason": "used"});
    server.edit(edit).await.unwrap();
    server.register("a", network(2500)).await.unwrap();
    let mut changed = machine(2500);
    changed.system.as_mut().unwrap().dmi.insert("bios_version".into(), "2.19".into());
    changed.storage = Some(Default::default());
    server.register("b", changed).await.unwrap();

    let container = json!({"name": "c", "resources": {"limits": {"nvidia.com/gpu": 1}}});
    let pod = json!({"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "p"}, "spec": {"containers": [container]}});
    let request = BindRequest { manifest: pod.to_string(), ..Default::default() };
    PlacementServiceClient::new(server.channel.clone()).bind(request).await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
async fn each_documented_question_has_its_answer() {
    let (postgres, server) = start().await;
    populate(&server).await;
    // A `*` stands for a time or a hash.
    let expected = [
        "kube04",
        "*|1000|1\n*|2500|2",
        "kube04|eth0|1000|2500",
        "r1|3",
        &format!("{}*|1", "*|0\n".repeat(30)),
        "",
        "b|eth0 1000 -> 2500 Mb/s|report|*\nb|disk sda (D1, 1.1 TB) removed|report|*\n\
         b|BIOS 2.14 -> 2.19|report|*\nb|drift: disk sda (D1, 1.1 TB) is missing|report|*\n\
         a|eth0 1000 -> 2500 Mb/s|report|*\nb|cordoned|operator|*\na|warning: fan F2: it is unwell|report|*\n\
         kube04|registered|report|*\nb|registered|report|*\na|registered|report|*",
        "b|-spare|operator|used",
        "",
        "a|warning|fan|F2|it is unwell|*",
        "b|default|used",
        "b|BIOS|{2.19}|{2.14}\nb|disk firmware|{}|{\"D1 F1\"}\nb|disks|{}|{\"1 x 1.1 TB D1\"}\n\
         kube04|links|{\"1 x 1000 Mb/s\"}|{\"1 x 2500 Mb/s\"}",
        "3|3|{AVX2,SVM}",
    ];
    let queries: Vec<_> =
        PAGE.split("```sql").skip(1).filter_map(|it| it.split("```").next()).collect();
    assert_eq!(queries.len(), expected.len());
    for (query, expected) in queries.iter().zip(expected) {
        let answer = postgres.sql(query).unwrap();
        let [mut rows, mut wanted] =
            [&*answer, expected].map(|text| text.lines().collect::<Vec<_>>());
        rows.sort();
        wanted.sort();
        let matches = |(row, wanted): (&&str, &&str)| {
            row.split('|')
                .zip(wanted.split('|'))
                .all(|(cell, wanted)| wanted == "*" || cell == wanted)
        };
        assert!(
            rows.len() == wanted.len() && rows.iter().zip(&wanted).all(matches),
            "{query}{answer}"
        );
    }
    let just_now = postgres.sql(&queries[8].replace("1 hour", "0 s")).unwrap();
    assert_eq!(just_now.lines().count(), server.node("kube04").await.labels.len());
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dashboard_that_holds_every_view_open_blocks_no_write() {
    let postgres = muster_postgres::Cluster::temporary().unwrap();
    let server = Server::start(&postgres, keep_no_history).await;
    server.register("first", machine(1000)).await.unwrap();
    let mut psql = Command::new(postgres.program("psql"));
    psql.args(["-XAtq", "-v", "ON_ERROR_STOP=1", &postgres.open_to_dashboards().unwrap()]);
    let mut psql = psql.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let mut script = "BEGIN ISOLATION LEVEL REPEATABLE READ;".to_owned();
    let views = include_str!("views.txt").lines().filter(|line| !line.contains('('));
    for (view, _) in views.filter_map(|line| line.split_once(':')) {
        script += &format!("SELECT FROM muster.{view} LIMIT 0;");
    }
    writeln!(psql.stdin.as_ref().unwrap(), "{script} SELECT 'holding';").unwrap();
    let mut lines = BufReader::new(psql.stdout.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap() == "holding"));

    populate(&server).await;
    let log = "SELECT count(*) FROM muster_store.log";
    until("the log is compacted", async || postgres.sql(log).unwrap() == "1").await;
    assert!(psql.wait().unwrap().success());
}
