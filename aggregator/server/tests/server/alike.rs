//! Like machines. The comparisons themselves are tested in `muster-hardware`.

use muster_proto::v1::hardware_service_client::HardwareServiceClient;
use muster_proto::v1::*;
use serde_json::json;
use tonic::Code;

use crate::drift::gpus;
use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn a_pool_is_grouped_compared_and_searched() {
    let (postgres, server) = start().await;
    for name in ["a", "b", "c", "d"] {
        server.register(name, machine(if name == "d" { 100 } else { 1000 })).await.unwrap();
    }
    server.register("c", gpus(1)).await.unwrap();
    server.register("bare", network(1000)).await.unwrap();
    let mut client = HardwareServiceClient::new(server.channel.clone());

    let mut request = ListHardwareClassesRequest { page_size: 1, ..Default::default() };
    let first = client.list_hardware_classes(request.clone()).await.unwrap().into_inner();
    assert_eq!(first.classes[0].example_nodes, ["a", "b", "d"]);
    assert_eq!(first.classes[0].name, server.node("a").await.labels["muster/hardware-class"]);
    request.page_token = first.next_page_token;
    let second = client.list_hardware_classes(request).await.unwrap().into_inner();
    assert_eq!(second.classes[0].gpus, ["1 x X1"]);
    assert_eq!((&*second.next_page_token, second.unclassified_count), ("", 1));
    let view = "SELECT node_count, example_node, product, gpu_count FROM muster.hardware_classes ORDER BY 2";
    assert_eq!(postgres.sql(view).unwrap(), "3|a|Box 9|0\n1|c|Box 9|1");

    let pair = |second: &str| CompareNodesRequest { first: "a".into(), second: second.into() };
    let links =
        json!({"property": "links", "first": ["1 x 1000 Mb/s"], "second": ["1 x 100 Mb/s"]});
    assert_eq!(
        client.compare_nodes(pair("d")).await.unwrap().into_inner().differences,
        [message(links)]
    );
    assert_refused(client.compare_nodes(pair("e")).await, Code::NotFound, "\"e\"");

    let found = client.list_outliers(ListOutliersRequest::default()).await.unwrap().into_inner();
    assert_eq!(
        (found.outliers.len(), &*found.outliers[0].node, found.uncompared_count),
        (1, "d", 1)
    );

    let from = |name: &str| GetCpuBaselineRequest {
        from_node: name.into(),
        selector: "!muster/gpu-count".into(),
    };
    let baseline = client.get_cpu_baseline(from("a")).await.unwrap().into_inner();
    assert_eq!(
        (baseline.compatible_nodes.join(" "), baseline.unknown_nodes.join(" ")),
        ("b d".into(), "bare".into())
    );
    assert_refused(
        client.get_cpu_baseline(from("bare")).await,
        Code::FailedPrecondition,
        "CPU flags",
    );
}
