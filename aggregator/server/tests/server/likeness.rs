//! The SQL functions for like machines give the answers of the RPCs.

use muster_postgres::Cluster;
use muster_proto::v1::hardware_service_client::HardwareServiceClient;
use muster_proto::v1::*;
use serde_json::{Value, json};

use crate::harness::*;

const NODES: usize = 72;
const POOLS: usize = 9;

/// The first of `values` or, now and then, another.
fn mostly<T: Copy>(rng: &mut fastrand::Rng, values: &[T]) -> T {
    values[if rng.u8(..6) == 0 { rng.usize(..values.len()) } else { 0 }]
}

fn random_machine(rng: &mut fastrand::Rng) -> Inventory {
    let (vendor, name, level, flags) = mostly(
        rng,
        &[
            ("Intel", "new", Some(4), "AVX AVX2 AVX512F b"),
            ("Intel", "old", Some(3), "AVX AVX2 AVXSLOW"),
            ("AMD", "zen", Some(4), "AVX AVX2 AVX512F SVM"),
            ("Intel", "new", Some(4), "AVX AVX512F"),
            ("", "", None, "ASIMD"),
            ("Intel", "", None, ""),
        ],
    );
    let flags: Vec<_> = flags.split_whitespace().collect();
    let mebibytes = mostly(rng, &[65_000, 63_400, 62_000, 61_000, 32_000]) - rng.u64(..3) * 100;
    let gpus = (0..mostly(rng, &[2, 1, 0]))
        .map(|slot| json!({"address": slot.to_string(), "product": "X1"}));
    let dmi = json!({"product_name": mostly(rng, &["A", "B", "C", ""]), "bios_version": mostly(rng, &["2.14", "2.09", "'\"{}", ""])});
    let mut inventory = network(mostly(rng, &[1000, 100]));
    let rack = rng.usize(..2);
    let cables = (0..mostly(rng, &[3, 2, 0])).map(|port| {
        let switch = format!("s{}{}", mostly(rng, &[rack, 1 - rack]), mostly(rng, &[port, 0]));
        json!({"port": format!("eth{port}"), "switchName": switch})
    });
    let cables = Vec::from_iter(cables);
    inventory.overlay(message(json!({
        "cabling": {"neighbours": cables},
        "cpu": {"vendor": vendor, "modelName": name, "x8664Level": level, "flags": flags, "architecture": "amd64"},
        "memory": {"totalBytes": mebibytes << 20},
        "gpu": mostly(rng, &[true, false]).then(|| json!({"devices": Vec::from_iter(gpus)})),
        "system": {"dmi": dmi},
    })));
    inventory
}

/// Compares rows in any order, and returns how many there are.
#[track_caller]
fn assert_rows(
    postgres: &Cluster,
    columns: &str,
    source: &str,
    wanted: impl IntoIterator<Item = Value>,
) -> usize {
    let rows = postgres.sql(&format!(
        "SET ROLE dashboard; SELECT json_build_array({columns}) FROM muster.{source}"
    ));
    let mut rows: Vec<Value> = rows.unwrap().lines().map(|row| row.parse().unwrap()).collect();
    let mut wanted = Vec::from_iter(wanted);
    rows.sort_by_key(Value::to_string);
    wanted.sort_by_key(Value::to_string);
    assert_eq!(rows, wanted, "{source}");
    rows.len()
}

#[tokio::test(flavor = "multi_thread")]
async fn functions_and_rpcs_agree_on_a_random_fleet() {
    let (postgres, server) = start().await;
    postgres.open_to_dashboards().unwrap();
    let mut rng = fastrand::Rng::with_seed(8);
    for number in 0..NODES {
        server.register(&format!("n{number}"), random_machine(&mut rng)).await.unwrap();
    }
    let (mut client, mut found) = (HardwareServiceClient::new(server.channel.clone()), [0; 4]);
    for pool in 0..=POOLS {
        let names: Vec<_> =
            (0..NODES).filter(|_| rng.usize(..POOLS) <= pool).map(|it| format!("n{it}")).collect();
        let selector = format!("kubernetes.io/hostname in ({})", names.join(","));
        let nodes =
            if pool == POOLS { "NULL".into() } else { format!("'{{{}}}'", names.join(",")) };

        let request = ListOutliersRequest { selector: selector.clone(), ..Default::default() };
        let outliers = client.list_outliers(request).await.unwrap().into_inner().outliers;
        let rows = outliers.iter().map(|it| {
            json!([it.node, it.property, it.value, it.usual, it.usual_count, it.peer_count])
        });
        found[0] += assert_rows(
            &postgres,
            "node, property, value, usual, usual_count, peer_count",
            &format!("outliers({nodes})"),
            rows,
        );

        let mut request = GetCpuBaselineRequest { selector, from_node: String::new() };
        let it = client.get_cpu_baseline(request.clone()).await.unwrap().into_inner();
        let row = json!([it.node_count, it.x86_64_level, it.flags, it.vendors, it.architectures]);
        assert_rows(
            &postgres,
            "node_count, x86_64_level, flags, vendors, architectures",
            &format!("cpu_baseline({nodes})"),
            [row],
        );
        let rows = it.shortfalls.iter().flat_map(|it| {
            it.nodes.iter().map(|node| json!([node, it.x86_64_level, it.missing_flags]))
        });
        found[1] += assert_rows(
            &postgres,
            "node, x86_64_level, missing_flags",
            &format!("cpu_shortfalls({nodes})"),
            rows,
        );

        let first = &names[0];
        request.from_node.clone_from(first);
        let it =
            client.get_cpu_baseline(request).await.map(|it| it.into_inner()).unwrap_or_default();
        let unfit = it
            .shortfalls
            .iter()
            .flat_map(|it| it.nodes.iter().map(|node| json!([node, false, it.missing_flags])));
        let rows = unfit.chain(it.compatible_nodes.iter().map(|node| json!([node, true, []])));
        found[2] += assert_rows(
            &postgres,
            "node, compatible, missing_flags",
            &format!("cpu_destinations('{first}', {nodes})"),
            rows,
        );
    }
    for number in 1..NODES / 2 {
        let (first, second) = (format!("n{}", number - 1), format!("n{number}"));
        let source = format!("compare('{first}', '{second}')");
        let answer =
            client.compare_nodes(CompareNodesRequest { first, second }).await.unwrap().into_inner();
        let rows = answer.differences.iter().map(|it| json!([it.property, it.first, it.second]));
        found[3] += assert_rows(&postgres, "property, first, second", &source, rows);
    }
    assert!(found.iter().all(|rows| *rows >= POOLS), "{found:?}");
    assert_rows(
        &postgres,
        "value",
        "node_properties WHERE node = 'n0' AND property = 'architecture'",
        [json!([["amd64"]])],
    );
}
