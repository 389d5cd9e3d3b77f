use axum::http::Request;
use serde_json::json;

use super::*;
use crate::harness::until;
use crate::site::{Visitor, with_site};

const PAGES: [&str; 7] =
    ["/", "/nodes", "/nodes?format=csv", "/nodes/secret", "/search?q=s", "/place", "/elsewhere"];

async fn visit(fleet: &Secured) -> Visitor {
    let endpoint = Visitor::endpoint(&fleet.server);
    Visitor(Dialer::new(fleet.admin.ca, None).connect(&endpoint).await.unwrap())
}

#[tokio::test(flavor = "multi_thread")]
async fn the_site_needs_tls_and_a_viewers_token() {
    let (_postgres, mut fleet) = start_with(with_site).await;
    let (identity, _agent) = fleet.enrol("secret").await;
    let visitor = visit(&fleet).await;
    let endpoint = Visitor::endpoint(&fleet.server);
    let node =
        Visitor(Dialer::new(fleet.admin.ca, Some(&identity)).connect(&endpoint).await.unwrap());
    let (viewer, join) =
        (fleet.token(json!({"role": "viewer"})).await, fleet.token(json!({"role": "join"})).await);
    let with = |path, token: &Token| {
        Request::get(path).header("authorization", format!("Bearer {}", token.reveal()))
    };
    for path in PAGES {
        visitor.get(path).await.says(401, &["Sign in"]);
        node.get(path).await.says(401, &["Sign in"]);
        visitor.send(with(path, &join), &[]).await.says(401, &["does not have the viewer role"]);
        Visitor(endpoint.connect_lazy())
            .send(with(path, &viewer), &[])
            .await
            .says(403, &["https://"]);
    }
    visitor
        .send(Request::post("/place"), &[("manifest", "spec: {}")])
        .await
        .says(401, &["Sign in"]);
    visitor.send(with("/nodes", &viewer), &[]).await.says(200, &["secret Ready"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_session_holds_no_token_works_on_any_aggregator_and_ends_with_its_token() {
    let (postgres, fleet) = start_with(with_site).await;
    let token = fleet.token(json!({"role": "viewer", "name": "alice"})).await;
    let visitor = visit(&fleet).await;
    let sign_in = async |token: &str, next: &str| {
        visitor.send(Request::post("/sign-in"), &[("token", token), ("next", next)]).await
    };
    sign_in("guess", "/").await.says(401, &["cannot read the token"]);
    sign_in(&"x".repeat(40_000), "/").await.says(413, &[]);
    for elsewhere in ["//other.test", "/\\other.test", "https://other.test", "/\t/other.test"] {
        assert_eq!(sign_in(&token.reveal(), elsewhere).await.headers["location"], "/");
    }
    let welcome = sign_in(&format!(" {}\n", token.reveal()), "/nodes?name=a").await;
    assert_eq!(welcome.says(303, &[]).headers["location"], "/nodes?name=a");
    let (cookie, terms) = welcome.headers["set-cookie"].to_str().unwrap().split_once(';').unwrap();
    assert!(terms.contains("Secure; HttpOnly") && !cookie.contains(&token.reveal()));

    let with = |cookie: &str| Request::get("/").header("cookie", format!("other=1; {cookie}"));
    let other =
        Secured { server: Server::start(&postgres, with_site).await, admin: fleet.admin.clone() };
    visit(&other).await.send(with(cookie), &[]).await.says(200, &["Sign out alice"]);
    for forged in [cookie.replace("alice:", "alice:9"), cookie.replace("alice", &fleet.admin.name)]
    {
        visitor.send(with(&forged), &[]).await.says(401, &["Sign in"]);
    }
    let request = DeleteTokenRequest { name: "alice".into(), ..Default::default() };
    fleet.trust().await.delete_token(request).await.unwrap();
    visitor.send(with(cookie), &[]).await.says(401, &["Sign in", "its token was revoked"]);

    let typed =
        [("manifest", "kind: Pod\nmetadata: {name: typed}\nspec: {containers: [{name: main}]}")];
    let refusal = visitor.send(Request::post("/place").header("cookie", cookie), &typed).await;
    refusal.says(401, &["its token was revoked", "Your manifest is kept", "name: typed"]);
    let next = refusal.html.split_once(r#"name="next" value=""#).unwrap().1.split('"').next();
    let welcome = sign_in(&fleet.admin.reveal(), next.unwrap()).await;
    let cookie = welcome.headers["set-cookie"].to_str().unwrap().split(';').next().unwrap();
    let answer = Request::get(welcome.headers["location"].to_str().unwrap());
    visitor.send(answer.header("cookie", cookie), &[]).await.says(200, &["Pod typed"]);
}

#[tokio::test(flavor = "multi_thread")]
async fn signing_out_ends_that_session_on_every_aggregator_and_no_other_session() {
    let (postgres, fleet) = start_with(with_site).await;
    let other =
        Secured { server: Server::start(&postgres, with_site).await, admin: fleet.admin.clone() };
    let (here, there, token) = (visit(&fleet).await, visit(&other).await, fleet.admin.reveal());
    let sign_in = async || {
        let welcome = here.send(Request::post("/sign-in"), &[("token", &*token)]).await;
        welcome.headers["set-cookie"].to_str().unwrap().split_once(';').unwrap().0.to_owned()
    };
    let (ended, kept) = (sign_in().await, sign_in().await);
    here.send(Request::post("/sign-out").header("cookie", &ended), &[]).await.says(303, &[]);

    let with = |cookie: &str| Request::get("/").header("cookie", cookie);
    here.send(with(&ended), &[]).await.says(401, &["Sign in"]);
    until("the other refuses it", async || there.send(with(&ended), &[]).await.status == 401).await;
    there.send(with(&kept), &[]).await.says(200, &["Sign out"]);
}
