//! `muster-agent run`: starts the parts, answers systemd, and stops on a signal.

use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use muster_proto::v1::Hello;
use sd_notify::NotifyState;
use tokio::signal::unix::{SignalKind, signal};
use tokio::sync::{oneshot, watch};
use tokio::time::{sleep, timeout};

use crate::enrolment::Enrolment;
use crate::host::{Host, Target};
use crate::scanner::{PROBE_DEADLINE, Scanner, Snapshot};
use crate::state::StateDir;
use crate::uplink::{Address, Greeter, Journal, Uplink};
use crate::{Error, failed, fingerprint, probes, triggers};

#[derive(clap::Args)]
pub struct Options {
    /// The aggregator, as [http[s]://]HOST[:PORT]; give several to fail over [default: as joined]
    #[arg(long, env = "MUSTER_AGGREGATOR", value_name = "URL", value_delimiter = ',')]
    aggregator: Vec<Address>,
    /// The node's name [default: as joined, or the host name, in lower case]
    #[arg(long, env = "MUSTER_NAME", value_parser = parse_name)]
    name: Option<String>,
    /// Where to remember things across restarts, such as the key from `join`
    #[arg(long, env = "MUSTER_STATE_DIR", value_name = "DIR")]
    state_dir: Option<PathBuf>,
    /// In a pod: join with the `token` and `ca.crt` in this directory, whenever that is needed
    #[arg(long, env = "MUSTER_POD_CREDENTIALS", value_name = "DIR", requires = "name")]
    pod_credentials: Option<PathBuf>,
    /// How often cheap probes look for changes that raise no event
    #[arg(long, env = "MUSTER_INTERVAL", value_name = "DURATION", default_value = "10s", value_parser = parse_interval)]
    interval: Duration,
    #[command(flatten)]
    target: Target,
}

pub fn parse_name(name: &str) -> Result<String, String> {
    const RULE: &str = "must be lower-case letters, digits, '-' and '.'";
    match fingerprint::valid_name(name) {
        Some(valid) if valid == name => Ok(valid),
        Some(valid) => Err(format!("{RULE}, such as {valid:?}")),
        None => Err(RULE.into()),
    }
}

pub fn parse_interval(text: &str) -> Result<Duration, &'static str> {
    let allowed = Duration::from_millis(10)..=Duration::from_secs(24 * 3600);
    let interval = humantime::parse_duration(text).ok().filter(|time| allowed.contains(time));
    interval.ok_or("must be from 10ms to 24h, such as 10s")
}

pub fn run(mut options: Options) -> Result<(), Error> {
    let enrolment = Enrolment::at(options.state_dir.as_deref());
    if options.aggregator.is_empty() {
        options.aggregator = enrolment.aggregators()?;
    }
    let state = options.state_dir.as_deref().map(StateDir::open).transpose()?;
    let host = Arc::new(Host::open(&options.target, state.unwrap_or_default())?);
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
    let runtime = runtime.map_err(failed("start"))?;
    let outcome = runtime.block_on(async {
        let mut terminate = signal(SignalKind::terminate()).map_err(failed("handle signals"))?;
        let mut interrupt = signal(SignalKind::interrupt()).map_err(failed("handle signals"))?;
        tokio::select! {
            outcome = serve(host, options, enrolment) => outcome,
            () = feed_watchdog() => Ok(()),
            _ = terminate.recv() => Ok(()),
            _ = interrupt.recv() => Ok(()),
        }
    });
    let _ = sd_notify::notify(&[NotifyState::Stopping]);
    // Dropping the runtime would wait for a DNS lookup that is under way.
    runtime.shutdown_background();
    outcome
}

async fn serve(host: Arc<Host>, options: Options, enrolment: Enrolment) -> Result<(), Error> {
    let mut scanner = Scanner::new(host.clone(), probes::PROBES, options.interval);
    // Listening starts before the first scan, so that no change falls between the two.
    triggers::start(host.clone(), scanner.waker()).map_err(failed("watch for changes"))?;
    let (publisher, mut snapshots) = watch::channel(Snapshot::default());
    let scan = move || while publisher.send(scanner.next_snapshot()).is_ok() {};
    std::thread::Builder::new().name("scanner".into()).spawn(scan).map_err(failed("scan"))?;

    let keeps_name = options.name.is_some();
    let hello = match identify(host.clone(), options.name).await {
        Err(Error::Nameless) => {
            let identity = enrolment.identity()?.ok_or(Error::Nameless)?;
            identify(host, Some(identity.node().name.clone())).await?
        }
        hello => hello?,
    };
    let greeter =
        Greeter::new(hello, keeps_name, &enrolment.directory).in_pod(options.pod_credentials);
    // Ready does not mean connected: a missing aggregator must not hold up the machine's boot.
    let _ = sd_notify::notify(&[NotifyState::Ready]);
    if snapshots.changed().await.is_ok() {
        let uplink = Uplink::new(options.aggregator, greeter, snapshots.clone());
        let mut journal = Journal::default();
        tokio::select! {
            () = uplink.run(fastrand::Rng::new(), |address, event| journal.note(address, event)) => {}
            () = async { while snapshots.changed().await.is_ok() {} } => {}
        }
    }
    Err(failed("go on")(io::Error::other("the scanner has stopped")))
}

async fn identify(host: Arc<Host>, name: Option<String>) -> Result<Hello, Error> {
    let (sender, hello) = oneshot::channel();
    let read = move || drop(sender.send(fingerprint::hello(&host, name)));
    let failed = failed("read the machine's identity");
    std::thread::Builder::new().spawn(read).map_err(&failed)?;
    let hello = timeout(PROBE_DEADLINE, hello).await.ok().and_then(Result::ok);
    hello.ok_or_else(|| failed(io::ErrorKind::TimedOut.into()))?
}

/// Never returns.
async fn feed_watchdog() {
    let Some(deadline) = sd_notify::watchdog_enabled() else { return std::future::pending().await };
    loop {
        let _ = sd_notify::notify(&[NotifyState::Watchdog]);
        sleep(deadline / 3).await;
    }
}
