//! `muster eval` against what Node Feature Discovery makes of the shared rules and machines.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::{Value, json};

use crate::harness::*;

const PREFIX: &str = "feature.node.kubernetes.io/";
const RHEL_NODE: &str = "xeon-storage";

/// NFD fails on the kernel 4.18.0-553.el8_10.x86_64. For each case that compares it: the rules that
/// no longer fail, and the labels that they give.
const RHEL_KERNEL: [(&str, &[&str], &[&str]); 5] = [
    ("027-version-compare", &["ge-6.6", "gt-6.9", "lt-6", "le-5.4"], &["lt-6", "le-5.4"]),
    ("028-version-suffix", &["ge", "gt"], &[]),
    ("030-version-range", &["open", "closed"], &[]),
    ("118-group-any", &["kernel"], &[]),
    ("bench", &["bound-7", "bound-8"], &["bound-8"]),
];

/// Kubernetes refuses these shorthands and unquoted scalars. Each must equal its full spelling.
const ACCEPTED: [(&str, &str, &str); 7] = [
    ("120-invalid-list-shorthand", r#"["8086"]"#, r#"{op: In, value: ["8086"]}"#),
    ("121-invalid-scalar-shorthand", r#""8086""#, r#"{op: In, value: ["8086"]}"#),
    ("122-invalid-expression-list", "- vendor", "vendor: {op: Exists}"),
    ("123-invalid-scalar-value", r#""8086""#, r#"["8086"]"#),
    ("124-invalid-number-value", "[8086]", r#"["8086"]"#),
    ("125-invalid-yaml-boolean", "[y]", r#"["y"]"#),
    ("129-invalid-label-boolean", "fast: true", r#"fast: "true""#),
];

fn directories(path: &Path) -> Vec<PathBuf> {
    let all: Vec<_> = fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()).collect();
    assert!(!all.is_empty());
    all
}

fn read_json(path: PathBuf) -> Value {
    serde_json::from_str(&fs::read_to_string(path).unwrap()).unwrap()
}

#[test]
fn every_rule_case_matches_but_for_the_listed_differences() {
    let Some(corpus) = shared("rules") else { return };
    let eval = |node: &str, rules: &str| {
        offline(
            &format!("eval --node '{}/nodes/{node}.json' -f - -o json", corpus.display()),
            rules,
        )
    };
    for case in directories(&corpus.join("cases")).into_iter().chain([corpus.join("bench")]) {
        let name = case.file_name().unwrap().to_str().unwrap();
        let rules = fs::read_to_string(case.join("rules.yaml")).unwrap();
        let mut expected = read_json(case.join("expected.json"));
        if let Some((_, short, full)) = ACCEPTED.iter().find(|(case, ..)| *case == name) {
            assert!(rules.contains(short), "{name}");
            let spelled_out = eval(RHEL_NODE, &rules.replace(short, full)).json();
            assert_eq!(eval(RHEL_NODE, &rules).json(), spelled_out, "{name}");
            continue;
        } else if expected.get("invalid").is_some() {
            eval(RHEL_NODE, &rules).fails(1, &["<stdin>:"]);
            continue;
        }
        if let Some((_, mended, labels)) = RHEL_KERNEL.iter().find(|(case, ..)| *case == name) {
            let node = &mut expected[RHEL_NODE];
            node["errors"]
                .as_array_mut()
                .unwrap()
                .retain(|e| !mended.contains(&e.as_str().unwrap()));
            labels
                .iter()
                .for_each(|label| node["labels"][format!("{PREFIX}{label}")] = json!("true"));
        }
        for (node, expected) in expected.as_object_mut().unwrap() {
            expected.as_object_mut().unwrap().entry("errors").or_insert(json!([]));
            let mut got = eval(node, &rules).json();
            got["errors"] =
                got["errors"].as_array().unwrap().iter().map(|e| e["rule"].clone()).collect();
            assert_eq!(got, *expected, "{name} on {node}");
        }
    }
}

/// Where NFD is wrong about a machine: the label, and the true value.
const CORRECTIONS: [(&str, &str, Option<&str>); 1] = [
    // NFD gives up at the offline CPU.
    ("xeon-offline-cpu0", "cpu-hardware_multithreading", Some("false")),
];

#[test]
fn every_capture_gets_nfds_labels_but_for_the_listed_differences() {
    let Some(machines) = shared("hardware/machines") else { return };
    let mut differences = Vec::new();
    for machine in directories(&machines) {
        let name = machine.file_name().unwrap().to_str().unwrap();
        let root = tempfile::tempdir().unwrap();
        let mut tar = Command::new("tar");
        run(tar.arg("-xzf").arg(machine.join("root.tar.gz")).arg("-C").arg(root.path()), "").ok();
        let scan = format!("scan --root '{}' -o json", root.path().display());
        let scan = run(&mut program("muster-agent", &scan), "").ok();
        let labels = offline("eval --node - -o json", &scan).json()["labels"].take();

        let mut expected = read_json(machine.join("expected.json"))["nfd_labels"].take();
        for (_, label, value) in CORRECTIONS.iter().filter(|(machine, ..)| *machine == name) {
            expected[format!("{PREFIX}{label}")] = json!(value);
        }
        // The record leaves out what needs the CPUID instruction.
        let is_recorded = |name: &str| {
            !["cpu-cpuid.", "cpu-model.", "cpu-power."].iter().any(|start| name.starts_with(start))
        };
        for key in [&labels, &expected].into_iter().flat_map(|all| all.as_object().unwrap().keys())
        {
            if key.strip_prefix(PREFIX).is_some_and(is_recorded) && labels[key] != expected[key] {
                differences
                    .push(format!("{name}: {key} is {}, not {}", labels[key], expected[key]));
            }
        }
    }
    assert!(differences.is_empty(), "{differences:#?}");
}
