//! The machines that differ from their peers, and two machines side by side.

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_hardware::CLASS_LABEL;
use muster_proto::v1::hardware_service_server::HardwareService;
use muster_proto::v1::{
    CompareNodesRequest, CompareNodesResponse, ListOutliersRequest, ListOutliersResponse,
};
use muster_tables::alike::{OUTLIER_HEADINGS, difference_cells, outlier_cells};
use tonic::{Request, Status};

use super::node::hardware;
use crate::site::address::{Address, link};
use crate::site::download::{self, Command, Rows};
use crate::site::layout::Page;
use crate::site::table::Room;
use crate::site::widgets::{
    Paging, age_note, card, empty, field, filters, node_link, notice, selector_field,
    selector_hints,
};
use crate::site::words::{count, number, text};
use crate::site::{Answer, Context, Site};

pub async fn outliers(State(site): Context, address: Address) -> Answer {
    let selector = address.get("selector");
    if download::is_wanted(&address) {
        let (api, selector) = (site.api.clone(), selector.to_owned());
        let fetch = move |page_token| {
            let (api, request) = (
                api.clone(),
                ListOutliersRequest { selector: selector.clone(), page_size: u32::MAX, page_token },
            );
            async move {
                let page = api.list_outliers(Request::new(request)).await?.into_inner();
                Ok(Rows::new(
                    OUTLIER_HEADINGS,
                    page.outliers.iter().map(outlier_cells),
                    page.next_page_token,
                ))
            }
        };
        return download::paged("outliers", fetch).await;
    }
    let form = html! { (filters(&address, "Filter", selector_field(&address))) (selector_hints(&site.backend.view.read(), selector)) };
    let answer = site.outliers(selector).await.map(|counted| {
        html! {
            (list(&address, &counted.value))
            (age_note(&counted))
            (Command::new("outliers").flag("-l", selector).with_download(&address))
        }
    });
    Ok(Page::asked(&address, "Outliers", form, answer).into_response())
}

fn or_none(cell: &str) -> Markup {
    if cell.is_empty() {
        html! { span.muted { "none" } }
    } else {
        text(cell)
    }
}

fn list(address: &Address, answer: &ListOutliersResponse) -> Markup {
    let paging = Paging::new(address, answer.outliers.len());
    let rows = answer.outliers[paging.range()].iter().map(|outlier| {
        let [node, property, has, usual, ..] = outlier_cells(outlier);
        let share = html! { (number(outlier.usual_count)) " of " (number(outlier.peer_count)) };
        vec![
            node_link(&node),
            text(&property),
            or_none(&has),
            or_none(&usual),
            share,
            html! { a href=(link("/compare", "first", &node)) { "With a peer" } },
        ]
    });
    let rows = Room::whole().rows(
        "Outliers",
        &["Node", "Property", "Has", "Usual", "On", "Compare"],
        rows,
    );
    html! {
        @if answer.outliers.is_empty() {
            (empty(&format!("No outliers found among {}.", count(answer.node_count as usize, "node"))))
        } @else {
            div.card.flush { (rows.markup) }
            (paging.links(address, rows.shown, "outlier"))
        }
        @if !answer.next_page_token.is_empty() { (notice("These are the first. The download has all.")) }
        p.muted.small {
            "Each machine is compared with those of its model and CPU or, if it has too few such, with all that are selected."
            @if answer.uncompared_count > 0 { " " (count(answer.uncompared_count as usize, "node")) " had fewer than two like machines." }
        }
    }
}

pub async fn compare(State(site): Context, address: Address) -> Answer {
    let address = match address.has("second") {
        true => address,
        false => address.with("second", peer(&site, address.get("first"))),
    };
    let [first, second] = ["first", "second"].map(|field| address.get(field).to_owned());
    let form = filters(
        &address,
        "Compare",
        html! { (field(&address, "first", "One node", "")) (field(&address, "second", "Another", "")) },
    );
    let known =
        if first.is_empty() { Ok(()) } else { site.backend.view.read().node(&first).map(drop) };
    if first.is_empty() || second.is_empty() {
        let advice =
            empty("Name two nodes, to see their hardware, firmware and kernels side by side.");
        return Ok(Page::asked(
            &address,
            "Compare",
            form,
            known.map(|()| advice).map_err(Status::from),
        )
        .into_response());
    }
    let request = CompareNodesRequest { first: first.clone(), second: second.clone() };
    let answer = site.api.compare_nodes(Request::new(request)).await.map(|it| it.into_inner());
    if download::is_wanted(&address) {
        let rows = Rows::new(
            ["PROPERTY", &first, &second],
            answer?.differences.iter().map(difference_cells),
            String::new(),
        );
        return download::whole("comparison", rows).await;
    }
    let answer = answer.map(|answer| {
        html! {
            (sides(&site, [&first, &second], &answer))
            (Command::new("compare").word(&first).word(&second).with_download(&address))
        }
    });
    Ok(Page::asked(&address, "Compare", form, answer).into_response())
}

/// Another node of its class, if there is one.
fn peer(site: &Site, name: &str) -> String {
    let state = site.backend.view.read();
    let selector = state
        .nodes
        .get(name)
        .and_then(|node| format!("{CLASS_LABEL}={}", node.class()).parse().ok());
    let peer = selector.and_then(|selector| {
        state.select(&selector, "").find(|it| *it.name != *name).map(|it| it.name.to_string())
    });
    peer.unwrap_or_default()
}

fn sides(site: &Site, [first, second]: [&str; 2], answer: &CompareNodesResponse) -> Markup {
    let mut room = Room::shared();
    let differences =
        answer.differences.iter().map(difference_cells).map(|[property, first, second]| {
            vec![text(&property), or_none(&first), or_none(&second)]
        });
    let state = site.backend.view.read();
    let summary = |name: &str| {
        let mut inventory = state.nodes.get(name).map(|node| node.inventory()).unwrap_or_default();
        muster_parts::complete(&mut inventory);
        card(name, hardware::summary(&inventory))
    };
    html! {
        section.card {
            h2 { "How " (node_link(first)) " and " (node_link(second)) " differ" }
            @if answer.differences.is_empty() { p.muted { "No differences found." } }
            (room.table("Differences", &["Property", first, second], differences))
            @if !answer.unknown_properties.is_empty() {
                p.muted { "Known of only one, and not compared: " (answer.unknown_properties.join(", ")) "." }
            }
        }
        div.columns.even { div { (summary(first)) } div { (summary(second)) } }
    }
}
