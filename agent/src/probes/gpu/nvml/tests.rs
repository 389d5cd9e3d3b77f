use std::fs;
use std::path::Path;
use std::process::Command;

use muster_proto::v1::GpuDevice;

use crate::host::{Host, Look, Memory, Remarks, Target};
use crate::probes::gpu;
use crate::state::StateDir;

/// Probes two cards, as an agent that has just started, with a library that answers so.
fn probe(dir: &Path, init_status: u32, second_card_status: u32) -> (Vec<GpuDevice>, Remarks) {
    for bus in 1..=2 {
        let card = dir.join(format!("sys/bus/pci/devices/0000:0{bus}:00.0"));
        fs::create_dir_all(&card).unwrap();
        // A device id that the PCI database lacks, so that all must come from the library.
        for (name, id) in [("class", "0x030200"), ("vendor", "0x10de"), ("device", "0xfffe")] {
            fs::write(card.join(name), id).unwrap();
        }
        let _ = std::os::unix::fs::symlink("nvidia", card.join("driver"));
    }
    let library = dir.join(format!("mock-{init_status}-{second_card_status}.so"));
    let compiled = Command::new("cc")
        .args([
            "-shared",
            "-fPIC",
            concat!(env!("CARGO_MANIFEST_DIR"), "/src/probes/gpu/nvml/mock.c"),
        ])
        .arg(format!("-DINIT_STATUS={init_status}"))
        .arg(format!("-DSECOND_CARD_STATUS={second_card_status}"))
        .arg("-o")
        .arg(&library)
        .status();
    assert!(compiled.unwrap().success());

    let target = Target { root: Some(dir.into()), ..Target::default() };
    let mut host = Host::open(&target, StateDir::open(&dir.join("state")).unwrap()).unwrap();
    assert_eq!(host.nvml.replace(library), None, "a captured tree turns NVML off");
    let look = Look::new(&host, Memory::default());
    let cards = gpu::probe(&look).unwrap().gpu.unwrap().devices;
    (cards, look.finish(true).1)
}

#[test]
fn trouble_in_the_library_changes_no_card_and_a_lost_card_is_flagged() {
    let dir = tempfile::tempdir().unwrap();
    let (healthy, _) = probe(dir.path(), 0, 0);
    let card = &healthy[1];
    assert_eq!((&*card.product, card.memory_bytes), ("NVIDIA H100 80GB HBM3", Some(81_559 << 20)));
    assert_eq!((&*card.compute_capability, &*card.family), ("9.0", "hopper"));

    for (init, second_card, note) in [(18, 0, "differ in version"), (0, 999, "error 999")] {
        let (cards, remarks) = probe(dir.path(), init, second_card);
        assert_eq!((cards, remarks.gap), (healthy.clone(), None));
        assert!(remarks.notes.iter().any(|text| text.contains(note)));
        assert!(remarks.rescan_after.is_some());
    }

    let (mut cards, _) = probe(dir.path(), 0, 15);
    assert!(std::mem::take(&mut cards[1].error).contains("fallen off the bus"));
    assert_eq!(cards, healthy);
}

#[test]
fn with_nothing_remembered_that_trouble_leaves_a_gap() {
    let dir = tempfile::tempdir().unwrap();
    let (cards, remarks) = probe(dir.path(), 9, 0);
    assert_eq!((cards.len(), cards[0].memory_bytes), (2, None));
    assert!(remarks.gap.unwrap().contains("the driver is not loaded"));
}

#[test]
fn a_card_in_mig_mode_that_hides_its_memory_is_no_trouble() {
    let dir = tempfile::tempdir().unwrap();
    let (cards, remarks) = probe(dir.path(), 0, 4);
    assert_eq!((&*cards[1].family, cards[1].memory_bytes), ("hopper", None));
    assert_eq!((remarks.gap, remarks.rescan_after), (None, None));
}
