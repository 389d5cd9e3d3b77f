use muster_proto::v1::ListNodeChangesRequest;
use serde_json::json;
use tonic::Code;
use tonic_types::StatusExt;

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn operators_beat_reports_and_can_undo_only_their_own() {
    let (_postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    let label = async |text: &str, overwrite: bool| {
        server.edit(json!({"names": ["a"], "labels": [text], "overwrite": overwrite})).await
    };
    assert_refused(
        label("muster/nic-speed-mbps=1", false).await,
        Code::FailedPrecondition,
        "--overwrite",
    );
    label("muster/nic-speed-mbps=1", true).await.unwrap();
    server.register("a", network(2500)).await.unwrap();
    assert_eq!(server.node("a").await.labels["muster/nic-speed-mbps"], "1");

    label("muster/nic-speed-mbps-", false).await.unwrap();
    assert_eq!(server.node("a").await.labels["muster/nic-speed-mbps"], "2500");
    assert_refused(
        label("muster/nic-speed-mbps-", false).await,
        Code::FailedPrecondition,
        "built-in",
    );
}

#[tokio::test(flavor = "multi_thread")]
async fn an_edit_is_all_or_nothing() {
    let (_postgres, server) = start().await;
    for name in ["a", "kube04"] {
        server.register(name, machine(1000)).await.unwrap();
    }
    let revision =
        server.edit(json!({"names": ["kube04"], "labels": ["size=S"]})).await.unwrap().revision;

    let clash = server.edit(json!({"all": true, "labels": ["size=L"]})).await;
    assert_refused(clash, Code::FailedPrecondition, "node kube04");
    let typo = server.edit(json!({"names": ["a", "kube40"], "labels": ["x=y"]})).await;
    assert_refused(typo, Code::NotFound, "did you mean \"kube04\"");
    let invalid = server.edit(json!({"all": true, "labels": ["x=y", "z=a b"]})).await.unwrap_err();
    assert_eq!(invalid.get_details_bad_request().unwrap().field_violations[0].field, "labels[1]");
    let nobody = server.edit(json!({"labels": ["x=y"]})).await;
    assert_refused(nobody, Code::InvalidArgument, "exactly one");
    let preview = json!({"selector": "size", "unschedulable": true, "validateOnly": true});
    assert!(server.edit(preview).await.unwrap().nodes[0].changed);

    assert_eq!(server.list(json!({})).await.unwrap().revision, revision);
    let next = server.edit(json!({"names": ["a"], "reserved": ["cpu=1500m"]})).await.unwrap();
    assert_eq!(next.revision, revision + 1);
    let node = server.node("a").await;
    assert_eq!((node.labels.get("size"), &*node.allocatable["cpu"]), (None, "14500m"));
}

#[tokio::test(flavor = "multi_thread")]
async fn a_retry_gets_the_first_answer_on_any_aggregator() {
    let (postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    server.edit(json!({"all": true, "taints": ["k=v:NoSchedule"]})).await.unwrap();
    let removal = json!({"all": true, "taints": ["k-"], "requestId": "once"});
    let first = server.edit(removal.clone()).await.unwrap();

    let other = Server::start(&postgres, |_| {}).await;
    assert_eq!(other.edit(removal).await.unwrap(), first);
    let reuse = other.edit(json!({"all": true, "labels": ["a=b"], "requestId": "once"})).await;
    assert_refused(reuse, Code::InvalidArgument, "another request");
}

#[tokio::test(flavor = "multi_thread")]
async fn changes_are_recorded_with_their_cause() {
    let (postgres, server) = start().await;
    server.register("a", machine(1000)).await.unwrap();
    let edit = json!({"all": true, "taints": ["k=v:NoExecute"], "reason": "it's\0 hot"});
    server.edit(edit).await.unwrap();
    let sql = "SELECT node, key, effect, old_value, new_value, cause, actor, reason FROM muster.taint_changes";
    assert_eq!(
        postgres.sql(sql).unwrap(),
        "a|k|NoExecute||v|operator|anonymous@127.0.0.1|it's\u{fffd} hot"
    );

    let page = async |token: &str| {
        let request: ListNodeChangesRequest =
            message(json!({"name": "a", "pageSize": 1, "pageToken": token}));
        server.nodes().list_node_changes(request).await.unwrap().into_inner()
    };
    let newest = page("").await;
    assert_eq!(newest.changes[0].taints[0].key, "k:NoExecute");
    let oldest = page(&newest.next_page_token).await;
    assert_eq!(oldest.changes[0].sections, ["cpu", "memory", "network", "system"]);
    assert_eq!(oldest.next_page_token, "");
}
