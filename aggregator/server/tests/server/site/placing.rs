//! Explaining a manifest.

use serde_json::json;

use super::*;
use crate::placing::deployment;

#[tokio::test(flavor = "multi_thread")]
async fn a_pasted_manifest_is_explained_and_not_bound() {
    let (postgres, server, visitor) = start_site().await;
    server.register("a", machine(1000)).await.unwrap();
    server.register("b", machine(2500)).await.unwrap();
    let pod = |cpu| {
        format!(
            "\u{feff}spec:\r\n  nodeSelector: {{muster/nic-speed-mbps: 2500}}\r\n  containers:\r\n  \
             - {{name: c, resources: {{requests: {{cpu: {cpu}}}}}}}\r\n"
        )
    };
    visitor.explain(&pod(1)).await.says(200, &["Fits 1 node", "a Wanted:", "Found:"]);
    let refused = visitor.explain(&pod(20)).await;
    refused.says(
        200,
        &["Fits nowhere", "1 Insufficient cpu", "It would fit 1 node without this: cpu 20"],
    );
    assert!(visitor.explain("spec:\n  nodeSelecter: {}").await.text().contains("nodeSelector"));
    visitor.explain("").await.says(200, &["holds no workload"]);
    visitor.explain("a: [").await.says(400, &["a: ["]);
    assert_eq!(postgres.sql("SELECT count(*) FROM muster.bindings").unwrap(), "0");
}

#[tokio::test(flavor = "multi_thread")]
async fn an_answer_has_an_address_that_works_on_any_aggregator() {
    let (postgres, server, visitor) = start_site().await;
    server.register("a", machine(1000)).await.unwrap();
    let other = Server::start(&postgres, with_site).await;
    let elsewhere = Visitor(Visitor::endpoint(&other).connect_lazy());
    let manifest = deployment("web", 2, 1).to_string();
    let address = visitor.address_of(&manifest).await;
    elsewhere.get(&address).await.says(200, &["2 of 2 replicas fit", "can be shared"]);
    elsewhere.get(&address[..address.len() - 20]).await.says(400, &["cut short"]);

    let noise = String::from_iter(std::iter::repeat_with(fastrand::alphanumeric).take(20_000));
    let private = "spec: {containers: [{name: c, env: [{name: KEY, value: hunter2}]}]}";
    for manifest in [&*format!("# {noise}\n{manifest}"), private] {
        let address = visitor.address_of(manifest).await;
        assert!(address.starts_with("/place?kept="), "{address}");
        visitor.get(&address).await.says(200, &["only on this aggregator"]);
        elsewhere.get(&address).await.says(404, &["paste it again"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn every_node_can_be_looked_up_in_an_answer_for_many_replicas() {
    let (_postgres, server, visitor) = start_site().await;
    for number in 0..62 {
        server.register(&format!("n{number:02}"), machine(1000)).await.unwrap();
    }
    server.edit(json!({"names": ["n61"], "taints": ["maint=fan:NoExecute"]})).await.unwrap();
    let answer = visitor.explain(&deployment("web", 20, 16).to_string()).await;
    answer.says(200, &["20 of 20 replicas fit", "and 12 more n08", "n19"]);

    let address = visitor.address_of(&deployment("web", 20, 16).to_string()).await;
    let nodes = address.replace("/place", "/place/nodes");
    let text = String::from_iter(visitor.all_pages(&nodes).await.iter().map(Reply::text));
    let verdicts = ["Gets 1 replica", "Fits, and is not chosen", "Refuses it"];
    assert_eq!(verdicts.map(|it| text.matches(it).count()), [20, 41, 1]);
    visitor.get(&format!("{nodes}&name=61")).await.says(200, &["n61 Refuses it", "maint"]);
    assert_eq!(["maint=fan", "Found: 0 free of 16"].map(|it| text.matches(it).count()), [2, 61]);
}
