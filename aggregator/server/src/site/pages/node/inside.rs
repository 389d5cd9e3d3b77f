//! A picture of a node: its sockets, NUMA nodes and PCIe switches, with the cards that hang from each.

use maud::{Markup, html};
use muster_hardware::loss_severity;
use muster_parts::health::CRITICAL;
use muster_proto::v1::hardware_service_server::HardwareService;
use muster_proto::v1::placement_service_server::PlacementService;
use muster_proto::v1::{Inventory, ListDevicesRequest, ListDriftRequest, Node};
use muster_tables::device::{attribute, model, standing};
use muster_tables::topology::machine::{Seat, processor, seats};
use tonic::{Request, Status};

use crate::site::Site;
use crate::site::table::{Room, left_out};
use crate::site::widgets::{card, tone};
use crate::site::words::text;

const MOST_CARDS: usize = 128;
const MOST_NUMA_NODES: usize = 64;

/// A socket, a NUMA node, a PCIe root or a switch.
#[derive(Default)]
struct Frame {
    title: String,
    frames: Vec<Frame>,
    cards: Vec<Markup>,
}

/// A finding or a loss.
struct Ailment {
    device: String,
    severity: String,
    message: String,
}

pub async fn render(
    site: &Site,
    node: &Node,
    inventory: &Inventory,
    room: &mut Room,
) -> Result<Markup, Status> {
    let devices = ListDevicesRequest { node: node.name.clone(), ..Default::default() };
    let devices = site.api.list_devices(Request::new(devices)).await?.into_inner().devices;
    let drift = ListDriftRequest { name: node.name.clone(), ..Default::default() };
    let losses = site
        .api
        .list_drift(Request::new(drift))
        .await?
        .into_inner()
        .nodes
        .into_iter()
        .flat_map(|it| it.losses);
    let (lost, losses): (Vec<_>, Vec<_>) =
        losses.partition(|it| matches!(&*it.kind, "gpu" | "nic" | "disk"));
    let losses = losses.into_iter().map(|it| Ailment {
        severity: loss_severity(&it).into(),
        device: it.device,
        message: it.message,
    });
    let findings = node.findings.iter().cloned().map(|it| Ailment {
        device: it.device,
        severity: it.severity,
        message: it.message,
    });
    let ailments: Vec<_> = findings.chain(losses).collect();

    let mut machine = Frame::default();
    for numa_node in
        inventory.memory.iter().flat_map(|memory| &memory.numa_nodes).take(MOST_NUMA_NODES)
    {
        machine.within(processor(inventory, Some(numa_node.id)));
    }
    for seat in seats(inventory, &devices).iter().take(MOST_CARDS) {
        machine.within(seat.above.clone()).cards.push(device(seat, &ailments));
    }
    for loss in lost.iter().take(MOST_CARDS) {
        machine.within(vec!["lost".into()]).cards.push(
            html! { li.bad { strong { (text(&loss.device)) } span { (text(&loss.message)) } } },
        );
    }
    if machine.frames.is_empty() && machine.cards.is_empty() {
        return Ok(Markup::default());
    }
    let picture = room.fill([machine.contents()]);
    let missing =
        if picture.shown == 0 { devices.len() } else { devices.len().saturating_sub(MOST_CARDS) };
    Ok(card("Inside", html! { div.inside { (picture.markup) } (left_out(missing, "device")) }))
}

fn device(seat: &Seat, ailments: &[Ailment]) -> Markup {
    let names = ["ifName", "rdmaDevice", "name"].map(|name| attribute(seat.device, name));
    let is_own = |it: &&Ailment| {
        let part = it.device.split('/').next().unwrap_or_default();
        !part.is_empty() && (part == seat.address || names.contains(&part))
    };
    let own: Vec<_> = ailments.iter().filter(is_own).take(3).collect();
    let is_sick = own.iter().any(|it| it.severity == CRITICAL)
        || seat.device.index.is_some() && seat.device.state == "withheld";
    let class = match (own.first(), seat.device.state.as_str()) {
        _ if is_sick => "bad",
        (Some(ailment), _) => tone(&ailment.severity),
        (None, "held") => "info",
        (None, "free") => "good",
        _ => "idle",
    };
    html! {
        li.(class) {
            strong { (text(&seat.title)) }
            @for line in [&model(seat.device), seat.address, &seat.cable].into_iter().filter(|it| !it.is_empty()) { small { (text(line)) } }
            span { (text(&standing(seat.device))) }
            @for ailment in own.iter().filter(|it| !seat.device.message.contains(&it.message)) { span { (text(&ailment.message)) } }
        }
    }
}

impl Frame {
    /// The frame at the end of `path`, which is added if there is none.
    fn within(&mut self, path: Vec<String>) -> &mut Self {
        path.into_iter().fold(self, |frame, title| {
            let place = frame.frames.iter().position(|it| it.title == title).unwrap_or_else(|| {
                frame.frames.push(Self { title, ..Self::default() });
                frame.frames.len() - 1
            });
            &mut frame.frames[place]
        })
    }

    fn contents(&self) -> Markup {
        html! {
            @if !self.frames.is_empty() {
                ul.frames {
                    @for frame in &self.frames {
                        @let (name, details) = frame.title.split_once("  ").unwrap_or((&frame.title, ""));
                        li { p { strong { (text(name)) } " " (text(&details.replace("  ", " · "))) } (frame.contents()) }
                    }
                }
            }
            @if !self.cards.is_empty() { ul.devices { @for card in &self.cards { (card) } } }
        }
    }
}
