//! Every method of the API against every kind of caller.

use muster_proto::v1::AttachRequest;
use prost::Message;
use prost_types::FileDescriptorSet;
use serde_json::json;
use tonic::codegen::Service;
use tonic::codegen::http::Request;
use tonic::{Code, Status};

use super::{Bearer, Link, start};

const CALLERS: [&str; 8] =
    ["plain", "nobody", "join", "node", "reporter", "viewer", "scheduler", "admin"];

/// Stated apart from the aggregator's table, by what a method's name says that it does.
fn allowed(service: &str, method: &str) -> &'static [&'static str] {
    let reads = [
        "List",
        "Get",
        "Watch",
        "Explain",
        "Place",
        "BatchPlace",
        "Preview",
        "Find",
        "Compare",
        "Diff",
    ];
    match (service, method) {
        ("Health", _) | (_, "JoinFromPod") => &CALLERS,
        (_, "GetCaller") => &CALLERS[2..],
        (_, "Join") => &["join"],
        (_, "Attach" | "ReportSections" | "FetchSection" | "RenewCertificate") => &["node"],
        (_, "ListTokens") => &["admin"],
        (_, "Bind" | "BatchBind" | "Release" | "RenewLease") => &["scheduler", "admin"],
        (_, "ReportInventory") => &["reporter", "admin"],
        ("ServerReflection", _) => &["viewer", "reporter", "scheduler", "admin"],
        _ if reads.iter().any(|verb| method.starts_with(verb)) => &CALLERS[5..],
        _ => &["admin"],
    }
}

/// Sends an empty message, and returns the status that came in place of an answer.
async fn call(link: &mut Link, path: &str) -> Option<Status> {
    let empty = AttachRequest::default().encode_to_vec();
    let body = tonic::body::Body::new(axum::body::Body::from([vec![0; 5], empty].concat()));
    let request = Request::post(path).header("content-type", "application/grpc").body(body);
    std::future::poll_fn(|cx| link.poll_ready(cx)).await.unwrap();
    Status::from_header_map(link.call(request.unwrap()).await.unwrap().headers())
}

#[tokio::test(flavor = "multi_thread")]
async fn every_method_admits_exactly_the_callers_that_it_should() {
    let (_postgres, mut fleet) = start().await;
    let (identity, _agent) = fleet.enrol("a").await;
    let descriptors = [
        muster_proto::DESCRIPTORS,
        tonic_health::pb::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1::FILE_DESCRIPTOR_SET,
        tonic_reflection::pb::v1alpha::FILE_DESCRIPTOR_SET,
    ];
    let files = FileDescriptorSet::decode(&*descriptors.concat()).unwrap().file;
    let services = files.iter().flat_map(|file| file.service.iter().map(|it| (file.package(), it)));
    let methods: Vec<_> = services
        .flat_map(|(package, it)| it.method.iter().map(move |m| (package, it.name(), m.name())))
        .collect();
    assert!(methods.len() > 30);

    for caller in CALLERS {
        let mut link = match caller {
            "plain" => Link::new(
                fleet.endpoint().connect().await.unwrap(),
                Bearer(Some(fleet.admin.clone())),
            ),
            "nobody" => fleet.link(None, None).await,
            "node" => fleet.link(None, Some(&identity)).await,
            role => fleet.link(Some(&fleet.token(json!({"role": role})).await), None).await,
        };
        for (package, service, method) in &methods {
            let status = call(&mut link, &format!("/{package}.{service}/{method}")).await;
            let (code, words) =
                status.as_ref().map_or((Code::Ok, ""), |it| (it.code(), it.message()));
            assert!(!words.contains("no such method"), "add {service}/{method} to api/access.rs");
            let case = format!("{caller} calling {service}/{method}: {code:?} {words}");
            let admitted = allowed(service, method);
            if admitted.contains(&caller) {
                assert!(!matches!(code, Code::Unauthenticated | Code::PermissionDenied), "{case}");
            } else if matches!(caller, "plain" | "nobody") {
                assert_eq!(code, Code::Unauthenticated, "{case}");
            } else {
                assert_eq!(code, Code::PermissionDenied, "{case}");
                let needs = ["the", "a"].map(|article| format!("needs {article} {}", admitted[0]));
                assert!(needs.iter().any(|needs| words.contains(needs)), "{case}");
            }
        }
        let unlisted = call(&mut link, "/muster.v1.NodeService/Unlisted").await.unwrap();
        assert!(unlisted.message().contains("no such method"));
    }
}
