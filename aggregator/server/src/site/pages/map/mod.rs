//! The fleet by rack or another label: a cell for each node or, among many, for each rack.

mod cells;

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use axum::extract::State;
use axum::response::IntoResponse;
use maud::{Markup, html};
use muster_fleet::placing::capacity::by_group;
use muster_fleet::state::{Node, State as Fleet};
use muster_hardware::CLASS_LABEL;
use muster_model::Selector;
use muster_model::hints::KnownLabels;
use muster_proto::v1::Capacity;
use muster_tables::problem::Problem;
use muster_tables::words::join;
use tonic::Status;

use self::cells::{Cell, Palette, STATES, USES};
use super::capacity::{key_name, sides, term};
use crate::api;
use crate::questions::commonest::Commonest;
use crate::site::address::{Address, link};
use crate::site::download::Command;
use crate::site::layout::Page;
use crate::site::roll::{self, Roll};
use crate::site::surveys::usual_keys;
use crate::site::table::Room;
use crate::site::widgets::{
    age_note, empty, field, filters, node_address, notice, pills, selector_field, selector_hints,
};
use crate::site::words::{count, natural_order, number};
use crate::site::{Answer, Context, Site};

/// With more nodes, a cell is a group.
const MOST_NODE_CELLS: usize = 1000;
/// With more groups, each is a square that names itself on hover.
const MOST_CAPTIONS: usize = 500;

struct Question {
    address: Address,
    by: String,
    /// `state`, `use` or a label's key.
    colour: String,
    selector: String,
}

pub async fn page(State(site): Context, address: Address) -> Answer {
    let state = site.backend.view.read();
    let keys = [usual_keys(&state), vec![CLASS_LABEL]].concat();
    let given_or = |field, default: &str| {
        if address.has(field) { address.get(field) } else { default }.to_owned()
    };
    let (by, colour) = (given_or("by", keys[0]), given_or("colour", "state"));
    let opened = address
        .has("open")
        .then(|| address.get("open").strip_prefix('=').unwrap_or(address.get("open")));
    let selector = join(
        ",",
        [address.get("selector").into()].into_iter().chain(opened.map(|value| term(&by, value))),
    );
    let anew = address.first_page();
    let groupings = keys.iter().map(|key| {
        (anew.with("by", key).with("open", ""), html! { "By " (key_name(key)) }, *key == by)
    });
    let colours = ["state", "use"].into_iter().chain(keys.iter().copied().filter(|key| *key != by));
    let colours = colours
        .map(|it| (anew.with("colour", it), html! { "Colour: " (key_name(it)) }, it == colour));
    let labels = [&by, &colour]
        .into_iter()
        .filter(|key| !matches!(key.as_str(), "state" | "use") && !state.nodes.is_empty());
    let form = html! {
        (filters(&address, "Draw", html! {
            (selector_field(&address)) (field(&address, "by", "Group by label", keys[0])) (field(&address, "colour", "Colour by", "state, use or a label"))
        }))
        div.switches { (pills("Groupings", groupings)) (pills("Colours", colours)) }
        (selector_hints(&state, address.get("selector")))
        @for hint in labels.filter_map(|key| state.placement.index.key_hint(key)) { (notice(&hint)) }
        @if keys.len() == 1 && !address.has("by") && !state.nodes.is_empty() {
            p.muted.small { "No node has a rack or a leaf switch, so these are by class. To name racks: " code { "muster label node NAME rack=r1" } }
        }
        @if opened.is_some() { p.pills { a href=(anew.with("open", "")) { "← The whole map" } } }
    };
    let command = Command::new("topology").flag("--by", &by).flag("-l", &selector).alone();
    let answer = draw(&site, Question { address: address.clone(), by, colour, selector }).await;
    Ok(Page::asked(&address, "Map", form, answer.map(|map| html! { (map) (command) }))
        .into_response())
}

async fn draw(site: &Arc<Site>, question: Question) -> Result<Markup, Status> {
    let (selector, violations) =
        (api::selector(&question.selector)?, site.violations().await?.value);
    let is_few =
        site.backend.view.read().placement.index.few_matching(&selector, MOST_NODE_CELLS).is_some();
    let counted = site.capacity(&question.selector, &[&question.by]).await?;
    let (groups, mut note) = (counted.value.clone(), age_note(&counted));
    let map = if is_few || groups.len() < 2 {
        site.with_roll(move |roll, state| {
            of_nodes(&question, &selector, &groups, (roll, &violations), state)
        })
        .await?
    } else {
        let cells = match question.colour.as_str() {
            "state" => {
                let by = question.by.clone();
                site.with_roll(move |roll, state| {
                    states_of_groups(&groups, &by, &selector, (roll, &violations), state)
                })
                .await?
            }
            "use" => groups
                .iter()
                .map(|it| Cell {
                    name: value(it).into(),
                    shade: usage(it).into(),
                    detail: free(it),
                })
                .collect(),
            key => {
                let counted = site.commonest(&question.selector, &question.by, key).await?;
                note = age_note(&counted);
                counted.value.iter().map(of_commonest).collect()
            }
        };
        of_groups(&question, &cells)
    };
    Ok(html! { (map) (note) })
}

fn value(group: &Capacity) -> &str {
    group.values.first().map_or("", String::as_str)
}

/// By its GPUs if it has any, and otherwise by the scarcer of CPUs and memory.
fn usage(group: &Capacity) -> &'static str {
    let share = |[free, all]: [f64; 2]| if all > 0.0 { free / all } else { 1.0 };
    let free = match group.gpus {
        0 => share(sides(group, "cpu")).min(share(sides(group, "memory"))),
        gpus => share([group.free_gpus.into(), gpus.into()]),
    };
    let place = match free {
        _ if group.available_node_count == 0 => 4,
        1.0.. => 0,
        0.5.. => 1,
        _ if free > 0.0 => 2,
        _ => 3,
    };
    USES[place].1
}

fn free(group: &Capacity) -> String {
    match (group.gpus, sides(group, "cpu")) {
        (0, [free, all]) => format!("{} of {} CPUs free", number(free as u64), number(all as u64)),
        (gpus, _) => format!("{} of {} GPUs free", number(group.free_gpus), number(gpus)),
    }
}

/// Each node's worst problem.
fn worst<'a>(
    (roll, violations): (&'a Roll, &'a [Problem]),
) -> HashMap<&'a str, &'a Problem, rustc_hash::FxBuildHasher> {
    let mut worst: HashMap<_, _, _> = roll
        .problems
        .iter()
        .filter_map(|(name, all)| Some((name.as_str(), all.first()?)))
        .collect();
    for problem in violations {
        worst
            .entry(&problem.node)
            .and_modify(|known| *known = problem.min(known))
            .or_insert(problem);
    }
    worst
}

fn states_of_groups(
    groups: &[Capacity],
    by: &str,
    selector: &Selector,
    problems: (&Roll, &[Problem]),
    state: &Fleet,
) -> Vec<Cell> {
    let (selected, mut counts) =
        (roll::selected(state, selector), HashMap::<&str, [usize; 3]>::new());
    for (node, problem) in worst(problems)
        .into_iter()
        .filter_map(|(name, problem)| Some((state.nodes.get(name)?, problem)))
    {
        if selected.as_ref().is_none_or(|names| names.contains(&node.name)) {
            counts.entry(label(node, by)).or_default()[problem.rank()] += 1;
        }
    }
    let cell = |group: &Capacity| {
        let counts = counts.get(value(group)).copied().unwrap_or_default();
        let rank = counts.iter().position(|nodes| *nodes > 0);
        let detail = rank.map(|rank| {
            format!("{} of {}", counts[rank], count(group.node_count as usize, "node"))
        });
        Cell {
            name: value(group).into(),
            shade: STATES[rank.unwrap_or(3)].1.into(),
            detail: detail.unwrap_or_default(),
        }
    };
    groups.iter().map(cell).collect()
}

fn of_commonest(Commonest { group, value, nodes, group_nodes }: &Commonest) -> Cell {
    let detail = (nodes < group_nodes).then(|| format!("{nodes} of {group_nodes}"));
    Cell { name: group.clone(), shade: value.clone(), detail: detail.unwrap_or_default() }
}

fn label<'a>(node: &'a Node, key: &str) -> &'a str {
    node.derived.label(key).map_or("", |value| value.as_str())
}

fn of_nodes(
    question: &Question,
    selector: &Selector,
    groups: &[Capacity],
    problems: (&Roll, &[Problem]),
    state: &Fleet,
) -> Markup {
    let Question { address, by, colour, .. } = question;
    let (worst, mut nodes) =
        (worst(problems), state.select(selector, address.get("after")).peekable());
    let cell = |node: &Node| {
        let (shade, detail) = match colour.as_str() {
            "state" => worst
                .get(node.name.as_str())
                .map_or((STATES[3].1, String::new()), |it| (STATES[it.rank()].1, it.kind.clone())),
            "use" => by_group(state, [node].into_iter(), &[])
                .first()
                .map(|own| (usage(own), free(own)))
                .unwrap_or_default(),
            key => (label(node, key), String::new()),
        };
        Cell { name: node.name.to_string(), shade: shade.into(), detail }
    };
    // The cells and their groups' frames are counted before they are made, since they are not made in order of name.
    let (mut racks, mut bytes, mut last) = (BTreeMap::<_, Vec<Cell>>::new(), 0, "");
    while let Some(node) = nodes.next_if(|_| bytes < crate::site::table::PAGE_BYTES) {
        let (cells, cell) = (racks.entry(natural_order(label(node, by))).or_default(), cell(node));
        bytes += 70
            + cell.name.len()
            + cell.title().len()
            + if cells.is_empty() { 400 + 2 * by.len() + 3 * question.selector.len() } else { 0 };
        cells.push(cell);
        last = &node.name;
    }
    if racks.is_empty() {
        return empty(if state.nodes.is_empty() { "No nodes yet." } else { "No node matches." });
    }
    let palette = Palette::new(colour, racks.values().flatten(), "node");
    html! {
        (palette.legend)
        div.racks.one[racks.len() == 1] {
            @for ((.., name), cells) in &racks {
                section.card {
                    div.heading {
                        h2 {
                            a href=(link("/nodes", "selector", join(",", [address.get("selector"), &term(by, name)]))) {
                                @if name.is_empty() { "No " (key_name(by)) } @else { (name) }
                            }
                        }
                        @if let Some(group) = groups.iter().find(|it| value(it) == *name) {
                            span.muted.small { (count(group.node_count as usize, "node")) " · " (free(group)) }
                        }
                    }
                    div.cells { @for cell in cells { a class=(palette.class(cell)) href=(node_address(&cell.name)) title=(cell.title()) { (cell.caption()) } } }
                }
            }
        }
        (onwards(address, nodes.peek().map(|_| address.with("after", last))))
    }
}

/// Buttons, since they need not each repeat the address.
fn of_groups(question: &Question, cells: &[Cell]) -> Markup {
    let address = &question.address;
    let palette = Palette::new(&question.colour, cells.iter(), &key_name(&question.by));
    let mut cells: Vec<_> = cells.iter().collect();
    cells.sort_by_cached_key(|cell| natural_order(&cell.name));
    let skip = address.get("skip").parse().unwrap_or(0).min(cells.len());
    let has_captions = cells.len() <= MOST_CAPTIONS;
    let buttons = Room::whole().fill(cells[skip..].iter().map(|cell| {
        html! { button class=(palette.class(cell)) name="open" value=(if cell.name.is_empty() { "=" } else { &cell.name }) title=(cell.title()) {
            @if has_captions { @if cell.name.is_empty() { "None" } @else { (cell.caption()) } }
        } }
    }));
    html! {
        (palette.legend)
        form.card action="/map" {
            (address.with("by", &question.by).hidden(&["selector", "by", "colour"]))
            div.groups.captioned[has_captions] { (buttons.markup) }
        }
        (onwards(address, (skip + buttons.shown < cells.len()).then(|| address.with("skip", skip + buttons.shown))))
    }
}

fn onwards(address: &Address, next: Option<Address>) -> Markup {
    let is_later = address.has("after") || address.has("skip");
    html! {
        @if is_later || next.is_some() {
            nav.pages aria-label="Pages" {
                span.muted { "The map is too large for one page." }
                @if is_later { a href=(address.first_page()) { "First" } }
                @if let Some(next) = next { a rel="next" href=(next) { "Next" } }
            }
        }
    }
}
