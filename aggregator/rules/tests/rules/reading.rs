use muster_rules::{LabelSettings, Loaded, RuleObject};

use crate::fixture::*;

fn load(text: &str) -> Result<Vec<Loaded>, String> {
    RuleObject::parse(text, &LabelSettings::default()).map_err(|error| error.to_string())
}

#[test]
fn a_spec_may_not_select_by_what_a_missing_part_changes() {
    let is_refused = |selector: &str| {
        let spec = format!(
            "{{apiVersion: muster/v1, kind: HardwareSpec, metadata: {{name: s}}, \
             spec: {{selector: '{selector}', requirements: []}}}}"
        );
        load(&spec).unwrap()[0].findings.iter().any(|finding| finding.fatal)
    };
    assert!(is_refused("muster/hardware-class=amd-64c") && is_refused("a=b,muster/gpu-count=8"));
    assert!(!is_refused("pool=fast") && !is_refused("pool=fast,muster/gpu-count"));
}

#[test]
fn every_spelling_of_an_object_is_stored_alike() {
    let term = |expressions| {
        object(&format!(
            "{{name: r, matchFeatures: [{{feature: pci.device, matchExpressions: {expressions}}}]}}"
        ))
    };
    let plain = term("{class: {op: In, value: ['0300']}}");
    let exported =
        plain.replace("{name: o}", "{name: o, uid: u, resourceVersion: '7', managedFields: []}");
    let stored = load(&plain).unwrap()[0].object.manifest().to_owned();
    for text in [
        term("{class: 0300}"),
        term("[class=0300]"),
        format!("\u{feff}---\r\n{}status: {{}}\r\n---\r\n", exported.replace('\n', "\r\n")),
        plain.replace("nfd.k8s-sigs.io", "nfd.openshift.io"),
        format!("{{\"kind\": \"List\", \"items\": [{stored}]}}"),
        format!("{{\"rules\": [{stored}], \"revision\": \"3\"}}"),
    ] {
        assert_eq!(load(&text).unwrap()[0].object.manifest(), stored, "{text}");
    }
}

#[test]
fn any_character_survives_storage() {
    let derived = run(r#"{name: "a\0\n", annotations: {a: "\x7f\x85\u2028\uFFFE é😀 \" \\"}}"#);
    assert_eq!(
        derived.annotations.values().next().unwrap().value,
        "\x7f\u{85}\u{2028}\u{fffe} é😀 \" \\"
    );
}

#[test]
fn what_kubernetes_refuses_is_an_error_with_its_place() {
    for (text, expected) in [
        (
            object("{name: r, label: {}}"),
            "4:26: spec.rules[0].label: unknown field; did you mean \"labels\"?",
        ),
        (object("{labels: {}}"), "spec.rules[0].name: is required"),
        (
            object("{name: r, matchFeatures: [{feature: a.b, matchName: {op: in}}]}"),
            "did you mean \"In\"?",
        ),
        (object("").replace("spec: {rules: []}", "spec:\nrules: []"), "lost its indentation"),
        (object("").replace("Rule", "Rules"), "did you mean \"NodeFeatureRule\"?"),
        (object(&"{name: r},".repeat(2001)), "at most 2000 rules"),
    ] {
        let error = load(&text).unwrap_err();
        assert!(error.contains(expected), "{error}");
    }
}

#[test]
fn what_nfd_fails_on_later_is_a_finding() {
    let test = |expression| {
        format!("matchFeatures: [{{feature: memory.info, matchExpressions: {{{expression}}}}}]")
    };
    for (fields, fatal, expected) in [
        (test("total_bytes: {op: InRegexp, value: '*x'}"), true, "nothing to repeat"),
        (test("total_bytes: {op: Gt, value: [1, 2]}"), true, "exactly one value"),
        (test("total_bytes: {op: Gt, value: 8Gi}"), true, "type: quantity"),
        (test("total_byte: 1"), false, "did you mean \"total_bytes\"?"),
        (test("total_bytes: null"), false, "ignored"),
        ("labels: {'a b': c}".into(), true, "invalid key"),
        ("labels: {a: '@cpu'}".into(), true, "@domain.feature.name"),
        ("labels: {a: '@cpu.modle.id'}".into(), false, "did you mean \"cpu.model\"?"),
        ("extendedResources: {a: 500m}".into(), true, "whole number"),
        ("taints: [{key: gpu, effect: NoSchedule}]".into(), true, "needs a prefix"),
        ("labelsTemplate: '{{ if 1 }}'".into(), true, "has no end"),
        ("matchFeatures: null".into(), false, "matches every node"),
    ] {
        let findings = &load(&object(&format!("{{name: r, {fields}}}"))).unwrap()[0].findings;
        assert!(
            findings[0].fatal == fatal && findings[0].error.message.contains(expected),
            "{findings:?}"
        );
    }
    let twice = load(&[object(""), object("")].join("---\n")).unwrap();
    assert!(twice.len() == 1 && twice[0].findings[0].fatal);
}
