use muster_model::yaml;
use muster_rules::HardwareMatcher;

use crate::fixture::*;

/// `match`, `miss`, or the rule's error.
fn outcome(term: &str) -> String {
    let derived =
        run(&format!("{{name: r, labels: {{a: b}}, matchFeatures: [{{feature: {term}}}]}}"));
    match derived.problems.first() {
        Some(problem) => problem.message.clone(),
        None if labels(&derived, "rule").is_empty() => "miss".into(),
        None => "match".into(),
    }
}

#[test]
fn expressions_follow_nfd() {
    let table = "
        cpu.model | vendor_id: {op: In, value: [Intel, AMD]} | match
        CPU.Model | vendor_id: {op: NotIn, value: [AMD]} | miss
        cpu.model | absent: {op: NotIn, value: [AMD]} | miss
        cpu.model | family: {op: GtLt, value: [24, 25]} | miss
        cpu.model | family: {op: GeLe, value: [24, 025]}, id: {op: Lt, value: 2} | match
        cpu.model | family: {op: GeLe, value: [25, 25]} | must be less than
        cpu.model | vendor_id: {op: Gt, value: 1} | \"AMD\" is not an integer
        cpu.model | vendor_id: {op: Gt, value: 1}, family: 6 | miss
        cpu.model | absent: {op: InRegexp, value: '('} | miss
        cpu.model | absent: {op: Exists, value: x} | takes no value
        cpu.cpuid | AVX2: {op: Exists}, SVE: {op: DoesNotExist} | match
        cpu.cpuid | AVX2: {op: IsTrue} | miss
        no.such | x: {op: DoesNotExist} | miss
        kernel.enabledmodule | ext4: {op: Exists} | match
        kernel.config | HZ: 1000 | match
        kernel.version | full: {op: Ge, value: v5.14, type: version} | match
        kernel.version | full: {op: Gt, value: 5.14.0-1, type: version} | miss
        memory.swap | enabled: {op: IsFalse} | match
        memory.hugepages | hugepages-1Gi: 16, enabled: true | match
        network.device | operstate: up, speed: 100000 | miss
        network.virtual | name: {op: InRegexp, value: '^bond\\d'} | match
        pci.device | class: 0302, vendor: [10de] | match
        storage.block | name: zram0, rotational: 0 | match
        system.name | nodename: box | match
        usb.device | class: fe, serial: S123 | match
        cpu.info | microcode_revision: {op: Ge, value: 167776721} | match
        memory.info | total_bytes: {op: Gt, value: 255Gi, type: quantity} | match";
    for row in table.trim().lines() {
        let [feature, expressions, expected] = row.split(" | ").collect::<Vec<_>>()[..] else {
            panic!()
        };
        let got = outcome(&format!("{feature}, matchExpressions: {{{expressions}}}"));
        assert!(got.contains(expected), "{row}: {got}");
    }
}

#[test]
fn names_and_counts_are_matched() {
    for (term, expected) in [
        ("cpu.cpuid, matchName: {op: InRegexp, value: ^AVX5}, matchCount: 1", "match"),
        ("cpu.cpuid, matchName: [SVE]", "miss"),
        (
            "network.device, matchName: sriov_numvfs, matchExpressions: [operstate=up], matchCount: 1",
            "match",
        ),
        ("gpu.device, matchCount: {op: Gt, value: 2}", "miss"),
        ("pci.device, matchExpressions: {vendor: 1002}, matchCount: 0", "match"),
        ("memory.module", "match"),
        ("memory.module, matchExpressions: {}", "miss"),
    ] {
        assert_eq!(outcome(term), expected, "{term}");
    }
}

#[test]
fn rules_see_earlier_ones_and_a_failure_is_contained() {
    let derived = run("
        {name: first, vars: {fast: 'true'}, labels: {x: early, y: good}},
        {name: broken, labels: {z: z}, matchFeatures: [{feature: cpu.model, matchExpressions: {id: {op: In}}}]},
        {name: second, labels: {x: '@kernel.version.major', y: 'not valid', kubernetes.io/os: x},
         annotations: {note: free text}, taints: [{key: a.io/t, effect: NoSchedule}, {key: bare, effect: NoSchedule}],
         matchAny: [{matchFeatures: [{feature: no.such}]}, {matchFeatures: [{feature: rule.matched, matchExpressions: [fast=true]}]}]}");
    assert_eq!(labels(&derived, "rule"), ["x=5"]);
    assert_eq!(derived.label("kubernetes.io/os").unwrap().as_str(), "linux");
    assert_eq!(derived.annotations[&*format!("{PREFIX}note")].value, "free text");
    assert_eq!(
        derived.taints.iter().map(|t| t.value.to_string()).collect::<Vec<_>>(),
        ["a.io/t:NoSchedule"]
    );
    let problems: Vec<_> =
        derived.problems.iter().map(|p| (p.source.rule_names().unwrap().1, p.dropped)).collect();
    assert_eq!(problems, [("broken", false), ("second", true), ("second", true), ("second", true)]);
}

#[test]
fn a_group_sees_its_own_vars_and_no_rules() {
    let group = |name, rules| {
        let text = object(rules).replace("NodeFeatureRule", "NodeFeatureGroup");
        text.replace("{rules:", "{featureGroupRules:").replace("name: o", &format!("name: {name}"))
    };
    let needs = "{name: n, matchFeatures: [{feature: rule.matched, matchExpressions: [v]}]}";
    let objects = [
        object("{name: r, vars: {v: x}}"),
        group("o", "{name: all, vars: {v: x}}"),
        group("p", needs),
    ];
    assert_eq!(run_on(&server(), &objects.join("---\n")).groups, ["o".parse().unwrap()]);
}

#[test]
fn a_hardware_matcher_refuses_misspellings() {
    let read = |text| HardwareMatcher::read(&yaml::parse(text).unwrap()[0].root());
    let facts = facts(&server());
    let sections: Vec<_> = facts.iter().collect();
    assert!(read("[{feature: gpu.device, matchCount: 2}]").unwrap().matches(&name(), &sections));
    assert!(read("[{feature: gpu.devices}]").unwrap_err().message.contains("\"gpu.device\""));
}
