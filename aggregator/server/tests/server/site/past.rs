//! Changes, and nodes as they were.

use serde_json::json;

use super::*;
use crate::drift::gpus;

#[tokio::test(flavor = "multi_thread")]
async fn each_change_leads_to_before_it_and_older_keeps_that_past() {
    let (_postgres, server, visitor) = start_site().await;
    server.register("a", machine(1000)).await.unwrap();
    for number in 0..22 {
        server.edit(json!({"all": true, "labels": [format!("l{number}=")]})).await.unwrap();
    }
    server.register("a", network(2500)).await.unwrap();

    let now = visitor.get("/nodes/a").await;
    now.says(200, &["eth0 up 2.5 Gb/s", "eth0 1000 -&gt; 2500 Mb/s"]);
    let before = visitor.follow(&now, "before").await;
    before.says(200, &["This is how it was", "eth0 up 1 Gb/s", "after the time shown"]);
    let older = visitor.follow(&before, "Older").await;
    older.says(200, &["This is how it was", "eth0 up 1 Gb/s", "registered"]);
    visitor.follow(&older, "Newest").await.says(200, &["eth0 up 1 Gb/s"]);
    visitor.follow(&now, "after").await.says(200, &["This is how it was", "eth0 up 2.5 Gb/s"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn times_are_read_as_the_command_reads_them_and_the_future_is_refused() {
    let (_postgres, server, visitor) = start_site().await;
    server.register("a", machine(1000)).await.unwrap();
    for path in ["/nodes/a", "/nodes", "/nics"] {
        let at = async |time: &str| {
            let page = visitor.get(&format!("{path}?at={time}")).await;
            assert!(page.html.contains(&format!(r#"<input name="at" value="{time}""#)), "{page:?}");
            page
        };
        at("0s").await.says(200, &["This is how it was"]);
        at("noon").await.says(400, &["write an age such as 12h"]);
        at("2999-01-01").await.says(400, &["yet to come"]).lacks("how it was");
    }
    for time in ["12h", "2020-12-26"] {
        visitor.get(&format!("/nodes?at={time}")).await.says(200, &["No node matched then"]);
        visitor.get(&format!("/nodes/a?at={time}")).await.says(404, &["See it now"]);
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn a_deleted_node_says_who_deleted_it_and_when_and_is_still_found() {
    let (postgres, server, visitor) = start_site().await;
    for name in ["gone", "gone-and-back"] {
        server.register(name, machine(1000)).await.unwrap();
        server.delete(name, "scrapped").await;
    }
    server.register("gone-and-back", machine(1000)).await.unwrap();
    let actor = postgres.sql("SELECT DISTINCT actor FROM muster.changes WHERE reason = 'scrapped'");
    let actor = actor.unwrap();

    let found = visitor.get("/search?q=GONE").await;
    found.lists(&[
        "gone-and-back Ready",
        "Deleted nodes",
        "Reason gone",
        &format!("{actor} scrapped"),
    ]);
    assert_eq!(found.text().matches("scrapped").count(), 1);
    let page = visitor.follow(&found, "gone").await;
    page.says(404, &[&format!("It was deleted by {actor} at 20"), "ago : scrapped", "registered"]);
    page.lacks("did you mean");
    visitor.follow(&page, "See it as it last was").await.says(200, &["Machine Box 9"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn the_fleets_changes_are_filtered_and_paged() {
    let (_postgres, server, visitor) = start_site().await;
    for inventory in [machine(1000), gpus(2), gpus(1)] {
        server.register("a", inventory).await.unwrap();
    }
    server.register("b", machine(1000)).await.unwrap();
    let edit = json!({"names": ["b"], "taints": ["maint:NoSchedule"], "reason": "Ticket 7"});
    server.edit(edit).await.unwrap();
    for number in 0..50 {
        server.edit(json!({"names": ["b"], "labels": [format!("l{number}=")]})).await.unwrap();
    }
    let newest = visitor.get("/changes").await;
    newest.lists(&["+l49=", "+l0="]).lacks("maint");
    visitor.follow(&newest, "Older").await.lists(&["maint", "drift:", "registered"]);
    for (query, shown, left_out) in [
        ("about=drift", "drift:", "maint"),
        ("about=taint", "maint", "drift:"),
        ("about=hardware", "0000:01:00.0", "maint"),
        ("text=ticket+7", "maint", "l49"),
        ("node=a", "drift:", "l49"),
        ("selector=l0", "l49", "drift:"),
        ("by=nobody", "No changes found", "l49"),
        ("since=1h", "l49", "No changes found"),
        ("until=1h", "No changes found", "l49"),
    ] {
        visitor.get(&format!("/changes?{query}")).await.says(200, &[shown]).lacks(left_out);
    }
    visitor.get("/changes?about=weather").await.says(400, &["a change is about one of"]);
    visitor.get("/changes?since=soon").await.says(400, &["cannot use the time"]);
}
