//! Decides when each probe runs. A probe never runs twice at once, so a read that never returns
//! costs one thread and delays nothing else.

mod damper;
mod once;
mod reading;
mod snapshot;
mod workers;

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::mpsc::{Receiver, SyncSender, sync_channel};
use std::time::{Duration, Instant};

pub use once::scan_once;
pub use snapshot::{Encoded, Snapshot};

use self::reading::{Reading, Recollection};
use self::workers::Workers;
use crate::host::Host;
use crate::probes::Probe;

/// Short enough for a scan to end in ten.
pub const PROBE_DEADLINE: Duration = Duration::from_secs(8);
/// After a run, events wait this many times as long as it took, so that a storm of them costs
/// little CPU, up to [`Probe::longest_rest`].
const REST_FACTOR: u32 = 4;
/// So much rest may be owed before an event waits, so that the second of a pair does not.
const REST_CREDIT: Duration = Duration::from_millis(20);

fn no_answer() -> String {
    format!("no answer within {} s", PROBE_DEADLINE.as_secs())
}

enum Event {
    Finished(usize, Box<(Result<Reading, String>, Recollection)>),
    Woken,
}

/// Asks the scanner to run probes soon. It never blocks, and requests merge.
pub struct Waker {
    probes: &'static [Probe],
    wanted: Arc<AtomicU32>,
    events: SyncSender<Event>,
}

impl Waker {
    pub fn wake(&self, is_affected: impl Fn(&Probe) -> bool) {
        let affected = self.probes.iter().enumerate().filter(|(_, probe)| is_affected(probe));
        let bits = affected.fold(0, |bits, (index, _)| bits | 1 << index);
        if bits != 0 && self.wanted.fetch_or(bits, Ordering::AcqRel) == 0 {
            let _ = self.events.try_send(Event::Woken);
        }
    }
}

/// One probe's standing.
struct Slot {
    probe: &'static Probe,
    running_since: Option<Instant>,
    due: Instant,
    rested: Instant,
    recollection: Recollection,
    /// The last good reading, which outlives a failure for the sake of `identity`.
    reading: Option<Reading>,
    failure: Option<String>,
}

impl Slot {
    /// When it next needs attention; never, if it is stuck and known to be.
    fn alarm(&self, now: Instant) -> Option<Instant> {
        match self.running_since {
            None => Some(self.due),
            Some(start) => Some(start + PROBE_DEADLINE).filter(|deadline| *deadline > now),
        }
    }
}

pub struct Scanner {
    host: Arc<Host>,
    interval: Duration,
    slots: Vec<Slot>,
    waker: Waker,
    events: Receiver<Event>,
    workers: Workers,
    has_news: bool,
}

impl Scanner {
    pub fn new(host: Arc<Host>, probes: &'static [Probe], interval: Duration) -> Self {
        let now = Instant::now();
        let slot = |probe| Slot {
            probe,
            running_since: None,
            due: now,
            rested: now,
            recollection: Recollection::default(),
            reading: None,
            failure: None,
        };
        let (sender, events) = sync_channel(probes.len() + 1);
        let waker = Waker { probes, wanted: Arc::default(), events: sender };
        Self {
            host,
            interval,
            slots: probes.iter().map(slot).collect(),
            waker,
            events,
            workers: Workers::default(),
            has_news: false,
        }
    }

    pub fn waker(&self) -> Waker {
        let Waker { probes, wanted, events } = &self.waker;
        Waker { probes, wanted: wanted.clone(), events: events.clone() }
    }

    /// Runs probes until all have answered or run out of time, and something is new.
    pub fn next_snapshot(&mut self) -> Snapshot {
        loop {
            let now = Instant::now();
            self.take_requests(now);
            for index in 0..self.slots.len() {
                self.attend(index, now);
            }
            // Without a thread the jobs wait, and their deadlines report them.
            let retry = self.workers.attend(now).unwrap_or(Some(now + Duration::from_secs(1)));
            let has_answered = |slot: &Slot| slot.reading.is_some() || slot.failure.is_some();
            if self.has_news && self.slots.iter().all(has_answered) {
                self.has_news = false;
                return Snapshot::of(&self.slots);
            }
            let alarm = self.slots.iter().filter_map(|slot| slot.alarm(now)).chain(retry).min();
            let wait =
                alarm.map_or(self.interval, |at| at.saturating_duration_since(Instant::now()));
            if let Ok(Event::Finished(index, result)) = self.events.recv_timeout(wait) {
                let (outcome, recollection) = *result;
                self.slots[index].recollection = recollection;
                self.record(index, outcome);
            }
        }
    }

    fn take_requests(&mut self, now: Instant) {
        let wanted = self.waker.wanted.swap(0, Ordering::AcqRel);
        for (index, slot) in self.slots.iter_mut().enumerate() {
            if wanted >> index & 1 == 1 {
                slot.due = slot.due.min(now + slot.probe.debounce);
            }
        }
    }

    fn attend(&mut self, index: usize, now: Instant) {
        let slot = &mut self.slots[index];
        match slot.running_since {
            Some(start) if now >= start + PROBE_DEADLINE => {
                let stuck = Some(no_answer());
                self.has_news |= slot.failure != stuck;
                slot.failure = stuck;
            }
            None if now >= slot.due && now < slot.rested => slot.due = slot.rested,
            None if now >= slot.due => self.start(index, now),
            _ => {}
        }
    }

    fn start(&mut self, index: usize, now: Instant) {
        let slot = &mut self.slots[index];
        // A captured tree raises no events, so all its probes are polled alike.
        let pace = if self.host.root.is_live() { slot.probe.pace } else { 1 };
        slot.due = now + self.interval * pace;
        slot.running_since = Some(now);
        let (probe, mut recollection) = (slot.probe, std::mem::take(&mut slot.recollection));
        let (host, events) = (self.host.clone(), self.waker.events.clone());
        self.workers.submit(move || {
            let outcome = Reading::make(probe, &host, &mut recollection);
            let _ = events.send(Event::Finished(index, Box::new((outcome, recollection))));
        });
    }

    fn record(&mut self, index: usize, outcome: Result<Reading, String>) {
        let (slot, now) = (&mut self.slots[index], Instant::now());
        let took = slot.running_since.take().map_or(Duration::ZERO, |start| now - start);
        let owed_from = (slot.rested + took).max(now.checked_sub(REST_CREDIT).unwrap_or(now));
        slot.rested = (owed_from + took * REST_FACTOR).min(now + slot.probe.longest_rest);
        match outcome {
            Ok(reading) => {
                if let Some(wait) = reading.rescan_after {
                    slot.due = slot.due.min(now.checked_add(wait).unwrap_or(slot.due));
                }
                let is_same = slot.reading.as_ref().is_some_and(|last| last.agrees_with(&reading));
                self.has_news |= slot.failure.take().is_some() || !is_same;
                slot.reading = Some(reading);
            }
            Err(failure) => {
                slot.due = slot.due.min(now + self.interval);
                self.has_news |= slot.failure.as_ref() != Some(&failure);
                slot.failure = Some(failure);
            }
        }
    }
}

#[cfg(test)]
mod tests;
