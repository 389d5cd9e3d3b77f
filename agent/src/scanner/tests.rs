use std::sync::atomic::{AtomicU32, Ordering};
use std::sync::{Arc, OnceLock};
use std::time::Duration;

use muster_proto::v1::{Inventory, Kernel, Usb};

use super::{Scanner, Snapshot};
use crate::host::{Fault, Host, Look, Target};
use crate::probes::Probe;
use crate::state::StateDir;

static FIFO: OnceLock<std::path::PathBuf> = OnceLock::new();
static STUCK_RUNS: AtomicU32 = AtomicU32::new(0);
static HEALTHY_RUNS: AtomicU32 = AtomicU32::new(0);

/// Blocks as a hung driver would: a plain open of a FIFO waits for a writer.
fn stuck(_: &Look) -> Result<Inventory, Fault> {
    STUCK_RUNS.fetch_add(1, Ordering::Relaxed);
    std::fs::read(FIFO.get().unwrap()).unwrap();
    Ok(Inventory { usb: Some(Usb::default()), ..Inventory::default() })
}

fn healthy(_: &Look) -> Result<Inventory, Fault> {
    let release = HEALTHY_RUNS.fetch_add(1, Ordering::Relaxed).to_string();
    Ok(Inventory { kernel: Some(Kernel { release, ..Kernel::default() }), ..Inventory::default() })
}

#[test]
fn a_stuck_or_crashing_probe_holds_one_thread_and_stops_no_other() {
    const PROBES: &[Probe] = &[
        Probe::new("usb", stuck, 1, &[]).with_identity(),
        Probe::new("kernel", healthy, 1, &[]),
        Probe::new("cpu", |_| panic!("on purpose"), 1000, &[]),
    ];
    let dir = tempfile::tempdir().unwrap();
    let fifo = FIFO.get_or_init(|| dir.path().join("fifo"));
    nix::unistd::mkfifo(fifo, nix::sys::stat::Mode::S_IRWXU).unwrap();
    let host = Arc::new(Host::open(&Target::default(), StateDir::default()).unwrap());

    let mut scanner = Scanner::new(host, PROBES, Duration::from_millis(200));
    let Snapshot { sections, probes, .. } = scanner.next_snapshot();
    assert_eq!(probes.failures["usb"], "no answer within 8 s");
    assert!(probes.failures["cpu"].contains("crashed"));
    let gaps = sections.iter().map(|section| (section.kind, !section.gaps.is_empty()));
    assert!(gaps.eq([("kernel", false), ("identity", true)]));
    assert_eq!(STUCK_RUNS.load(Ordering::Relaxed), 1);
    assert!(HEALTHY_RUNS.load(Ordering::Relaxed) > 1);

    std::fs::write(fifo, "").unwrap();
    assert!((0..100).any(|_| !scanner.next_snapshot().probes.failures.contains_key("usb")));
}
