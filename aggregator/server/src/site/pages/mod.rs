//! The pages, by their addresses.

mod alike;
mod capacity;
mod changes;
mod discovery;
mod fitted;
mod lists;
mod map;
mod node;
mod nodes;
mod overview;
mod place;
mod problems;
mod rules;
mod search;
mod why;

use std::sync::Arc;

use axum::Router;
use axum::routing::get;

use super::Site;

pub(super) fn routes() -> Router<Arc<Site>> {
    let pages = Router::new()
        .route("/", get(overview::page))
        .route("/problems", get(problems::page))
        .route("/nodes", get(nodes::page))
        .route("/nodes/", get(nodes::page))
        .route("/nodes/{name}", get(node::page))
        .route("/nodes/{name}/why", get(why::page))
        .route("/outliers", get(alike::outliers))
        .route("/compare", get(alike::compare))
        .route("/map", get(map::page))
        .route("/capacity", get(capacity::page))
        .route("/changes", get(changes::page))
        .route("/rules", get(rules::list))
        .route("/rules/{kind}/{name}", get(rules::one))
        .route("/search", get(search::page))
        .route("/place", get(place::page).post(place::posted))
        .route("/place/nodes", get(place::verdicts::page))
        .route("/prometheus", get(discovery::targets));
    lists::ALL.iter().fold(pages, |pages, list| {
        pages.route(
            &format!("/{}", list.name),
            get(move |site, address| lists::page(list, site, address)),
        )
    })
}
