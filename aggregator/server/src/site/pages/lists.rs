//! The lists that `muster get` prints, with its columns.

use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_proto::v1::hardware_service_server::HardwareService;
use muster_proto::v1::health_service_server::HealthService;
use muster_proto::v1::node_service_server::NodeService;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{
    BindingFilter, Disk, GpuDevice, ListAwaitedNodesRequest, ListBindingsRequest, ListDriftRequest,
    ListFindingsRequest, ListHardwareClassesRequest, ListLemonsRequest, ListNodesRequest,
    MemoryModule, NetworkInterface,
};
use muster_proto::{FieldMask, Timestamp};
use muster_tables::part::{Installed, Part};
use muster_tables::{OfNode, moment};
use tonic::{Request, Status};

use super::fitted;
use crate::api::Api;
use crate::questions::facets::Facet;
use crate::site::address::{Address, link};
use crate::site::download::{self, Command, Rows};
use crate::site::layout::Page;
use crate::site::table::{PAGE_ROWS, Room, heading};
use crate::site::widgets::{
    badge, empty, field, filters, node_address, selector_field, selector_hints, tone,
};
use crate::site::words::{read_time, text};
use crate::site::{Answer, Context, Site};

/// A page of the API may be empty before the last, so several are read, for at most this long.
const PATIENCE: Duration = Duration::from_secs(3);
/// Rows are skipped only within one reading, so no link of ours skips more.
const MOST_SKIPPED: usize = 10_000;
const DOWNLOAD_PAGE: u32 = 200;

pub struct List {
    /// Its path, and its type for `muster get`.
    pub name: &'static str,
    title: &'static str,
    if_empty: &'static str,
}

pub static ALL: [List; 10] = [
    List { name: "findings", title: "Findings", if_empty: "No part is unwell." },
    List { name: "drift", title: "Drift", if_empty: "No node has lost hardware." },
    List {
        name: "lemons",
        title: "Lemons",
        if_empty: "Nothing has failed more than once in 30 days.",
    },
    List { name: "classes", title: "Hardware classes", if_empty: "No node has a class." },
    List { name: "awaited", title: "Awaited machines", if_empty: "No machine is awaited." },
    List { name: "bindings", title: "Bound work", if_empty: "Nothing is bound." },
    List { name: "gpus", title: "GPUs", if_empty: "No GPU was found." },
    List { name: "disks", title: "Disks", if_empty: "No disk was found." },
    List { name: "nics", title: "NICs", if_empty: "No port was found." },
    List { name: "dimms", title: "Memory modules", if_empty: "No memory module was found." },
];

/// For the past and for downloads. The present has a page of its own.
pub static NODES: List = List { name: "nodes", title: "Nodes", if_empty: "No node matched then." };

/// The fields of an address that go to `--having`, as they are given there.
pub fn having(address: &Address) -> Vec<String> {
    let fields = Facet::ALL.map(Facet::field).into_iter().chain(["name"]);
    fields
        .filter(|field| address.has(field))
        .map(|field| format!("{field}={}", address.get(field)))
        .collect()
}

pub async fn page(list: &'static List, State(site): Context, address: Address) -> Answer {
    if download::is_wanted(&address) {
        return list.download(&site.api, &address).await;
    }
    let form = html! {
        (filters(&address, "Filter", html! {
            @if list.name == "bindings" { (field(&address, "selector", "Label selector, of pods", "app=web")) }
            @else { (selector_field(&address)) }
            @if list.is_of_nodes() { (field(&address, "name", "Node name contains", "")) (field(&address, "at", "As it was at", "12h or 2026-03-01")) }
            @if list.name == "bindings" { (field(&address, "node", "Node", "")) (field(&address, "name", "Workload or replica", "")) }
        }))
        // The selector of these two is not for nodes' labels.
        @if !matches!(list.name, "bindings" | "awaited") && !address.has("at") { (selector_hints(&site.backend.view.read(), address.get("selector"))) }
    };
    let answer = list.render(&site, &address).await;
    Ok(Page::asked(&address, list.title, form, answer).into_response())
}

impl List {
    fn is_of_nodes(&self) -> bool {
        matches!(self.name, "nodes" | "gpus" | "disks" | "nics" | "dimms")
    }

    pub fn export(&self, address: &Address) -> Markup {
        let command = Command::new("get").word(self.name);
        let command = match self.name {
            "bindings" => command.word(address.get("name")).flag("--node", address.get("node")),
            _ if self.is_of_nodes() => having(address)
                .iter()
                .fold(command, |it, test| it.flag("--having", test))
                .flag("--at", address.get("at")),
            _ => command,
        };
        command.flag("-l", address.get("selector")).with_download(address)
    }

    /// An age becomes a time, so that every page is of one moment.
    fn pinned(address: &Address) -> Result<Address, Status> {
        let time = read_time(address, "at", moment::parse_past)?;
        Ok(address.with("at", time.as_ref().map(Timestamp::to_string).unwrap_or_default()))
    }

    pub async fn download(&'static self, api: &Api, address: &Address) -> Answer {
        let (api, address) = (api.clone(), Self::pinned(address)?);
        let fetch = move |token| {
            let (api, address) = (api.clone(), address.clone());
            async move { self.fetch(&api, &address, token, DOWNLOAD_PAGE).await }
        };
        download::paged(self.name, fetch).await
    }

    /// Reads until it has about `wanted` rows.
    async fn read(
        &self,
        site: &Arc<Site>,
        address: &Address,
        wanted: usize,
    ) -> Result<Rows, Status> {
        match self.name {
            _ if address.has("at") => {}
            "gpus" => return fitted::rows::<GpuDevice>(site, address, Facet::Gpu, wanted).await,
            "disks" => return fitted::rows::<Disk>(site, address, Facet::Disk, wanted).await,
            "dimms" => {
                return fitted::rows::<MemoryModule>(site, address, Facet::Dimm, wanted).await;
            }
            _ => {}
        }
        let (api, start) = (&site.api, Instant::now());
        let mut size = match self.name {
            // Each is rebuilt from the log.
            "nodes" => PAGE_ROWS as u32 / 2,
            _ if self.is_of_nodes() => 8,
            _ => PAGE_ROWS as u32,
        };
        let mut rows = self.fetch(api, address, address.get("after").into(), size).await?;
        while rows.cells.len() < wanted && !rows.next.is_empty() && start.elapsed() < PATIENCE {
            size = if rows.cells.is_empty() { DOWNLOAD_PAGE.min(2 * size) } else { size };
            let more = self.fetch(api, address, rows.next, size).await?;
            rows.cells.extend(more.cells);
            rows.next = more.next;
        }
        Ok(rows)
    }

    pub async fn render(&self, site: &Arc<Site>, address: &Address) -> Result<Markup, Status> {
        let address = Self::pinned(address)?;
        let skip = address.get("skip").parse().unwrap_or(0).min(MOST_SKIPPED);
        let rows = self.read(site, &address, skip + PAGE_ROWS / 2).await?;
        let cells = rows.cells.get(skip..).unwrap_or_default();
        let row = |cells: &Vec<String>| {
            rows.headings
                .iter()
                .zip(cells)
                .map(|(column, cell)| self.cell(&address, column, cell))
                .collect()
        };
        let headings: Vec<_> = rows.headings.iter().map(|column| heading(column)).collect();
        let table = Room::whole().rows(self.title, &headings, cells.iter().map(row));
        let next = match table.shown < cells.len() {
            true => Some(address.with("skip", skip + table.shown.max(1))),
            false => {
                (!rows.next.is_empty()).then(|| address.with("skip", "").with("after", &rows.next))
            }
        };
        let is_later = address.has("after") || address.has("skip");
        Ok(html! {
            @if let Some(time) = read_time(&address, "at", moment::parse_past)? {
                p.notice { "This is how it was at " (crate::site::words::moment(time)) ". " a href=(address.first_page().with("at", "")) { "See it now" } }
            }
            @if table.shown > 0 { div.card.flush { (table.markup) } }
            @else if next.is_some() { (empty("There is none so far; the next page looks further.")) }
            @else { (empty(if is_later { "There are no more." } else { self.if_empty })) }
            @if is_later || next.is_some() {
                nav.pages aria-label="Pages" {
                    span {}
                    @if is_later { a href=(address.first_page()) { "First" } }
                    @if let Some(next) = next { a rel="next" href=(next) { "Next" } }
                }
            }
            (self.export(&address))
        })
    }

    fn cell(&self, address: &Address, column: &str, cell: &str) -> Markup {
        match (self.name, column) {
            (_, "NODE") | ("nodes", "NAME") => {
                html! { a href=(node_address(cell).with("at", address.get("at"))) { (cell) } }
            }
            ("classes", "NAME") => {
                html! { a href=(link("/nodes", "selector", format!("{}={cell}", muster_hardware::CLASS_LABEL))) { (cell) } }
            }
            (_, "SEVERITY") => badge(cell, tone(cell)),
            ("classes", "EXAMPLES")
            | ("bindings", "REQUESTS" | "DEVICES")
            | ("awaited", "DECLARED") => text(&cell.replace(',', ", ")),
            _ => text(cell),
        }
    }

    async fn fetch(
        &self,
        api: &Api,
        address: &Address,
        page_token: String,
        page_size: u32,
    ) -> Result<Rows, Status> {
        let selector = address.get("selector").to_owned();
        Ok(match self.name {
            "findings" => {
                let request =
                    ListFindingsRequest { selector, page_size, page_token, ..Default::default() };
                let page = api.list_findings(Request::new(request)).await?.into_inner();
                Rows::of(
                    page.nodes.into_iter().flat_map(|it| of_node(it.name, it.findings)),
                    page.next_page_token,
                )
            }
            "drift" => {
                let request =
                    ListDriftRequest { selector, page_size, page_token, ..Default::default() };
                let page = api.list_drift(Request::new(request)).await?.into_inner();
                Rows::of(
                    page.nodes.into_iter().flat_map(|it| of_node(it.name, it.losses)),
                    page.next_page_token,
                )
            }
            "lemons" => {
                let page = api
                    .list_lemons(Request::new(ListLemonsRequest {
                        selector,
                        page_size,
                        page_token,
                    }))
                    .await?
                    .into_inner();
                Rows::of(page.lemons, page.next_page_token)
            }
            "classes" => {
                let request = ListHardwareClassesRequest { selector, page_size, page_token };
                let page = api.list_hardware_classes(Request::new(request)).await?.into_inner();
                Rows::of(page.classes, page.next_page_token)
            }
            "awaited" => {
                let request = ListAwaitedNodesRequest { selector, page_size, page_token };
                let page = api.list_awaited_nodes(Request::new(request)).await?.into_inner();
                Rows::of(page.awaited, page.next_page_token)
            }
            "bindings" => {
                let [node, name] = ["node", "name"].map(|field| address.get(field).into());
                let filter = Some(BindingFilter { selector, node, name, ..Default::default() });
                let request =
                    ListBindingsRequest { filter, page_size, page_token, ..Default::default() };
                let page = api.list_bindings(Request::new(request)).await?.into_inner();
                Rows::of(page.bindings, page.next_page_token)
            }
            name => {
                let at_time = read_time(address, "at", moment::parse_past)?;
                let request = ListNodesRequest {
                    selector,
                    page_size,
                    page_token,
                    at_time,
                    having: having(address),
                    ..Default::default()
                };
                match name {
                    "gpus" => parts::<GpuDevice>(api, request).await?,
                    "disks" => parts::<Disk>(api, request).await?,
                    "nics" => parts::<NetworkInterface>(api, request).await?,
                    "dimms" => parts::<MemoryModule>(api, request).await?,
                    _ => {
                        let request = ListNodesRequest {
                            read_mask: FieldMask::of(muster_tables::node::WIDE_FIELDS),
                            ..request
                        };
                        let page = api.list_nodes(Request::new(request)).await?.into_inner();
                        Rows::of(page.nodes, page.next_page_token)
                    }
                }
            }
        })
    }
}

fn of_node<T>(node: String, items: Vec<T>) -> impl Iterator<Item = OfNode<T>> {
    items.into_iter().map(move |item| OfNode { node: node.clone(), item })
}

async fn parts<T: Part>(api: &Api, request: ListNodesRequest) -> Result<Rows, Status> {
    let read_mask = FieldMask::of(&format!("{},inventory.identity", T::FIELDS));
    let page =
        api.list_nodes(Request::new(ListNodesRequest { read_mask, ..request })).await?.into_inner();
    Ok(Rows::of(page.nodes.into_iter().flat_map(Installed::<T>::all_in), page.next_page_token))
}
