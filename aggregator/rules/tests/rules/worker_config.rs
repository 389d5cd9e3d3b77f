//! `nfd-worker.conf`.

use muster_model::{Derived, OperatorSettings, yaml};
use muster_rules::{LabelSettings, WorkerConfig};

use crate::fixture::*;

/// What the server gets under this configuration, and the warnings.
fn under(text: &str) -> Result<(Derived, Vec<String>), String> {
    let (documents, mut settings) = (yaml::parse(text).unwrap(), LabelSettings::default());
    assert!(WorkerConfig::is_meant_by(&documents[0].root()));
    let config =
        WorkerConfig::read(&documents[0].root(), &mut settings).map_err(|it| it.to_string())?;
    let findings = config.rules.iter().flat_map(|it| &it.findings).map(|it| &it.error);
    let warnings = config.warnings.iter().chain(findings).map(ToString::to_string).collect();
    let rules = compile(config.rules.as_ref().map_or("", |it| it.object.manifest()), &settings);
    Ok((derive_with(&server(), &rules, &OperatorSettings::default()), warnings))
}

fn starting(derived: &Derived, start: &str) -> Vec<String> {
    labels(derived, "").into_iter().filter(|label| label.starts_with(start)).collect()
}

#[test]
fn its_settings_filter_the_workers_labels_alone() {
    let (derived, warnings) = under(
        "core: {sleepInterval: 60s, labelSources: [all, -usb]}\n\
         sources:\n  pci: {deviceClassWhitelist: [02, 0302], deviceLabelFields: [vendor]}\n  \
         cpu: {cpuid: {attributeWhitelist: [SSE2]}}\n  kernel: {configOpts: [HZ]}",
    )
    .unwrap();
    assert_eq!(warnings, [""; 0]);
    assert_eq!(starting(&derived, "pci-"), ["pci-10de.present=true", "pci-15b3.present=true"]);
    assert_eq!(starting(&derived, "cpu-cpuid"), ["cpu-cpuid.SSE2=true"]);
    assert_eq!(starting(&derived, "kernel-config"), ["kernel-config.HZ=1000"]);
    assert_eq!(starting(&derived, "usb-"), [""; 0]);

    let (derived, _) = under("core: {labelWhiteList: '^cpu-cpuid'}").unwrap();
    assert_eq!([starting(&derived, "kernel-"), starting(&derived, "rack")], [[""; 0]; 2]);
    assert!(
        !starting(&derived, "cpu-cpuid").is_empty()
            && !starting(&derived, "nvidia.com/").is_empty()
    );
}

#[test]
fn custom_rules_run_in_either_form() {
    let (derived, warnings) = under(
        "sources:\n  custom:\n  \
         - {name: a, labels: {rdma: true}, taints: [{key: x.io/a, effect: NoSchedule}],\n     \
            matchFeatures: [{feature: kernel.loadedmodule, matchExpressions: [rdma_ucm]}]}\n  \
         - {name: old, value: v, matchOn: [{pciId: {vendor: [15b3]}, loadedKMod: [ib_uverbs], kConfig: [NO_HZ]}]}\n  \
         - {name: missed, matchOn: [{cpuId: [SVE]}, {nodename: ['^other']}]}",
    )
    .unwrap();
    assert_eq!(labels(&derived, "rule"), ["custom-old=v", "rdma=true"]);
    assert!(
        derived.taints.is_empty() && warnings.len() == 1 && warnings[0].contains("taints"),
        "{warnings:?}"
    );

    let (derived, warnings) =
        under("core: {labelSources: [cpu]}\nsources: {custom: [{name: a, labels: {a: b}}]}")
            .unwrap();
    assert!(labels(&derived, "rule").is_empty() && warnings[0].contains("turns that source off"));
}

#[test]
fn what_the_worker_passes_over_is_a_warning_and_what_it_cannot_read_an_error() {
    let (_, warnings) =
        under("sources:\n  pci:\n    deviceLabelField: [vendor]\n  usb:\n").unwrap();
    assert!(
        warnings.len() == 1 && warnings[0].contains("did you mean \"deviceLabelFields\""),
        "{warnings:?}"
    );
    for (text, place) in [
        ("core: {labelWhiteList: '('}", "core.labelWhiteList"),
        ("sources: {pci: {deviceClassWhitelist: {a: b}}}", "sources.pci.deviceClassWhitelist"),
        ("sources: {custom: [{name: a, labels: {a: b}, matchFeature: []}]}", "matchFeature"),
    ] {
        let error = under(text).unwrap_err();
        assert!(error.contains(place), "{error}");
    }
}
