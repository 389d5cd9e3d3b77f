use std::collections::BTreeMap;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result, ensure};
use muster_export::slurm::{self, Update};
use muster_model::text::printable;

use crate::client::Client;
use crate::resources::node;

const SLURM_DEADLINE: Duration = Duration::from_secs(60);
/// Keeps a list of names within the limit on one argument.
const NODES_PER_UPDATE: usize = 400;

/// Carry taints and cordons over to another scheduler
#[derive(clap::Args)]
#[command(after_help = "Example:\n  muster sync slurm --dry-run")]
pub struct Args {
    #[command(subcommand)]
    tool: Tool,
}

#[derive(clap::Subcommand)]
enum Tool {
    /// Drain in Slurm what is tainted or cordoned, and resume what no longer is
    #[command(after_help = "\
Example:
  muster sync slurm --tolerate dedicated

It runs sinfo and scontrol. A node that someone else has drained or set down is left alone.")]
    Slurm {
        /// Only the nodes whose labels match
        #[arg(short = 'l', long, default_value = "", hide_default_value = true)]
        selector: String,
        /// The key of a taint that is no reason to drain
        #[arg(long, value_name = "KEY", value_delimiter = ',')]
        tolerate: Vec<String>,
        /// Say what would be done
        #[arg(long)]
        dry_run: bool,
    },
}

impl Args {
    pub fn run(self, client: &Client) -> Result<ExitCode> {
        let Tool::Slurm { selector, tolerate, dry_run } = self.tool;
        let mut wanted = BTreeMap::new();
        let is_stale = node::each(client, &selector, slurm::DRAIN_FIELDS, |node| {
            // One that went silent with most of the fleet has no taint, and Slurm has its own heartbeats.
            wanted.insert(node.name.clone(), slurm::reason_to_drain(&node, &tolerate));
        })?;
        ensure!(
            !is_stale,
            "nothing was changed in Slurm, since a node may have sickened meanwhile"
        );
        let is_due = |name: &str, given: &Option<String>| {
            slurm::update(wanted.get(&name.to_lowercase())?.as_deref(), given.as_deref())
        };
        // Read last, so that there is little time for someone else's drain to come between.
        let given = reasons(client)?;
        let mut updates = BTreeMap::<_, Vec<&str>>::new();
        for (name, reason) in &given {
            is_due(name, reason)
                .into_iter()
                .for_each(|it| updates.entry(it).or_default().push(name));
        }
        for (update, names) in &updates {
            let outcome = match update {
                Update::Drain(reason) => format!("drained ({reason})"),
                Update::Resume => "resumed".into(),
            };
            for names in names.chunks(NODES_PER_UPDATE) {
                // Slurm resumes a node whose slurmd it has never heard from, and still reports an error.
                if !dry_run && let Err(error) = send(client, update, names) {
                    let given = reasons(client)?;
                    let is_done =
                        |name: &&str| given.get(*name).is_none_or(|it| is_due(name, it).is_none());
                    ensure!(names.iter().all(is_done), error);
                }
                let note = if dry_run { " (dry run)" } else { "" };
                names.iter().for_each(|name| outln!("node/{name} {outcome}{note}"));
            }
        }
        Ok(ExitCode::SUCCESS)
    }
}

/// Slurm's nodes, each with why it is drained or down.
fn reasons(client: &Client) -> Result<BTreeMap<String, Option<String>>> {
    let listing = run(client, "sinfo", &["--all", "--noheader", "--Node", "--format=%N|%E"])?;
    let rows = listing.lines().filter_map(|line| line.split_once('|'));
    Ok(rows
        .map(|(name, why)| (name.into(), Some(why.trim().into()).filter(|it| it != "none")))
        .collect())
}

fn send(client: &Client, update: &Update, names: &[&str]) -> Result<String> {
    let nodes = format!("NodeName={}", names.join(","));
    match update {
        Update::Drain(why) => {
            run(client, "scontrol", &["update", &nodes, "State=DRAIN", &format!("Reason={why}")])
        }
        // A node that was rebooted while drained is down too, and UNDRAIN would leave it so.
        Update::Resume => run(client, "scontrol", &["update", &nodes, "State=RESUME"]),
    }
}

fn run(client: &Client, program: &str, arguments: &[&str]) -> Result<String> {
    let mut command = tokio::process::Command::new(program);
    command.args(arguments).kill_on_drop(true);
    let output =
        client.block_on(async { tokio::time::timeout(SLURM_DEADLINE, command.output()).await });
    let output = output
        .with_context(|| format!("{program} did not answer"))?
        .with_context(|| format!("cannot run Slurm's {program}"))?;
    ensure!(
        output.status.success(),
        "{program} failed: {}",
        printable(String::from_utf8_lossy(&output.stderr).trim())
    );
    Ok(String::from_utf8_lossy(&output.stdout).into())
}
