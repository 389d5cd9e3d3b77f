use std::process::ExitCode;

use anyhow::Result;
use muster_proto::v1::Capacity;
use muster_tables::topology::{LEVELS, Tree, machine};

use crate::client::Client;
use crate::console;
use crate::exit::usage;
use crate::output::units;
use crate::resources::{capacity, device, node};

/// Draw the racks or leaf switches with their free GPUs, or one machine's sockets, switches and cards
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster topology
  muster topology --by row,rack -l nvidia.com/gpu.family=hopper
  muster topology gpu-07

For programs, `muster get capacity` and `muster get devices` have the same facts.")]
pub struct Args {
    #[arg(value_name = "NODE", conflicts_with_all = ["by", "selector"])]
    node: Vec<String>,
    /// Up to four node labels to group by, the widest first [default: zone, rack and leaf switch]
    #[arg(long, value_name = "KEY", value_delimiter = ',')]
    by: Vec<String>,
    /// Only the nodes whose labels match
    #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
    selector: String,
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let tree = match &node::names(&self.node, 1)[..] {
            [] => self.fleet(client)?,
            [name] => machine::draw(&node::fetch(client, name)?, &device::of_node(client, name)?),
            _ => return Err(usage("name one node, or none for the whole fleet")),
        };
        out!("{tree}");
        Ok(ExitCode::SUCCESS)
    }

    fn fleet(&self, client: &Client) -> Result<Tree> {
        crate::selector::check_on_nodes(client, &self.selector)?;
        let mut keys = self.by.clone();
        for level in LEVELS.iter().filter(|_| self.by.is_empty()) {
            let groups = capacity::list(
                client,
                &self.selector,
                level.iter().map(ToString::to_string).collect(),
            )?;
            let is_used = |place: &usize| capacity::has_values(&groups, *place);
            keys.extend((0..level.len()).find(is_used).map(|place| level[place].into()));
        }
        if keys.is_empty() {
            console::note(
                "No node has a rack or a leaf switch. Label them, as in `muster label node NAME rack=r1`, or give --by KEY.",
            );
        }
        let groups = capacity::list(client, &self.selector, keys.clone())?;
        capacity::warn_of_unknown_keys(&groups, &keys);
        Ok(branch("all", &groups, &keys, 0))
    }
}

/// `groups` are sorted, and agree in their values before `depth`.
fn branch(title: &str, groups: &[Capacity], keys: &[String], depth: usize) -> Tree {
    let sum =
        |count: fn(&Capacity) -> u32| groups.iter().map(|it| count(it) as usize).sum::<usize>();
    let mut text = format!("{title}: {}", units::count(sum(|it| it.node_count), "node"));
    if let gpus @ 1.. = sum(|it| it.gpus) {
        text += &format!(", {} of {} free", sum(|it| it.free_gpus), units::count(gpus, "GPU"));
    }
    let mut tree = Tree::new(text);
    let Some(key) = keys.get(depth) else { return tree };
    let parts: Vec<_> =
        groups.chunk_by(|a, b| a.values.get(depth) == b.values.get(depth)).collect();
    for part in &parts {
        match part[0].values.get(depth).map_or("", String::as_str) {
            "" if parts.len() == 1 => return branch(title, groups, keys, depth + 1),
            "" => tree.children.push(branch(&format!("no {key}"), part, keys, depth + 1)),
            value => tree.children.push(branch(&format!("{key}={value}"), part, keys, depth + 1)),
        }
    }
    tree
}
