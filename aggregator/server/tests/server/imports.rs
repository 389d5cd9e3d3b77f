//! `ImportNodeFeatures`.

use muster_proto::v1::{ImportNodeFeaturesRequest, Inventory};
use serde_json::json;
use tonic::Code;

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn an_import_makes_no_node_outlasts_reports_and_restarts_and_is_no_agents_to_make() {
    let (postgres, server) = start().await;
    let mut agent = server.join("a").await;
    let edit = |node, name| json!({"node": node, "object": {"namespace": "v", "name": name, "version": "1", "labels": {"x.io/k": name}}});
    let import = async |edits| {
        let request: ImportNodeFeaturesRequest = message(json!({"edits": edits}));
        server.agents().import_node_features(request).await.map(|answer| answer.into_inner())
    };
    let answer =
        import(vec![edit("absent", "o"), edit("a", "Bad name"), edit("a", "o")]).await.unwrap();
    assert_eq!(Vec::from_iter(answer.refusals.into_keys()), [0, 1]);
    assert_eq!(server.node_at("absent", 0).await.unwrap_err().code(), Code::NotFound);
    assert_eq!(import(vec![edit("a", "o")]).await.unwrap().revision, answer.revision);
    assert_eq!(import(vec![edit("a", "o"); 1001]).await.unwrap_err().code(), Code::InvalidArgument);

    agent.report(machine(2500).into_sections()).await.unwrap();
    let forged: Inventory =
        message(json!({"nodeFeatures": {"objects": [edit("a", "forged")["object"]]}}));
    assert_eq!(
        agent.report(forged.into_sections()).await.unwrap_err().code(),
        Code::InvalidArgument
    );
    let node = Server::start(&postgres, |_| {}).await.node("a").await;
    assert_eq!([&node.labels["x.io/k"], &node.node_feature_versions["v/o"]], ["o", "1"]);
}
