//! Output, usage and exit codes.

use muster_proto::v1::Inventory;

use crate::machine::Machine;
use crate::process::command;

/// The exit code, standard output and standard error of a run in the machine's directory.
fn outcome(machine: &Machine, arguments: &str) -> (i32, String, String) {
    let output =
        command().current_dir(machine.0.path()).args(arguments.split(' ')).output().unwrap();
    let text = |bytes| String::from_utf8(bytes).unwrap();
    (output.status.code().unwrap(), text(output.stdout), text(output.stderr))
}

#[test]
fn scan_prints_json_or_a_summary() {
    let machine = Machine::small().with_gpus();
    let (code, json, _) = outcome(&machine, "scan --root . -ojson");
    assert_eq!((code, serde_json::from_str::<Inventory>(&json).unwrap()), (0, machine.scan()));
    let (_, summary, _) = outcome(&machine, "scan --root .");
    for line in [
        "          2 sockets, 4 cores, 8 threads",
        "Memory    16.0 GiB",
        "GPUs      0000:10:00.0, NVIDIA H100 80GB HBM3, nvidia 550.54.15",
        "Network   eno1, up, 1 Gb/s, igb",
    ] {
        assert!(summary.lines().any(|printed| printed == line), "no {line:?} in\n{summary}");
    }
}

#[test]
fn mistakes_are_named() {
    let machine = Machine::small();
    for (arguments, expected_code, message) in [
        ("scan --root absent", 1, r#"cannot use "absent" as --root: No such file"#),
        ("scan --root sys/class", 1, "it holds no sys, proc or etc directory"),
        ("scan --cpuid proc/meminfo", 1, "as --cpuid: line 1: expected"),
        ("scan -o xml", 2, "possible values: json"),
        ("run", 2, "--aggregator"),
        ("run --aggregator localhost:port", 2, "expected http://HOST:PORT"),
        ("run --aggregator ftp://localhost", 2, "only http"),
        ("run --aggregator localhost:0 --name Kube_04", 2, r#"such as "kube-04""#),
        ("run --aggregator localhost:0 --interval 10", 2, "such as 10s"),
        ("run --aggregator localhost:0 --state-dir proc/meminfo", 1, "as --state-dir"),
    ] {
        let (code, printed, complaint) = outcome(&machine, arguments);
        assert_eq!((code, &*printed), (expected_code, ""), "{arguments}");
        assert!(complaint.contains(message), "{arguments}: {complaint}");
    }
}

#[test]
fn in_a_container_it_reads_the_hosts_files_and_its_own_proc() {
    let machine = Machine::small();
    machine.write("proc/sys/kernel/osrelease", "0.0.0-captured");
    let (_, json, _) = outcome(&machine, "scan --host-root . -ojson");
    let (seen, captured) = (serde_json::from_str::<Inventory>(&json).unwrap(), machine.scan());
    let release = std::fs::read_to_string("/proc/sys/kernel/osrelease").unwrap();
    assert_eq!(seen.kernel.unwrap().release, release.trim());
    assert_eq!((seen.pci, seen.system), (captured.pci, captured.system));

    let (code, _, error) = outcome(&machine, "scan --host-root etc");
    assert!(code != 0 && error.contains("the host's sys"), "{error}");
}
