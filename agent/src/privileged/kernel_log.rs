//! Follows the kernel's log, from the oldest record that it still holds.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufRead, BufReader, ErrorKind, Read};
use std::os::fd::AsFd;
use std::os::unix::fs::OpenOptionsExt;
use std::time::{Duration, Instant};

use muster_parts::health::is_critical;
use muster_proto::v1::{Finding, Health};
use nix::poll::{PollFd, PollFlags, poll};

use super::xid::{self, Event};
use crate::health::{CRITICAL, Episode, Exam, Part, Trends, Verdict, file_systems};
use crate::host::{Host, Look, Memory};
use crate::probes::PCI_DEVICES;

const STOPPED_FILE_SYSTEM: &str = "file-system-stopped";
pub const CHECKS: &[&str] = &[xid::GPU_CHECK, xid::SWITCH_CHECK, STOPPED_FILE_SYSTEM];
/// The kernel gives no longer record, and refuses a read that has less room.
const LONGEST_RECORD: usize = 8192;
/// A log that never pauses still has its findings handed in.
const RECORDS_AT_ONCE: usize = 100_000;
const MOST_PARTS: usize = 256;
const LONGEST_WAIT_MILLIS: u16 = 30_000;
const RETRY: Duration = Duration::from_secs(10);

/// By check and device. An episode's number is the time of the record that began it.
struct Faults(BTreeMap<(String, String), (Finding, Episode)>);

/// Never returns. `earlier` is from this boot, and may be older than the log's oldest record.
pub fn follow(host: &Host, earlier: Health, tell: impl Fn(Verdict)) {
    let entry = |it: Finding| {
        let episode = Episode::new(it.episode, Instant::now());
        ((it.check.clone(), it.device.clone()), (it, episode))
    };
    let mut faults = Faults(earlier.findings.into_iter().map(entry).collect());
    loop {
        let Err(error) = read_on(host, &mut faults, &tell);
        let mut verdict = faults.verdict();
        verdict.untold.extend(CHECKS.iter().copied().map(String::from));
        verdict.off.insert(format!(
            "these checks are off: {}: cannot read /dev/kmsg: {error}",
            CHECKS.join(", ")
        ));
        tell(verdict);
        std::thread::sleep(RETRY.mul_f64(0.5 + fastrand::f64()));
    }
}

fn read_on(
    host: &Host,
    faults: &mut Faults,
    tell: &impl Fn(Verdict),
) -> io::Result<std::convert::Infallible> {
    let path = host.root.locate("", "dev/kmsg")?;
    let file = File::options().read(true).custom_flags(nix::libc::O_NONBLOCK).open(path)?;
    let (mut log, mut record, mut has_news) =
        (BufReader::with_capacity(LONGEST_RECORD, &file), Vec::new(), true);
    loop {
        let mut is_at_end = false;
        for _ in 0..RECORDS_AT_ONCE {
            match log
                .by_ref()
                .take((LONGEST_RECORD - record.len()) as u64)
                .read_until(b'\n', &mut record)
            {
                Ok(_) if record.ends_with(b"\n") || record.len() == LONGEST_RECORD => {
                    has_news |= faults.hear(host, String::from_utf8_lossy(&record).trim_end());
                    record.clear();
                }
                // The kernel has overwritten records that were not read yet.
                Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
                Err(error) if error.kind() != ErrorKind::WouldBlock => return Err(error),
                outcome => {
                    is_at_end = outcome.is_ok();
                    break;
                }
            }
        }
        if std::mem::take(&mut has_news) {
            tell(faults.verdict());
        }
        match is_at_end {
            // A plain file in a tree is always ready to be read.
            true => std::thread::sleep(Duration::from_millis(50)),
            false => {
                _ = poll(&mut [PollFd::new(file.as_fd(), PollFlags::POLLIN)], LONGEST_WAIT_MILLIS)
            }
        }
    }
}

impl Faults {
    fn verdict(&self) -> Verdict {
        let mut verdict = Verdict::default();
        verdict.health.findings.extend(self.0.values().map(|(finding, _)| finding.clone()));
        verdict.trim();
        verdict
    }

    /// Takes a record of the form `LEVEL,NUMBER,MICROSECONDS,FLAGS;TEXT`, and says whether it mattered.
    fn hear(&mut self, host: &Host, record: &str) -> bool {
        let Some((head, line)) = record.split_once(';').filter(|_| !record.starts_with(' ')) else {
            return false;
        };
        let time = head.split(',').nth(2).and_then(|time| time.parse::<u64>().ok());
        let Some((Event { check, device, fault }, time)) =
            xid::read(line).or_else(|| file_system(line)).zip(time)
        else {
            return false;
        };
        let (key, now) = ((check.to_owned(), device), Instant::now());
        // A unit that has restarted reads the log again.
        if self.0.get(&key).is_some_and(|(finding, _)| time <= finding.episode) {
            return false;
        }
        let Some((severity, message)) = fault else { return self.0.remove(&key).is_some() };
        let has_room = self.0.len() < MOST_PARTS;
        let is_news = match self.0.get_mut(&key) {
            None => has_room,
            Some((old, episode)) if old.severity == severity => episode.observe(time, now),
            Some((old, _)) => !is_critical(old),
        };
        let Some(part) = is_news.then(|| own_part(host, check, &key.1)).flatten() else {
            return false;
        };
        let new = Finding { episode: time, ..part.finding(check, severity, &message) };
        match self.0.get_mut(&key) {
            // What follows from a fault does not replace its cause.
            Some((old, _)) if old.severity == severity => old.episode = time,
            _ => drop(self.0.insert(key, (new, Episode::new(time, now)))),
        }
        true
    }
}

fn own_part(host: &Host, check: &str, device: &str) -> Option<Part> {
    let look = Look::new(host, Memory::default());
    if check == STOPPED_FILE_SYSTEM {
        let mut is_own = false;
        Exam::run(&look, &mut Trends::default(), |exam| {
            is_own = file_systems::is_on_own_disk(exam, device) == Some(true)
        });
        return is_own.then(|| Part::named(device));
    }
    let function = look.root().dir(&format!("{PCI_DEVICES}/{device}"));
    Some(function.map_or_else(|| Part::named(device), |dir| Part::at(&look, device, &dir)))
}

/// XFS shuts down after an error, and Btrfs goes read-only.
fn file_system(line: &str) -> Option<Event> {
    let is_btrfs =
        ["BTRFS info (", "BTRFS error (", "BTRFS critical ("].iter().any(|it| line.starts_with(it));
    let rest = if is_btrfs { line.split_once("(device ")?.1 } else { line.strip_prefix("XFS (")? };
    let (device, text) = rest.split_once("): ")?;
    let device = device.split([' ', ':']).next()?.to_owned();
    let says = |words: &[&str]| words.iter().any(|words| text.contains(words));
    let fault = if says(&["forced readonly"]) {
        Some((CRITICAL, "the file system has gone read-only after errors".into()))
    } else if says(&["Shutting down filesystem", "has been shut down"])
        && !says(&["User initiated"])
    {
        Some((CRITICAL, "the file system has shut down after errors".into()))
    } else if says(&["Ending clean mount", "Ending recovery", "first mount of filesystem"]) {
        None
    } else {
        return None;
    };
    Some(Event { check: STOPPED_FILE_SYSTEM, device, fault })
}
