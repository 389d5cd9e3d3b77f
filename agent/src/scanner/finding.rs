//! One run of a probe, from start to encoded section.

use std::collections::BTreeSet;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::time::{Duration, Instant};

use muster_proto::v1::Identity;

use super::Encoded;
use super::damper::Damper;
use crate::host::{Host, Look, Memory, Remarks};
use crate::probes::{Found, Probe};

/// Leaves room in a report, which may have 4 MiB.
const LARGEST_SECTION: usize = 3 << 20;

/// What one run of a probe leaves for the next.
#[derive(Default)]
pub struct Recollection {
    reads: Memory,
    damper: Damper,
}

pub struct Finding {
    pub section: Encoded,
    pub identity: Identity,
    pub notes: BTreeSet<String>,
    pub rescan_after: Option<Duration>,
}

impl Finding {
    pub fn make(
        probe: &Probe,
        host: &Host,
        recollection: &mut Recollection,
    ) -> Result<Self, String> {
        let look = Look::new(host, std::mem::take(&mut recollection.reads));
        let mut outcome = run(probe, &look);
        if let Some(network) =
            outcome.as_mut().ok().and_then(|found| found.inventory.network.as_mut())
        {
            for (name, wait) in recollection.damper.steady(&mut network.interfaces, Instant::now())
            {
                look.note(format!("{name} is flapping; its changes are held back"));
                look.rescan_after(wait);
            }
        }
        let (reads, Remarks { notes, gaps, rescan_after }) = look.finish(outcome.is_ok());
        recollection.reads = reads;

        let mut found = outcome?;
        let identity = found.inventory.identity.take().unwrap_or_default();
        let section = Encoded::of_bytes(probe.kind, found.encode(), gaps);
        if section.data.len() > LARGEST_SECTION {
            return Err(format!("the section is over {LARGEST_SECTION} bytes"));
        }
        Ok(Self { section, identity, notes, rescan_after })
    }

    pub fn agrees_with(&self, other: &Self) -> bool {
        self.section == other.section
            && self.identity == other.identity
            && self.notes == other.notes
    }
}

pub fn run(probe: &Probe, look: &Look) -> Result<Found, String> {
    match catch_unwind(AssertUnwindSafe(|| probe.run(look))) {
        Ok(outcome) => outcome.map_err(|fault| fault.to_string()),
        Err(_) => Err("the probe crashed; see the agent's log".into()),
    }
}
