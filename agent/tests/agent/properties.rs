//! Every parser, on mutations of the files that it expects.

use std::fs;
use std::path::{Path, PathBuf};

use proptest::prelude::*;
use proptest::sample::Index;
use proptest::test_runner::{Config, RngSeed, TestRunner};

use crate::hardware::memory_device;
use crate::machine::{Machine, RELEASE};

fn runner(cases: u32) -> TestRunner {
    let rng_seed = RngSeed::Fixed(3);
    TestRunner::new(Config { cases, rng_seed, failure_persistence: None, ..Config::default() })
}

fn regular_files(dir: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for entry in fs::read_dir(dir).unwrap().map(Result::unwrap) {
        match entry.file_type().unwrap() {
            kind if kind.is_dir() => files.extend(regular_files(&entry.path())),
            kind if kind.is_file() => files.push(entry.path()),
            _ => {}
        }
    }
    files.sort();
    files
}

#[test]
fn no_content_crashes_a_probe_or_reaches_a_terminal() {
    let machine = Machine::small().with_gpus();
    machine.write("sys/firmware/dmi/tables/DMI", memory_device(65_536, "A").repeat(2));
    machine.write(&format!("boot/config-{RELEASE}"), "CONFIG_A=y\nCONFIG_B=\"b\"\n");
    machine.files("proc", "modules=a 1 0|swaps=Filename");
    machine.files("sys/kernel/mm/hugepages/hugepages-2048kB", "nr_hugepages=1");
    let files = regular_files(machine.0.path());
    let originals: Vec<_> = files.iter().map(|file| fs::read(file).unwrap()).collect();

    let insertion = prop_oneof![
        3 => Just(Vec::new()),
        1 => prop::collection::vec(any::<u8>(), 1..6),
        1 => "-1|0|4294967295|18446744073709551615|é|\u{202e}|[-,:=\n]".prop_map(String::into_bytes),
    ];
    let edits = prop::collection::vec((any::<Index>(), 0..2_usize, insertion), files.len());
    let outcome = runner(50).run(&edits.no_shrink(), |edits| {
        for ((file, original), (at, cut, insertion)) in files.iter().zip(&originals).zip(edits) {
            let (mut content, at) = (original.clone(), at.index(original.len()));
            if !insertion.is_empty() {
                content.splice(at..at + cut, insertion);
            }
            fs::write(file, content).unwrap();
        }
        let json = serde_json::to_string(&machine.scan()).unwrap();
        for unwanted in ["crashed", "\\u00", "\\n", "\u{202e}"] {
            prop_assert!(!json.contains(unwanted), "{unwanted} in {json}");
        }
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn feature_files_read_back_however_they_are_saved() {
    let machine = Machine::small();
    let entries = prop::collection::btree_map("[a-z][a-z./-]{0,9}", "[a-z=#]{0,5}", 0..8);
    let habits = ("\u{feff}?", "[ \t]{0,2}", "\n|\r\n|\n\n|\n# note\r\n");
    let outcome = runner(30).run(&(entries, habits), |(entries, (start, indent, ending))| {
        let lines = entries.iter().map(|(name, value)| format!("{indent}{name}={value}{indent}"));
        machine.write("etc/muster/features.d/a", start + &lines.collect::<Vec<_>>().join(&ending));
        prop_assert_eq!(machine.scan().local.unwrap().labels, entries);
        Ok(())
    });
    outcome.unwrap();
}

#[test]
fn any_cpuid_dump_gives_sorted_flags() {
    let machine = Machine::small();
    let leaves = (0..0x25_u32).chain(0x8000_0000..0x8000_0022).chain([0x4000_0000]);
    let leaves: Vec<_> =
        leaves.flat_map(|leaf| (0..3).map(move |subleaf| (leaf, subleaf))).collect();
    let registers = prop::collection::vec(any::<[u32; 4]>(), leaves.len());
    let outcome = runner(30).run(&registers.no_shrink(), |registers| {
        let line = |((leaf, subleaf), [a, b, c, d]): (&(u32, u32), [u32; 4])| {
            format!("{leaf:#x} {subleaf:#x}: eax={a:#x} ebx={b:#x} ecx={c:#x} edx={d:#x}\n")
        };
        machine.write("dump", leaves.iter().zip(registers).map(line).collect::<String>());
        let inventory = muster_agent::scan(Some(machine.0.path()), Some(&machine.path("dump")));
        prop_assert!(inventory.unwrap().cpu.unwrap().flags.is_sorted_by(|a, b| a < b));
        Ok(())
    });
    outcome.unwrap();
}
