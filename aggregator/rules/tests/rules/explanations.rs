use muster_model::{OperatorSettings, Source};
use muster_rules::{Explanation, LabelSettings, Preview, explain};

use crate::fixture::*;

const RULES: &str = "
    {name: fast, labels: {fast: 'true'}, matchFeatures: [{feature: network.device, matchExpressions: {operstate: up, speed: 25000}}]},
    {name: faster, labels: {faster: 'true'}, matchFeatures: [{feature: network.device, matchExpressions: {operstate: up, speed: 100000}}]},
    {name: each, labelsTemplate: \"{{ range .usb.device }}usb.{{ .vendor }}=x\\n{{ end }}\", matchFeatures: [{feature: usb.device, matchExpressions: {}}]},
    {name: bad, labels: {box: '@system.dmiid.product_name'}}";

fn why(key: &str) -> Explanation {
    let (facts, rules) = (facts(&server()), compile(&object(RULES), &LabelSettings::default()));
    explain(&name(), &facts.iter().collect::<Vec<_>>(), &rules, &OperatorSettings::default(), key)
}

#[test]
fn a_label_names_its_rule_and_device() {
    let Explanation { holdings, rules, .. } = why("fast");
    assert_eq!((holdings[0].source.to_string(), rules.len()), ("rule:o/fast".into(), 1));
    assert!(rules[0].terms[0].1.elements[0].contains("name=eth0"));
    assert_eq!(why("kubernetes.io/arch").holdings[0].source, Source::BuiltIn);
}

#[test]
fn an_absent_label_shows_wanted_against_actual() {
    let misses = &why("faster").rules[0].terms[0].1.misses;
    let misses: Vec<_> =
        misses.iter().map(|m| format!("{}: {} / {}", m.device, m.wanted, m.actual)).collect();
    assert_eq!(
        misses,
        [r#"eth0: speed In ["100000"] / "25000""#, r#"eth1: operstate In ["up"] / "down""#]
    );
    assert!(why("usb.0bda").notes[0].contains("its template gave \"usb.1a6e\""));
    assert!(why("box").notes[0].contains("dropped label \"box\""));
    assert!(why("fasst").notes[0].contains("did you mean"));
}

#[test]
fn a_preview_groups_nodes_by_change_and_knows_what_disrupts() {
    let before = run(
        "{name: r, labels: {gone: 'true', size: S}, extendedResources: {a.io/up: 1, a.io/down: 2}}",
    );
    let after = object(
        "{name: r, labels: {new: 'true', size: L}, extendedResources: {a.io/up: 2, a.io/down: 1}, \
         taints: [{key: a.io/t, value: v, effect: NoExecute}]}, {name: idle, matchFeatures: [{feature: no.such}]}",
    );
    let (facts, rules) = (facts(&server()), compile(&after, &LabelSettings::default()));
    let mut preview = Preview::default();
    for _ in 0..7 {
        preview.add(
            &name(),
            &facts.iter().collect::<Vec<_>>(),
            &OperatorSettings::default(),
            &before,
            &rules,
        );
    }
    let lines: Vec<_> = preview.differences.keys().map(|d| format!("{} {d}", d.harmless)).collect();
    let expected = [
        "false +taint a.io/t=v:NoExecute",
        "false -gone",
        "false ~size: S -> L",
        "false ~resource a.io/down: 2 -> 1",
        "true +new",
        "true ~resource a.io/up: 1 -> 2",
    ];
    assert_eq!(lines, expected);
    assert_eq!(preview.disrupted.to_string(), "7 nodes (box, box, box, box, box, ...)");
    let matched: Vec<_> =
        rules.objects()[0].sources().map(|rule| preview.has_matched(rule)).collect();
    assert_eq!(matched, [true, false]);
}
