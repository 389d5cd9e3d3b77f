//! Prometheus's HTTP service discovery.

use axum::extract::State;
use axum::http::StatusCode;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use muster_export::prometheus::{self, DEFAULT_PORT};
use muster_proto::FieldMask;
use muster_proto::v1::ListNodesRequest;
use muster_proto::v1::node_service_server::NodeService;
use tonic::Request;

use crate::site::Context;
use crate::site::address::Address;

/// Takes `selector`, `port` and `network`. On an error, Prometheus keeps the targets that it has.
pub async fn targets(
    State(site): Context,
    fields: Address,
) -> Result<Response, (StatusCode, String)> {
    let refuse = |message: &str| (StatusCode::BAD_REQUEST, format!("{message}\n"));
    let given = |field| Some(fields.get(field)).filter(|text| !text.is_empty());
    let port = given("port")
        .map_or(Ok(DEFAULT_PORT), str::parse)
        .map_err(|_| refuse("port must be a number up to 65535"))?;
    let network = given("network")
        .map(str::parse)
        .transpose()
        .map_err(|_| refuse("write network as 10.0.0.0/16"))?;
    let mut request = ListNodesRequest {
        selector: fields.get("selector").into(),
        read_mask: FieldMask::of(prometheus::FIELDS),
        ..Default::default()
    };
    let mut groups = Vec::new();
    loop {
        let page = site
            .api
            .list_nodes(Request::new(request.clone()))
            .await
            .map_err(|status| refuse(status.message()))?;
        let page = page.into_inner();
        groups.extend(
            page.nodes.iter().map(|node| prometheus::group(node, port, network).to_string()),
        );
        request.page_token = page.next_page_token;
        if request.page_token.is_empty() {
            return Ok((
                [(CONTENT_TYPE, "application/json")],
                format!("[{}]\n", groups.join(",\n")),
            )
                .into_response());
        }
    }
}
