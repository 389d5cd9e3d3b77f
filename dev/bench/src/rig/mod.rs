//! The system under test.

mod proxy;

use std::fs::{self, File};
use std::net::{Ipv4Addr, SocketAddr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::{Child, Command, ExitStatus};
use std::sync::LazyLock;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use anyhow::{Context, Result, bail};
use muster_postgres::Cluster;
use muster_proto::v1::ListNodesRequest;
use muster_proto::v1::node_service_client::NodeServiceClient;
use nix::sys::signal::{Signal, kill};
use nix::unistd::Pid;
use tonic::transport::{Channel, Endpoint};

pub use muster_simulated::message;
pub use proxy::Proxy;

use crate::measure::until;

/// A channel that connects on first use, and again whenever it has to.
pub fn channel(address: SocketAddr) -> Channel {
    let endpoint = Endpoint::from_shared(format!("http://{address}")).expect("a valid address");
    endpoint.connect_timeout(Duration::from_secs(2)).connect_lazy()
}

/// Where the program `name` is: beside this one or, for a test, in the directory above.
pub fn program(name: &str) -> Result<PathBuf> {
    let this = std::env::current_exe()?;
    let mut candidates = this.ancestors().skip(1).take(2).map(|directory| directory.join(name));
    candidates.find(|path| path.is_file()).with_context(|| format!("build {name} beside {this:?}"))
}

/// As `docs/operations.md` advises for a large fleet.
pub fn tuned_postgres(directory: &Path) -> Result<Cluster> {
    let mut postgres = Cluster::start(&directory.join("postgres"))?;
    postgres
        .sql("ALTER SYSTEM SET shared_buffers = '2GB'; ALTER SYSTEM SET max_wal_size = '8GB'")?;
    postgres.restart()?;
    Ok(postgres)
}

pub fn resident_kib(process: u32) -> Result<u64> {
    let status = fs::read_to_string(format!("/proc/{process}/status"))?;
    let line = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    Ok(line.and_then(|line| line.split_whitespace().next()).context("no VmRSS")?.parse()?)
}

/// Ports go in turn, since one looks free while its aggregator is starting or down. They lie below
/// those of outgoing connections, which could take one then too.
fn next_port() -> u16 {
    static NEXT: LazyLock<AtomicU32> = LazyLock::new(|| fastrand::u32(..5000).into());
    10_000 + (NEXT.fetch_add(1, Ordering::Relaxed) % 5000) as u16
}

/// A `muster-aggregator` process. Dropping it kills it.
pub struct Aggregator {
    pub address: SocketAddr,
    command: Command,
    process: Option<Child>,
    log: PathBuf,
}

impl Aggregator {
    pub async fn start(database_url: &str, flags: &[&str], directory: &Path) -> Result<Self> {
        let mut aggregator = Self::prepare(database_url, flags, directory)?;
        aggregator.restart().await?;
        Ok(aggregator)
    }

    pub fn prepare(database_url: &str, flags: &[&str], directory: &Path) -> Result<Self> {
        Self::prepare_other(&program("muster-aggregator")?, database_url, flags, directory)
    }

    pub fn prepare_other(
        program: &Path,
        database_url: &str,
        flags: &[&str],
        directory: &Path,
    ) -> Result<Self> {
        let ports = std::iter::repeat_with(next_port).take(100);
        let mut free = ports.filter_map(|port| TcpListener::bind((Ipv4Addr::LOCALHOST, port)).ok());
        let address = free.next().context("no free port")?.local_addr()?;
        let log = directory.join(format!("aggregator-{}.log", address.port()));
        let mut command = Command::new(program);
        command.env("MUSTER_DATABASE_URL", database_url).stderr(File::create(&log)?);
        command.arg(format!("--listen={address}")).args(flags);
        Ok(Self { address, command, process: None, log })
    }

    /// Kills it if it runs, and starts it on the same address.
    pub fn spawn(&mut self) -> Result<()> {
        self.kill();
        self.process = Some(self.command.spawn()?);
        Ok(())
    }

    /// Like `spawn`, and returns how long it took to answer.
    pub async fn restart(&mut self) -> Result<Duration> {
        self.spawn()?;
        let mut nodes = NodeServiceClient::new(channel(self.address));
        let request = ListNodesRequest { page_size: 1, ..Default::default() };
        let took = until("the aggregator serves", Duration::from_secs(120), async || {
            self.has_exited() || nodes.list_nodes(request.clone()).await.is_ok()
        });
        let took = took.await?;
        if let Some(status) = self.exit_status() {
            bail!("the aggregator did not start ({status}):\n{}", self.log());
        }
        Ok(took)
    }

    pub fn has_exited(&mut self) -> bool {
        self.process.is_none() || self.exit_status().is_some()
    }

    /// Its exit code or signal, if it has ended by itself.
    pub fn exit_status(&mut self) -> Option<ExitStatus> {
        self.process.as_mut()?.try_wait().ok()?
    }

    pub fn kill(&mut self) {
        if let Some(mut process) = self.process.take() {
            let _ = (process.kill(), process.wait());
        }
    }

    pub fn signal(&self, signal: Signal) -> Result<()> {
        Ok(kill(Pid::from_raw(self.id()? as i32), signal)?)
    }

    pub fn resident_kib(&self) -> Result<u64> {
        resident_kib(self.id()?)
    }

    pub fn log(&self) -> String {
        fs::read_to_string(&self.log).unwrap_or_default()
    }

    fn id(&self) -> Result<u32> {
        Ok(self.process.as_ref().context("the aggregator is not running")?.id())
    }
}

impl Drop for Aggregator {
    fn drop(&mut self) {
        self.kill();
    }
}
