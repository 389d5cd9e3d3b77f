use std::fs;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, ensure};
use muster_export::{Network, address_in, ansible, prometheus, slurm};
use muster_proto::v1::Node;

use crate::client::Client;
use crate::resources::node;
use crate::{console, output};

/// Print the fleet for Ansible, Prometheus or Slurm
#[derive(clap::Args)]
#[command(after_help = "\
Examples:
  muster export ansible -l pool=gpu
  muster export prometheus --port 9400
  muster export slurm --directory /etc/slurm")]
pub struct Args {
    #[command(subcommand)]
    tool: Tool,
    /// Only the nodes whose labels match
    #[arg(short = 'l', long, global = true, default_value = "", hide_default_value = true)]
    selector: String,
    /// Reach each node by its address in this network, such as 10.0.0.0/16, and not by its name
    #[arg(long, global = true, value_name = "CIDR")]
    network: Option<Network>,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// A dynamic inventory, with groups by label and hardware as variables
    #[command(after_help = "Example:\n  muster export ansible --group-by muster/gpu-count")]
    Ansible {
        /// Further built-in labels to group by
        #[arg(long, value_name = "KEY", value_delimiter = ',')]
        group_by: Vec<String>,
    },
    /// Targets, for file or HTTP service discovery
    #[command(after_help = "Example:\n  muster export prometheus -l muster/gpu-count --port 9400")]
    Prometheus {
        /// Where each node's exporter listens
        #[arg(long, default_value_t = prometheus::DEFAULT_PORT)]
        port: u16,
    },
    /// Node lines with features and GRES, gres.conf and topology.conf
    #[command(
        after_help = "Examples:\n  muster export slurm --directory /etc/slurm\n  muster export slurm --file gres"
    )]
    Slurm {
        /// Which to print
        #[arg(long, default_value = "nodes", value_parser = SLURM_FILES, conflicts_with = "directory")]
        file: String,
        /// Write nodes.conf, gres.conf and topology.conf there
        #[arg(long, value_name = "DIR")]
        directory: Option<PathBuf>,
        /// The label that names a node's switch [default: muster/leaf-switch, or else rack]
        #[arg(long, value_name = "KEY")]
        switch_by: Option<String>,
    },
}

const SLURM_FILES: [&str; 3] = ["nodes", "gres", "topology"];
const SLURM_OPENING: &str = "# Written by `muster export slurm`.\n";

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let Self { tool, selector, network } = self;
        let mut outside = Vec::new();
        let mut each = |fields, add: &mut dyn FnMut(&Node)| {
            node::each(client, &selector, fields, |node| {
                add(&node);
                if network.is_some() && address_in(&node, network).is_none() {
                    outside.push(node.name);
                }
            })
        };
        match tool {
            Tool::Ansible { group_by } => {
                let mut inventory = ansible::Inventory::new(group_by, network);
                each(ansible::FIELDS, &mut |node| inventory.add(node))?;
                outln!("{}", output::json(&inventory.into_json())?);
            }
            Tool::Prometheus { port } => {
                let mut groups = Vec::new();
                each(prometheus::FIELDS, &mut |node| {
                    groups.push(prometheus::group(node, port, network))
                })?;
                outln!("{}", output::json(&groups)?);
            }
            Tool::Slurm { file, directory, switch_by } => {
                let mut configuration = slurm::Configuration::new(switch_by, network);
                each(slurm::FIELDS, &mut |node| configuration.add(node))?;
                print_slurm(&configuration, &file, directory)?;
            }
        }
        if let Some(names) = first_of(&outside) {
            console::warn(format_args!(
                "with no address in that network, these go by name: {names}"
            ));
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn first_of(names: &[String]) -> Option<String> {
    let (first, rest) = names.split_first()?;
    Some(if rest.is_empty() { first.clone() } else { format!("{first} and {} more", rest.len()) })
}

fn print_slurm(
    configuration: &slurm::Configuration,
    file: &str,
    directory: Option<PathBuf>,
) -> Result<()> {
    if let Some(names) = first_of(&configuration.left_out) {
        console::note(format_args!(
            "Left out, for another system than Linux or no report of processors: {names}."
        ));
    }
    let files = SLURM_FILES.into_iter().zip([
        configuration.nodes.clone(),
        configuration.gres.clone(),
        configuration.topology(),
    ]);
    let Some(directory) = directory else {
        files.filter(|(name, _)| *name == file).for_each(|(_, text)| out!("{text}"));
        return Ok(());
    };
    // Slurm ends the jobs on a node that leaves its configuration.
    ensure!(!configuration.nodes.is_empty(), "no node is selected, so nothing was written");
    let files: Vec<_> =
        files.map(|(name, text)| (directory.join(format!("{name}.conf")), text)).collect();
    for (path, text) in &files {
        let is_others = fs::read(path)
            .is_ok_and(|old| !old.is_empty() && !old.starts_with(SLURM_OPENING.as_bytes()));
        ensure!(
            !is_others,
            "{} is not one that Muster wrote, so nothing was written; move it away first",
            path.display()
        );
        fs::write(path.with_extension("new"), [SLURM_OPENING, text].concat())
            .with_context(|| format!("cannot write in {}", directory.display()))?;
    }
    files.iter().try_for_each(|(path, _)| Ok(fs::rename(path.with_extension("new"), path)?))
}
