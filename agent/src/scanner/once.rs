//! A single run of every probe, for `scan`. Nothing is encoded or kept for a next run.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, Condvar, Mutex, PoisonError};
use std::time::{Duration, Instant};

use muster_proto::v1::{Health, Identity, Probes};

use super::reading::run;
use super::snapshot::join;
use super::workers::Workers;
use super::{PROBE_DEADLINE, no_answer};
use crate::Error;
use crate::health::{Trends, Verdict};
use crate::host::{Host, Look, Memory, Target};
use crate::probes::{Found, PROBES};
use crate::state::StateDir;

#[derive(Default)]
struct Tally {
    found: Found,
    identity: Identity,
    verdict: Verdict,
    notes: BTreeSet<String>,
    /// By kind, with the reason for a failure.
    answered: BTreeMap<&'static str, Option<String>>,
}

pub fn scan_once(target: &Target) -> Result<Found, Error> {
    let host = Arc::new(Host::open(target, StateDir::default())?);
    let shared = Arc::new((Mutex::new(Tally::default()), Condvar::new()));
    let mut workers = Workers::default();
    for probe in PROBES {
        let (host, shared) = (host.clone(), shared.clone());
        workers.submit(move || {
            let look = Look::new(&host, Memory::default());
            let outcome = run(probe, &look, &mut Trends::default());
            let (tally, complete) = &*shared;
            let mut tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
            let failure = outcome.map(|mut found| {
                join(&mut tally.identity, &found.inventory.identity.take().unwrap_or_default());
                match &found.verdict {
                    Some(verdict) => tally.verdict.add(verdict),
                    None => tally.notes.extend(look.finish(true).1.notes),
                }
                tally.found.overlay(found);
            });
            tally.answered.insert(probe.kind, failure.err());
            // Waking the other thread costs as much as a small probe, so it is done once.
            if tally.answered.len() == PROBES.len() {
                drop(tally);
                complete.notify_one();
            }
        });
    }

    let deadline = Instant::now() + PROBE_DEADLINE;
    let (tally, complete) = &*shared;
    let Tally { mut found, identity, verdict, notes, mut answered } = loop {
        let now = Instant::now();
        let retry = workers.attend(now).unwrap_or(Some(now + Duration::from_secs(1)));
        let wait = retry.unwrap_or(deadline).min(deadline).saturating_duration_since(now);
        let is_short = |tally: &mut Tally| tally.answered.len() < PROBES.len();
        let tally = tally.lock().unwrap_or_else(PoisonError::into_inner);
        let waited = complete.wait_timeout_while(tally, wait, is_short);
        let (mut tally, _) = waited.unwrap_or_else(PoisonError::into_inner);
        if !is_short(&mut tally) || Instant::now() >= deadline {
            break std::mem::take(&mut *tally);
        }
    };
    let failures = PROBES.iter().filter_map(|probe| {
        let failure = answered.remove(probe.kind).unwrap_or_else(|| Some(no_answer()));
        Some((probe.kind.to_owned(), failure?))
    });
    let probes = Probes {
        failures: failures.collect(),
        notes: notes.into_iter().chain(verdict.off).collect(),
    };
    found.inventory.health = Some(verdict.health).filter(|health| *health != Health::default());
    (found.inventory.identity, found.inventory.probes) = (Some(identity), Some(probes));
    Ok(found)
}
