//! `muster up`: Postgres, an aggregator and an agent, started and stopped together.

pub mod agent;
mod banner;
mod demo;
mod secure;

use std::net::{Ipv4Addr, TcpListener};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};
use std::{env, fs, io};

use anyhow::{Context, Result, anyhow, bail};
use muster_aggregator::{Aggregator, Config, StartError};
use muster_client::connection;
use muster_postgres::Cluster;
use nix::sys::resource::{Resource, getrlimit, setrlimit};
use tokio::signal::unix::{SignalKind, signal};
use tokio::{select, task, time};

use self::agent::Agent;
use crate::console;
use crate::exit::usage;

const TOKEN_FILE: &str = "admin.token";
const SITE_PORT: u16 = 7480;
const CHECK_PERIOD: Duration = Duration::from_millis(250);
const MOST_DEATHS_A_MINUTE: usize = 5;

/// Run Postgres, an aggregator and an agent for this machine, in the foreground
#[derive(clap::Args)]
#[command(mut_arg("database_url", |url| url.env(None).required(false).default_value("").hide(true)))]
#[command(after_help = "\
Examples:
  muster up
  muster up --demo                              # a simulated fleet, to try things on
  muster up --listen 0.0.0.0:7447 --secure      # other machines can join, with a token
  muster up --listen 0.0.0.0:7447 --insecure    # or without; for trusted networks")]
pub struct Args {
    /// Where data is kept between runs [default: ~/.local/share/muster]
    #[arg(long, env = "MUSTER_DATA_DIR", value_name = "DIR")]
    data_dir: Option<PathBuf>,
    /// Leave this machine out of the fleet
    #[arg(long)]
    no_agent: bool,
    /// Run a simulated fleet in place of real machines. It starts afresh each time
    #[arg(long)]
    demo: bool,
    /// Require TLS and tokens. The data directory then stays secured
    #[arg(long, conflicts_with = "insecure")]
    secure: bool,
    #[command(flatten)]
    config: Config,
}

impl Args {
    pub fn run(mut self) -> Result<ExitCode> {
        if !self.config.database_url.is_empty() {
            return Err(usage(
                "`muster up` runs its own database; for yours, run muster-aggregator",
            ));
        }
        if self.config.http.is_none() {
            let port = if self.config.listen.port() == 0 { 0 } else { SITE_PORT };
            self.config.http = Some((Ipv4Addr::LOCALHOST, port).into());
            self.config.http_may_move = true;
        }
        // These would fail anyway, but only after the seconds that a new database takes.
        self.config.check().map_err(StartError::Setting)?;
        let data_dir = self.data_dir.clone().map_or_else(default_data_dir, Ok)?;
        self.config.demo = self.demo;
        if !self.secure && (self.demo || !self.path(&data_dir, TOKEN_FILE).exists()) {
            self.config.check_open().map_err(StartError::Setting)?;
        }
        let address = self.config.listen;
        TcpListener::bind(address).map_err(|cause| StartError::Listen { address, cause })?;

        // Each agent holds a connection, and the usual soft limit is 1024.
        if let Ok((_, hard)) = getrlimit(Resource::RLIMIT_NOFILE) {
            let _ = setrlimit(Resource::RLIMIT_NOFILE, hard, hard);
        }
        let log = tracing_subscriber::fmt().with_target(false).with_writer(io::stderr);
        // It would report a closed standard error by printing to it, which panics.
        log.log_internal_errors(false).with_max_level(tracing::Level::WARN).init();

        let runtime = tokio::runtime::Runtime::new()?;
        let outcome = runtime.block_on(self.run_until_stopped(data_dir));
        // An interrupted start of Postgres is not waited for: it ends with this process.
        runtime.shutdown_background();
        outcome.map(|()| ExitCode::SUCCESS)
    }

    fn path(&self, data_dir: &Path, name: &str) -> PathBuf {
        data_dir.join(format!("{}{name}", if self.demo { demo::PREFIX } else { "" }))
    }

    async fn run_until_stopped(mut self, data_dir: PathBuf) -> Result<()> {
        let mut terminate = signal(SignalKind::terminate())?;
        let mut interrupt = signal(SignalKind::interrupt())?;
        let mut stop = async || select! { _ = terminate.recv() => {}, _ = interrupt.recv() => {} };

        let [token_file, directory] =
            [TOKEN_FILE, "postgres"].map(|name| self.path(&data_dir, name));
        console::note(format_args!("Starting, with data in {} ...", data_dir.display()));
        let start = async {
            let cluster = task::spawn_blocking(move || Cluster::start(&directory)).await?;
            let cluster = cluster.map_err(advise)?;
            self.config.database_url = cluster.url();
            if self.demo {
                demo::forget(&cluster)?;
                let _ = fs::remove_file(&token_file);
            }
            if self.secure {
                secure::init_if_open(&cluster.url(), &token_file).await?;
            }
            let aggregator = Aggregator::start(self.config).await?;
            if self.demo {
                demo::populate(&aggregator).await?;
            }
            anyhow::Ok((cluster, aggregator))
        };
        let (mut cluster, mut aggregator) = select! {
            started = start => started?,
            () = stop() => return Ok(()),
        };
        let agent_dir = (!self.no_agent && !self.demo).then(|| data_dir.join("agent"));
        let outcome = select! {
            failure = serve(&mut cluster, &mut aggregator, agent_dir.as_deref(), &token_file, self.demo) => failure,
            () = stop() => Ok(()),
        };
        aggregator.stop().await;
        drop(cluster);
        outcome.inspect(|()| console::note("Stopped."))
    }
}

/// Announces the system and keeps its parts alive. It returns only with an error.
async fn serve(
    cluster: &mut Cluster,
    aggregator: &mut Aggregator,
    agent_dir: Option<&Path>,
    token_file: &Path,
    is_demo: bool,
) -> Result<()> {
    let admin = match aggregator.is_secured() {
        true => Some(secure::admin_token(&cluster.url(), token_file).await?),
        false => None,
    };
    let address = banner::local_address(aggregator.address()).to_string();
    let server = connection::servers(&address, admin.as_ref(), |_| admin.is_some())?.remove(0);
    let mut agent = match agent_dir {
        Some(state_dir) => Some(Agent::start(server, state_dir).await?),
        None => None,
    };
    let dashboard_url = cluster.open_to_dashboards()?;
    let node = match &mut agent {
        Some(agent) => agent.wait_for_report().await,
        None => None,
    };
    banner::print(aggregator, &dashboard_url, node.as_deref(), admin.map(|_| token_file), is_demo);

    let mut deaths: Vec<Instant> = Vec::new();
    let mut survive = |death: anyhow::Error| {
        deaths.retain(|time| time.elapsed() < Duration::from_secs(60));
        deaths.push(Instant::now());
        if deaths.len() >= MOST_DEATHS_A_MINUTE {
            return Err(death.context("giving up after repeated failures"));
        }
        console::warn(format_args!("{death:#}\nStarting it again."));
        Ok(())
    };
    while aggregator.is_intact() {
        time::sleep(CHECK_PERIOD).await;
        if let Err(death) = cluster.check() {
            survive(death.into())?;
            cluster.restart()?;
        }
        if let Some(agent) = &mut agent
            && let Err(death) = agent.check()
        {
            survive(death)?;
            agent.restart()?;
        }
    }
    bail!("a part of the aggregator has died; see the log above, and start again")
}

fn default_data_dir() -> Result<PathBuf> {
    let data_home = env::var_os("XDG_DATA_HOME").map(PathBuf::from).filter(|it| it.is_absolute());
    let data_home = data_home.or_else(|| Some(env::home_dir()?.join(".local/share")));
    Ok(data_home.context("there is no home directory; give --data-dir")?.join("muster"))
}

fn advise(error: muster_postgres::Error) -> anyhow::Error {
    match error {
        muster_postgres::Error::InUse(path) => anyhow!(
            "{} is in use by another `muster up`; stop that one, or give another --data-dir",
            path.display()
        ),
        muster_postgres::Error::Io { .. } => {
            anyhow!("{:#}; put that right, or give another --data-dir", anyhow!(error))
        }
        other => other.into(),
    }
}
