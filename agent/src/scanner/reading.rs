//! One run of a probe, from start to encoded section.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use muster_proto::v1::Identity;

use super::Encoded;
use super::damper::Damper;
use crate::health::{EVERY_CHECK, Trends, Verdict};
use crate::host::{Host, Look, Memory, Remarks};
use crate::probes::{Found, Probe};

/// Leaves room in a report, which may have 4 MiB.
const LARGEST_SECTION: usize = 3 << 20;

/// What one run of a probe leaves for the next.
#[derive(Default)]
pub struct Recollection {
    reads: Memory,
    damper: Damper,
    trends: Trends,
}

pub struct Reading {
    pub section: Encoded,
    pub identity: Identity,
    pub verdict: Option<Verdict>,
    pub notes: BTreeSet<String>,
    pub rescan_after: Option<Duration>,
}

impl Reading {
    pub fn make(
        probe: &Probe,
        host: &Host,
        recollection: &mut Recollection,
    ) -> Result<Self, String> {
        let look = Look::new(host, std::mem::take(&mut recollection.reads));
        let mut outcome = run(probe, &look, &mut recollection.trends);
        if let Some(network) =
            outcome.as_mut().ok().and_then(|found| found.inventory.network.as_mut())
        {
            for (name, wait) in recollection.damper.steady(&mut network.interfaces, Instant::now())
            {
                look.note(format!("{name} is flapping; its changes are held back"));
                look.rescan_after(wait);
            }
        }
        let (reads, Remarks { mut notes, gaps, rescan_after }) = look.finish(outcome.is_ok());
        recollection.reads = reads;

        let mut found = outcome?;
        let mut verdict = found.verdict.take();
        if let Some(verdict) = &mut verdict {
            verdict.off.append(&mut notes);
            verdict.untold.extend(gaps.first().map(|_| EVERY_CHECK.into()));
        }
        let identity = found.inventory.identity.take().unwrap_or_default();
        let section = Encoded::of_bytes(probe.kind, found.encode(), gaps);
        if section.data.len() > LARGEST_SECTION {
            return Err(format!("the section is over {LARGEST_SECTION} bytes"));
        }
        Ok(Self { section, identity, verdict, notes, rescan_after })
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.section == other.section
            && self.identity == other.identity
            && self.verdict == other.verdict
            && self.notes == other.notes
    }
}

pub fn run<'a>(probe: &Probe, look: &'a Look<'a>, trends: &mut Trends) -> Result<Found, String> {
    match catch_unwind(AssertUnwindSafe(|| probe.run(look, trends))) {
        Ok(outcome) => outcome.map_err(|fault| fault.to_string()),
        Err(_) => Err("the probe crashed; see the agent's log".into()),
    }
}
