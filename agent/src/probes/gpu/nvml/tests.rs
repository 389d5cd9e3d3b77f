use std::fs;
use std::os::unix::fs::symlink;
use std::path::PathBuf;
use std::process::Command;
use std::time::{Duration, Instant};

use muster_proto::v1::GpuDevice;
use tempfile::TempDir;

use super::Nvml;
use crate::host::{Host, Look, Memory, Remarks, Target};
use crate::probes::gpu;
use crate::state::StateDir;

const SYSTEM: &str = "system.so";
const MEMORY: Option<u64> = Some(81_559 << 20);

/// A machine with two cards, and an agent that runs on it.
pub struct Server {
    dir: TempDir,
    pub host: Host,
}

impl Server {
    fn bare() -> Self {
        let dir = tempfile::tempdir().unwrap();
        for bus in 1..=2 {
            let card = dir.path().join(format!("sys/bus/pci/devices/0000:0{bus}:00.0"));
            fs::create_dir_all(&card).unwrap();
            // A device id that the PCI database lacks, so that all must come from the library.
            for (name, id) in [("class", "0x030200"), ("vendor", "0x10de"), ("device", "0xfffe")] {
                fs::write(card.join(name), id).unwrap();
            }
            symlink("nvidia", card.join("driver")).unwrap();
            fs::create_dir(card.join("msi_irqs")).unwrap();
        }
        Self::start(dir, Duration::from_secs(60))
    }

    pub fn new() -> Self {
        let server = Self::bare();
        server.install(SYSTEM, false);
        server
    }

    fn start(dir: TempDir, patience: Duration) -> Self {
        let target = Target { root: Some(dir.path().into()), ..Target::default() };
        let mut host = Host::open(&target, StateDir::open(&dir.path().join("state")).unwrap());
        let (system_library, trees) = (dir.path().join(SYSTEM), vec![dir.path().join("driver")]);
        let nvml = Nvml { system_library, trees, patience, ..Nvml::default() };
        let replaced = host.as_mut().unwrap().nvml.replace(nvml);
        assert!(replaced.is_none(), "a captured tree turns NVML off");
        Self { dir, host: host.unwrap() }
    }

    pub fn path(&self, path: &str) -> PathBuf {
        self.dir.path().join(path)
    }

    fn install(&self, path: &str, is_stale: bool) {
        fs::create_dir_all(self.path(path).parent().unwrap()).unwrap();
        let source = concat!(env!("CARGO_MANIFEST_DIR"), "/src/probes/gpu/nvml/mock.c");
        let compiled = Command::new("cc")
            .args(["-shared", "-fPIC", source])
            .arg(format!("-DCONTROLS={:?}", self.dir.path()))
            .arg(format!("-DIS_STALE={}", u8::from(is_stale)))
            .arg("-o")
            .arg(self.path(path))
            .status();
        assert!(compiled.unwrap().success());
    }

    /// Sets what the library answers, as mock.c names it.
    pub fn set(&self, control: &str, status: u32) {
        fs::write(self.path("draft"), status.to_string()).unwrap();
        fs::rename(self.path("draft"), self.path(control)).unwrap();
    }

    fn probe(&self) -> (Vec<GpuDevice>, Remarks) {
        let look = Look::new(&self.host, Memory::default());
        let cards = gpu::probe(&look).unwrap().gpu.unwrap().devices;
        (cards, look.finish(true).1)
    }

    /// Probes whenever the probe asks for it, as the scanner does.
    fn probe_until(&self, holds: impl Fn(&[GpuDevice]) -> bool) -> (Vec<GpuDevice>, Remarks) {
        let deadline = Instant::now() + Duration::from_secs(60);
        loop {
            let (cards, remarks) = self.probe();
            if holds(&cards) {
                return (cards, remarks);
            }
            assert!(Instant::now() < deadline, "{cards:?}");
            std::thread::sleep(remarks.rescan_after.unwrap());
        }
    }

    pub fn let_cards_idle(&self) {
        for bus in 1..=2 {
            fs::remove_dir(self.path(&format!("sys/bus/pci/devices/0000:0{bus}:00.0/msi_irqs")))
                .unwrap();
        }
    }

    fn errors(&self) -> Vec<String> {
        self.probe().0.into_iter().map(|card| card.error).collect()
    }
}

fn has_note(remarks: &Remarks, text: &str) -> bool {
    remarks.notes.iter().any(|note| note.contains(text))
}

#[test]
fn a_poll_does_not_wake_cards_that_are_known() {
    let server = Server::new();
    server.let_cards_idle();
    let (cards, _) = server.probe();
    assert_eq!(cards[0].memory_bytes, MEMORY);
    server.set("init", 999);
    let (again, remarks) = server.probe();
    assert!(again == cards && remarks.notes.is_empty());
}

#[test]
fn a_card_that_fails_while_another_works_is_flagged_until_it_recovers() {
    let server = Server::new();
    let (healthy, remarks) = server.probe();
    let card = &healthy[1];
    assert_eq!((&*card.product, card.memory_bytes), ("NVIDIA H100 80GB HBM3", MEMORY));
    assert_eq!((&*card.compute_capability, &*card.family), ("9.0", "hopper"));
    assert_eq!((remarks.gaps.len(), remarks.rescan_after), (0, None));

    for (status, words) in [
        (6, "does not list"),
        (8, "lacks power"),
        (11, "interrupts"),
        (15, "fallen off the bus"),
        (16, "needs a reset"),
        (999, "error 999"),
    ] {
        server.set("second", status);
        let (cards, remarks) = server.probe();
        assert!(cards[1].error.contains(words) && remarks.rescan_after.is_some(), "{status}");
        assert_eq!(cards[0], healthy[0]);
        assert_eq!((&cards[1].product, cards[1].memory_bytes), (&card.product, MEMORY));
        server.set("second", 0);
        assert_eq!(server.probe().0, healthy);
    }
}

#[test]
fn trouble_in_the_library_neither_flags_a_card_nor_clears_one() {
    let server = Server::new();
    let (healthy, _) = server.probe();
    for (controls, status, note) in
        [(&["init"][..], 18, "differ in version"), (&["first", "second"], 999, "error 999")]
    {
        controls.iter().for_each(|control| server.set(control, status));
        let (cards, remarks) = server.probe();
        assert_eq!(cards, healthy);
        assert!(has_note(&remarks, note) && remarks.rescan_after.is_some());
        controls.iter().for_each(|control| server.set(control, 0));
    }
    server.set("capability", 999);
    assert_eq!(server.probe().0, healthy);

    server.set("second", 999);
    let flagged = server.errors();
    server.set("init", 999);
    assert_eq!(server.errors(), flagged);
    server.set("init", 0);
    server.set("first", 15);
    server.set("second", 15);
    assert!(server.errors().iter().all(|error| error.contains("fallen off")));
}

#[test]
fn a_slow_start_hides_no_card_and_its_answer_is_taken_when_it_comes() {
    let server = Server::start(Server::new().dir, Duration::from_millis(1));
    server.set("starting", 1);
    server.set("second", 999);
    for _ in 0..3 {
        let (cards, remarks) = server.probe();
        assert_eq!((cards.len(), cards[0].memory_bytes, &*cards[1].error), (2, None, ""));
        assert!(has_note(&remarks, "not answered yet") && remarks.gaps.len() == 2);
    }
    server.set("starting", 0);
    let (answered, _) = server.probe_until(|cards| cards[0].memory_bytes == MEMORY);
    assert!(answered[1].error.contains("999"));

    // The next run of the agent says the same while it waits.
    server.set("starting", 1);
    let server = Server::start(server.dir, Duration::from_millis(1));
    assert_eq!(server.probe().0, answered);
    server.set("second", 0);
    server.set("starting", 0);
    server.probe_until(|cards| cards[1].error.is_empty());
}

#[test]
fn a_library_that_is_installed_later_is_found() {
    let server = Server::bare();
    let (cards, remarks) = server.probe();
    assert_eq!((cards.len(), cards[0].memory_bytes), (2, None));
    assert!(has_note(&remarks, "cannot load") && remarks.rescan_after.is_some());
    server.install(SYSTEM, false);
    assert_eq!(server.probe().0[0].memory_bytes, MEMORY);
}

#[test]
fn gpu_operators_library_is_found_beside_a_stale_one() {
    for dir in ["usr/lib64", "usr/lib/x86_64-linux-gnu", "usr/lib/aarch64-linux-gnu"] {
        let server = Server::bare();
        server.install(SYSTEM, true);
        assert!(has_note(&server.probe().1, "differ in version"));
        fs::create_dir_all(server.path("driver/etc")).unwrap();
        server.install(&format!("driver/{dir}/libnvidia-ml.so.580.65.06"), false);
        // Absolute as the driver's container sees it.
        let link = server.path(&format!("driver/{dir}/libnvidia-ml.so.1"));
        symlink(format!("/{dir}/libnvidia-ml.so.580.65.06"), link).unwrap();
        assert_eq!(server.probe().0[0].memory_bytes, MEMORY, "{dir}");
    }
}

#[test]
fn a_card_in_mig_mode_that_hides_its_memory_is_no_trouble() {
    let server = Server::new();
    server.set("second", 4);
    let (cards, remarks) = server.probe();
    assert_eq!((&*cards[1].family, cards[1].memory_bytes), ("hopper", None));
    assert_eq!((remarks.gaps.len(), remarks.rescan_after), (0, None));
}

#[test]
fn a_card_has_a_clique_once_it_has_joined_a_fabric_of_several_machines() {
    let server = Server::new();
    let clique = || server.probe().0.remove(0).nvlink_clique;
    assert_eq!(clique(), "");
    server.set("fabric-state", 2);
    assert_eq!(clique(), "");
    assert!(server.probe().1.rescan_after.is_some());
    server.set("fabric-state", 3);
    server.set("fabric-local", 1);
    assert_eq!(clique(), "");
    server.set("fabric-local", 0);
    assert_eq!(clique(), "00112233-4455-6677-8899-aabbccddeeff.32766");
    server.set("fabric-state", 2);
    assert_eq!(clique(), "00112233-4455-6677-8899-aabbccddeeff.32766");
}
