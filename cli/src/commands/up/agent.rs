//! The agent of `muster up`: this same program run again, so that one binary is enough.

use std::env;
use std::ffi::OsString;
use std::io::{self, Write};
use std::os::unix::process::CommandExt;
use std::path::Path;
use std::process::{self, Child, Command, ExitCode, Stdio};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_client::connection::{Connection, Server};
use muster_proto::v1::GetNodeRequest;
use nix::sys::prctl::set_pdeathsig;
use nix::sys::signal::Signal;
use tokio::time::{sleep, timeout};

use super::secure;
use crate::console;

/// Longer than the agent waits for its slowest probe.
const FIRST_REPORT_TIME: Duration = Duration::from_secs(20);

/// The child's side.
#[derive(clap::Args)]
#[command(hide = true)]
pub struct Args {
    parent: u32,
    #[arg(last = true)]
    agent_arguments: Vec<OsString>,
}

impl Args {
    pub fn run(self) -> Result<ExitCode> {
        set_pdeathsig(Signal::SIGKILL)?;
        if std::os::unix::process::parent_id() != self.parent {
            bail!("`muster up` is gone");
        }
        Ok(muster_agent::cli::main(self.agent_arguments))
    }
}

/// The parent's side. Use it on the main thread, since the child dies with the thread that made it.
pub struct Agent {
    name: String,
    server: Server,
    command: Command,
    child: Child,
}

impl Agent {
    pub async fn start(server: Server, state_dir: &Path) -> Result<Self> {
        let host_name =
            || muster_agent::valid_name(&nix::unistd::gethostname().ok()?.to_string_lossy());
        let name = env::var("MUSTER_NAME").ok().or_else(host_name);
        let name = name.context("this machine has no usable host name; set MUSTER_NAME")?;
        let agent = |verb: &[&str]| {
            // This path still works once a new build has replaced the file.
            let mut command = Command::new("/proc/self/exe");
            command.arg0("muster").args([
                "up-agent",
                &process::id().to_string(),
                "--",
                "muster-agent",
            ]);
            command
                .args(verb)
                .arg(server.to_string())
                .args(["--name", &name, "--state-dir"])
                .arg(state_dir);
            command
        };
        if !server.is_plain() {
            secure::with_join_token(&server, |token| {
                join(agent(&["join", "--token-file=-"]), token)
            })
            .await?;
        }
        let mut command = agent(&["run", "--aggregator"]);
        // In a group of its own, so that Ctrl-C does not look like its death.
        command.stdin(Stdio::null()).process_group(0);
        let child = command.spawn().context("cannot start the agent")?;
        Ok(Self { name, server, command, child })
    }

    /// The node's name, once it has an inventory.
    pub async fn wait_for_report(&mut self) -> Option<String> {
        let request = GetNodeRequest { name: self.name.clone(), ..Default::default() };
        let reported = async {
            let mut nodes = Connection::open(&self.server).await.ok()?.nodes();
            while self.check().is_ok() {
                let node =
                    nodes.get_node(request.clone()).await.ok().and_then(|it| it.into_inner().node);
                if node.is_some_and(|it| {
                    it.ready && it.inventory.unwrap_or_default() != Default::default()
                }) {
                    return Some(request.name);
                }
                sleep(Duration::from_millis(20)).await;
            }
            None
        };
        let name = timeout(FIRST_REPORT_TIME, reported).await.ok().flatten();
        if name.is_none() {
            console::warn("this machine has not reported yet");
        }
        name
    }

    pub fn check(&mut self) -> Result<()> {
        match self.child.try_wait()? {
            Some(status) => bail!("the agent has stopped ({status}); --no-agent runs without one"),
            None => Ok(()),
        }
    }

    pub fn restart(&mut self) -> Result<()> {
        self.child = self.command.spawn().context("cannot start the agent")?;
        Ok(())
    }
}

impl Drop for Agent {
    /// An agent has nothing to save.
    fn drop(&mut self) {
        let _ = self.child.kill();
        let _ = self.child.wait();
    }
}

/// A refusal, as of a revoked node, is no reason to keep the aggregator from serving.
fn join(mut command: Command, token: &str) -> Result<()> {
    let (input, mut writer) = io::pipe()?;
    writer.write_all(token.as_bytes())?;
    drop(writer);
    let output = command.stdin(input).output().context("cannot start the agent")?;
    if !output.status.success() {
        console::warn(String::from_utf8_lossy(&output.stderr));
    }
    Ok(())
}
