//! Files that a paste has damaged, and that are still valid YAML.

use crate::harness::{Outcome, offline};

const NODE: &str = "{kind: Node, metadata: {name: a, annotations: {note: “ours”}}, \
    status: {allocatable: {pods: 9}}}";
const POD: &str = "kind: Pod\nmetadata:\n  name: p\nspec:\n  containers:\n  - name: c\n";
const RULE: &str = "apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata:\n  \
    name: r\nspec:\n  rules:\n  - name: r\n    labels:\n      a: b\n    matchFeatures:\n    \
    - feature: cpu.model\n      matchExpressions:\n        vendor_id:\n          op: In\n          \
    value:\n          - AMD\n";

/// Runs `muster ARGUMENTS FILE`.
fn with_file(arguments: &str, file: &str, input: &str) -> Outcome {
    let saved = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&saved, file).unwrap();
    offline(&format!("{arguments} '{}'", saved.path().display()), input)
}

#[test]
fn workloads() {
    let place = |pod: &str| with_file("place -f - --cluster", NODE, pod);
    assert_eq!(place(&format!("{POD}    args: [“ignored”]\n")).ok(), place(POD).ok());
    for (rest, code, cause) in [
        ("  nodeSelector:\n    size: “Large”\n", 1, "typographic quotes"),
        ("\u{a0}\u{a0}nodeSelector: {size: Large}\n", 1, "non-breaking space"),
        ("  nodeSelector:\n  size: Large\n", 1, "indentation"),
        ("  nodeSelector:\n  os: linux\n", 0, "indentation"),
        ("  image: nginx\n", 1, "indentation"),
        ("---\nkind: Ｐｏｄ\n", 1, "full-width"),
        ("---\nkind: ' Pod'\n", 1, "invalid kind"),
    ] {
        place(&format!("{POD}{rest}")).fails(code, &[cause]);
    }
    with_file("place -f - --cluster", "kind: node", POD).fails(1, &["did you mean \"Node\""]);
    with_file("place -f - --cluster", "", POD).fails(1, &["is empty", "kubectl get"]);
}

#[test]
fn rules() {
    let eval = |rule: &str| with_file("eval -f - --node", "{kind: NodeFeature, spec: {}}", rule);
    assert_eq!(eval(RULE).exits(0).stderr, "");
    for (good, bad, code, cause) in [
        ("- AMD", "- “AMD”", 1, "typographic quotes"),
        ("- AMD", "-\u{a0}AMD", 1, "non-breaking space"),
        ("- AMD", "– AMD", 1, "typographic dash"),
        ("- AMD", "- 'A\u{a0}MD'", 0, "non-breaking space"),
        ("      a: b", "    a: b", 1, "labels above it is empty"),
        ("labels:\n      a: b", "labelsTemplate: |\n      a={{ print “b” }}", 0, "typographic"),
    ] {
        eval(&RULE.replace(good, bad)).fails(code, &[cause]);
    }
}
