use serde_json::json;
use tonic::Code;

use crate::harness::*;

#[tokio::test(flavor = "multi_thread")]
async fn lists_are_selected_and_paged_by_name() {
    let (_postgres, server) = start().await;
    for (name, speed) in [("d", 2500), ("a", 2500), ("b", 1000), ("c", 10_000)] {
        server.register(name, machine(speed)).await.unwrap();
    }
    let page = async |token: &str| {
        let request =
            json!({"selector": "muster/nic-speed-mbps>1000", "pageSize": 2, "pageToken": token});
        let page = server.list(request).await.unwrap();
        (page.nodes.into_iter().map(|node| node.name).collect::<Vec<_>>(), page.next_page_token)
    };
    let (first, token) = page("").await;
    assert_eq!(first, ["a", "c"]);
    assert_eq!(page(&token).await, (vec!["d".into()], String::new()));
    assert_refused(
        server.list(json!({"selector": "a b"})).await,
        Code::InvalidArgument,
        "selector",
    );
    assert_refused(server.list(json!({"pageToken": "?"})).await, Code::InvalidArgument, "token");
}

#[tokio::test(flavor = "multi_thread")]
async fn pages_of_large_inventories_fit_the_default_message_size() {
    let (_postgres, server) = start().await;
    let large = json!({"modules": {"loaded": vec!["m".repeat(60_000); 20]}});
    for name in ["a", "b", "c", "d"] {
        server.register(name, message(large.clone())).await.unwrap();
    }
    let page = server.list(json!({"includeInventory": true})).await.unwrap();
    assert_eq!(page.nodes.len(), 2);
    assert_ne!(page.next_page_token, "");
}
