//! One run of some checks. It turns counters and moments into findings that stand still.

use std::cell::OnceCell;
use std::hash::{BuildHasher, Hash};
use std::time::{Duration, Instant};

use muster_proto::v1::{Finding, Health, Inventory};
use rustc_hash::{FxBuildHasher, FxHashMap};

use super::rate::{Meter, Rate};
use super::{Episode, Thresholds, Verdict, inherit};
use crate::host::{Dir, Fault, Look, Memory, tidy};

const LONGEST_MESSAGE: usize = 300;

/// What a finding is about.
#[derive(Clone, Default)]
pub struct Part {
    pub device: String,
    pub serial: String,
    pub slot: String,
}

impl Part {
    pub fn named(device: &str) -> Self {
        Self { device: tidy(device), ..Self::default() }
    }

    /// With the slot of the nearest PCI function above `dir` that is in one.
    pub fn at(look: &Look, device: &str, dir: &Dir) -> Self {
        let slots = look.detail(|| look.root().children("sys/bus/pci/slots", ""));
        let slots: Vec<_> = slots.iter().map(|it| (it.detail("address"), &it.name)).collect();
        let slot_of = |function: &str| {
            let address = function.split_once('.')?.0;
            slots.iter().find(|(own, _)| own == address).map(|(_, name)| (*name).clone())
        };
        Self {
            slot: dir.path.rsplit('/').find_map(slot_of).unwrap_or_default(),
            ..Self::named(device)
        }
    }

    pub fn with_serial(self, serial: &str) -> Self {
        Self { serial: tidy(serial), ..self }
    }

    pub fn finding(self, check: &str, severity: &str, message: &str) -> Finding {
        let Self { device, serial, slot } = self;
        let message = tidy(&message[..message.floor_char_boundary(LONGEST_MESSAGE)]);
        let (check, severity) = (check.into(), severity.into());
        Finding { check, device, severity, message, serial, slot, ..Finding::default() }
    }
}

/// What one run leaves for the next, by a hash of check and device.
#[derive(Default)]
pub struct Trends {
    last: Health,
    meters: FxHashMap<u64, Meter>,
    episodes: FxHashMap<u64, Episode>,
    onsets: FxHashMap<u64, Instant>,
}

impl Trends {
    pub fn after(last: Health) -> Self {
        Self { last, ..Self::default() }
    }
}

pub struct Exam<'a> {
    pub look: &'a Look<'a>,
    pub thresholds: &'a Thresholds,
    pub verdict: Verdict,
    now: Instant,
    uptime: OnceCell<Option<Duration>>,
    /// What this run does not move to `kept` belongs to parts that are gone.
    earlier: Trends,
    kept: Trends,
}

fn key(about: impl Hash) -> u64 {
    FxBuildHasher.hash_one(about)
}

impl<'a> Exam<'a> {
    pub fn run(look: &'a Look<'a>, trends: &mut Trends, checks: impl FnOnce(&mut Self)) -> Verdict {
        let (verdict, uptime, kept) = Default::default();
        // The findings stay behind too, in case a check crashes.
        let earlier = std::mem::replace(trends, Trends::after(trends.last.clone()));
        let (thresholds, now) = (&look.host.thresholds, Instant::now());
        let mut exam = Self { look, thresholds, verdict, now, uptime, earlier, kept };
        checks(&mut exam);

        let Self { mut verdict, mut earlier, kept, .. } = exam;
        inherit(&mut verdict.health.findings, &mut earlier.last.findings, verdict.untold.iter());
        verdict.trim();
        *trends = Trends { last: verdict.health.clone(), ..kept };
        verdict
    }

    /// What the run before found.
    pub fn last(&self) -> &Health {
        &self.earlier.last
    }

    pub fn uptime(&self) -> Option<Duration> {
        *self.uptime.get_or_init(|| crate::probes::uptime(self.look))
    }

    pub fn boot(&self) -> u64 {
        key(self.look.root().detail("proc/sys/kernel/random/boot_id"))
    }

    /// Runs a probe, to learn whose a part is. That is dear, so it is for parts that look unwell.
    pub fn inventory(&self, probe: fn(&Look) -> Result<Inventory, Fault>) -> Option<Inventory> {
        probe(&Look::new(self.look.host, Memory::default())).ok()
    }

    pub fn found(&mut self, check: &str, severity: &str, part: Part, message: &str) {
        self.verdict.health.findings.push(part.finding(check, severity, message));
    }

    /// A finding about errors that are counted from the boot on. Each more is a new episode.
    pub fn counted(&mut self, finding: Finding, count: u64) {
        let (about, mark) = (key((&finding.check, &finding.device)), key((self.boot(), count)));
        let earlier = self.earlier.episodes.remove(&about);
        let mut episode = earlier.unwrap_or(Episode::new(mark, self.now));
        episode.observe(mark, self.now);
        self.verdict.health.findings.push(Finding { episode: episode.number, ..finding });
        self.kept.episodes.insert(about, episode);
    }

    /// Leaves any finding in this scope as it was. The scope is a check, and perhaps a device and a serial.
    pub fn cannot_tell(&mut self, scope: &[&str]) {
        self.verdict.untold.insert(scope.join("/"));
    }

    /// Says that a check which ought to run could not.
    pub fn unknown(&mut self, check: &str, why: &str) {
        self.cannot_tell(&[check]);
        // The first reason stands, so that one which holds a time or a count costs one write.
        let earlier = self.last().unknown.get(check).cloned();
        let why = earlier.unwrap_or_else(|| tidy(&why[..why.floor_char_boundary(LONGEST_MESSAGE)]));
        self.verdict.health.unknown.insert(check.into(), why);
    }

    pub fn off(&mut self, check: &str, why: &str) {
        self.cannot_tell(&[check]);
        self.verdict.off.insert(format!("the check {check} is off: {why}"));
    }

    /// Reads what a check needs. A file that is absent is well, and one that is unreadable is untold.
    pub fn read<T>(&mut self, scope: &[&str], read: impl FnOnce() -> Option<T>) -> Option<T> {
        let (value, fault) = self.look.detail(|| self.look.checked(read));
        if value.is_none() && fault.is_some() {
            self.cannot_tell(scope);
        }
        value
    }

    /// Whether a counter rises faster than `rate`. What it held at first sight does not count.
    pub fn rises(&mut self, scope: &[&str], count: u64, rate: Rate) -> bool {
        self.measure(scope, (count, count), rate)
    }

    /// The same, but what it held at first sight counts if the machine has not been up for longer.
    pub fn rises_since_boot(&mut self, scope: &[&str], count: u64, rate: Rate) -> bool {
        let is_recent = count > 0 && self.uptime().is_some_and(|uptime| uptime <= rate.window);
        self.measure(scope, (if is_recent { 0 } else { count }, count), rate)
    }

    fn measure(&mut self, scope: &[&str], (start, count): (u64, u64), rate: Rate) -> bool {
        let earlier = self.earlier.meters.remove(&key(scope));
        let mut meter = earlier.unwrap_or_else(|| Meter::new(start, rate, self.now));
        let answer = meter.observe(count, rate, self.now);
        self.kept.meters.insert(key(scope), meter);
        if answer.is_none() {
            self.cannot_tell(scope);
        }
        answer == Some(true)
    }

    /// Whether every run for `length` has asked this.
    pub fn has_lasted(&mut self, scope: &[&str], length: Duration) -> bool {
        let onset = self.earlier.onsets.remove(&key(scope)).unwrap_or(self.now);
        self.kept.onsets.insert(key(scope), onset);
        let left = length.saturating_sub(self.now - onset);
        if !left.is_zero() {
            self.look.rescan_after(left);
            self.cannot_tell(scope);
        }
        left.is_zero()
    }
}
