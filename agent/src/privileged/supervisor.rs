//! Runs the sources, notices one that hangs, and hands their verdicts in.

use std::fs::{self, Permissions};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::Arc;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::time::{Duration, Instant};
use std::{io, thread};

use sd_notify::NotifyState;

use super::{DIRECTORY, Options, Run, SIGN_OF_LIFE, SOURCES, kernel_log};
use crate::health::{Exam, Trends, Verdict};
use crate::host::{Host, Look, Memory, Target};
use crate::state::StateDir;
use crate::{Error, failed};

const TICK: Duration = Duration::from_secs(5);
/// What a round may take, beyond two programs that run out of time.
const ROUND_TIME: Duration = Duration::from_secs(60);

/// A source's place in [`SOURCES`], and its verdict or else that it has begun a round.
type News = (usize, Option<Verdict>);

struct Standing {
    verdict: Verdict,
    is_written: bool,
    busy_since: Option<Instant>,
}

pub fn run(options: Options) -> Result<(), Error> {
    let target = Target {
        root: options.root.clone(),
        nvidia_root: options.nvidia_root.clone(),
        ..Target::default()
    };
    let mut host = Host::open(&target, StateDir::default())?;
    let directory = options.root.as_deref().unwrap_or(Path::new("/")).join(DIRECTORY);
    fs::create_dir_all(&directory).map_err(failed("make /run/muster-checks; run this as root"))?;
    host.state = StateDir::open(&directory)?;
    let host = Arc::new(host);

    let (sender, news) = sync_channel::<News>(2 * SOURCES.len());
    let (mut standings, mut threads) = (Vec::new(), Vec::new());
    for (index, source) in SOURCES.iter().enumerate() {
        let earlier = fs::read(directory.join(format!("{}.json", source.name))).ok();
        let earlier: Option<Verdict> = earlier.and_then(|it| serde_json::from_slice(&it).ok());
        let untold = source.checks.iter().map(|check| (*check).into()).collect();
        let verdict = earlier.unwrap_or(Verdict { untold, ..Verdict::default() });
        let (host, options, sender, last) =
            (host.clone(), options.clone(), sender.clone(), verdict.clone());
        let work = move || keep_running(index, &host, &options, last, &sender);
        let thread = thread::Builder::new().name(source.name.into()).spawn(work);
        threads.push(thread.map_err(failed("start a check"))?);
        verdict.off.iter().for_each(|why| log!("{why}"));
        standings.push(Standing { verdict, is_written: true, busy_since: None });
    }

    let (deadline, mut next_tick) = (2 * options.check_timeout + ROUND_TIME, Instant::now());
    while !threads.iter().any(thread::JoinHandle::is_finished) {
        if Instant::now() >= next_tick {
            next_tick = Instant::now() + TICK;
            hand_in(&directory.join(SIGN_OF_LIFE), b"")
                .map_err(failed("write to /run/muster-checks"))?;
            let _ = sd_notify::notify(&[NotifyState::Ready, NotifyState::Watchdog]);
        }
        if let Ok((index, verdict)) =
            news.recv_timeout(next_tick.saturating_duration_since(Instant::now()))
        {
            standings[index].busy_since = verdict.is_none().then(Instant::now);
            verdict.into_iter().for_each(|verdict| standings[index].take(verdict));
        }
        for (source, standing) in SOURCES.iter().zip(&mut standings) {
            if standing.busy_since.take_if(|since| since.elapsed() > deadline).is_some() {
                let mut verdict = standing.verdict.clone();
                let why = format!("no answer within {} s", deadline.as_secs());
                verdict
                    .health
                    .unknown
                    .extend(source.checks.iter().map(|it| ((*it).into(), why.clone())));
                standing.take(verdict);
            }
            if !standing.is_written {
                let json = serde_json::to_vec(&standing.verdict).unwrap_or_default();
                hand_in(&directory.join(format!("{}.json", source.name)), &json)
                    .map_err(failed("write to /run/muster-checks"))?;
                standing.is_written = true;
            }
        }
    }
    Err(failed("go on")(io::Error::other("a check has crashed")))
}

impl Standing {
    fn take(&mut self, verdict: Verdict) {
        verdict.off.difference(&self.verdict.off).for_each(|why| log!("{why}"));
        self.is_written &= verdict == self.verdict;
        self.verdict = verdict;
    }
}

fn keep_running(
    index: usize,
    host: &Host,
    options: &Options,
    last: Verdict,
    news: &SyncSender<News>,
) {
    let tell = |verdict| drop(news.send((index, verdict)));
    let Run::Polled(examine, pace) = SOURCES[index].run else {
        return kernel_log::follow(host, last.health, |verdict| tell(Some(verdict)));
    };
    let mut trends = Trends::after(last.health);
    loop {
        tell(None);
        let look = Look::new(host, Memory::default());
        tell(Some(Exam::run(&look, &mut trends, |exam| examine(exam, options))));
        drop(look);
        thread::sleep((options.check_interval * pace).mul_f64(0.9 + fastrand::f64() / 10.0));
    }
}

pub fn hand_in(path: &Path, content: &[u8]) -> io::Result<()> {
    let draft = path.with_extension("new");
    fs::write(&draft, content)?;
    fs::set_permissions(&draft, Permissions::from_mode(0o644))?;
    fs::rename(draft, path)
}
