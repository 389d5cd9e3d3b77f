use muster_model::{OperatorSettings, Source};
use muster_rules::{LabelSettings, RuleSet, derive};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::json;

use crate::fixture::*;

#[test]
fn a_server_gets_nfds_kubernetes_and_the_vendors_labels() {
    let expected = "beta.kubernetes.io/arch=amd64 beta.kubernetes.io/instance-type=Rack-Box-Gen-2 \
        beta.kubernetes.io/os=linux cpu-cpuid.AVX2=true cpu-cpuid.AVX512F=true \
        cpu-hardware_multithreading=true cpu-model.family=25 cpu-model.hypervisor=none \
        cpu-model.id=1 cpu-model.vendor_id=AMD cpu-security.sev.enabled=true \
        kernel-config.NO_HZ=true kernel-selinux.enabled=true \
        kernel-version.full=5.14.0-427.el9.x86_64 kernel-version.major=5 kernel-version.minor=14 \
        kernel-version.revision=0 memory-numa=true memory-nv.dax=true memory-nv.present=true \
        network-sriov.capable=true pci-0302_10de.present=true rdma.available=true \
        rdma.capable=true storage-nonrotationaldisk=true system-os_release.ID=rocky \
        system-os_release.VERSION_ID=9.04 system-os_release.VERSION_ID.major=9 \
        system-os_release.VERSION_ID.minor=04 usb-fe_1a6e_089a.present=true \
        kubernetes.io/arch=amd64 kubernetes.io/hostname=box kubernetes.io/os=linux \
        muster/cpu-cores=32 muster/gpu-count=2 muster/memory-gib=255 muster/nic-speed-mbps=25000 \
        muster/x86-64-level=4 node.kubernetes.io/instance-type=Rack-Box-Gen-2 \
        nvidia.com/gpu.count=2 nvidia.com/gpu.family=ampere nvidia.com/gpu.memory=40960 \
        nvidia.com/gpu.present=true nvidia.com/gpu.product=NVIDIA-A100-PCIe";
    let mut all = labels(&run(""), "built-in");
    all.retain(|label| !label.starts_with("muster/hardware-class="));
    assert_eq!(all.join(" "), expected);
}

#[test]
fn zram_is_no_solid_state_disk() {
    let mut machine = server();
    machine["storage"]["disks"][0]["rotational"] = true.into();
    assert!(run_on(&machine, "").label(&format!("{PREFIX}storage-nonrotationaldisk")).is_none());
}

#[test]
fn a_mixed_host_is_labelled_alike_in_any_order_and_a_broken_card_is_not_counted() {
    let mut cards =
        [gpu(1, "1eb8", "T4", 15360), gpu(2, "2330", "H100", 81559), gpu(3, "2330", "", 0)];
    cards[2]["error"] = "fell off the bus".into();
    for _ in 0..cards.len() {
        cards.rotate_left(1);
        let derived = run_on(&json!({"gpu": {"devices": cards}}), "");
        let label = |name| derived.label(&format!("nvidia.com/gpu.{name}")).unwrap().as_str();
        assert_eq!(
            ["count", "product", "memory", "mixed"].map(label),
            ["2", "H100", "81559", "true"]
        );
        assert_eq!(derived.allocatable("nvidia.com/gpu").units(), 2);
    }
}

#[test]
fn amd_and_intel_cards_get_their_labellers_spellings() {
    let cards = json!({"gpu": {"devices": [
        {"vendorId": "1002", "deviceId": "74a1", "product": "AMD Instinct MI300X", "memoryBytes": 206_141_652_992u64},
        {"vendorId": "8086", "deviceId": "56c0", "classId": "0380"},
    ]}});
    let all = labels(&run_on(&cards, ""), "built-in");
    for label in [
        "amd.com/gpu.product-name=AMD_Instinct_MI300X",
        "amd.com/gpu.vram=192G",
        "gpu.intel.com/product=Flex_170",
        "gpu.intel.com/device-id.0380-56c0.count=1",
    ] {
        assert!(all.contains(&label.into()), "{label} in {all:?}");
    }
}

#[test]
fn feature_files_beat_built_ins_but_cannot_forge_reserved_labels() {
    let mut machine = server();
    machine["local"]["labels"] = json!({
        "memory-numa": "false", "muster/cpu-cores": "999", "kubernetes.io/hostname": "other",
        "node-role.kubernetes.io/control-plane": "", "cpu-model.id": "not valid", "a.io/b": "c",
    });
    let derived = run_on(&machine, "");
    assert_eq!(labels(&derived, "feature-file"), ["a.io/b=c", "memory-numa=false"]);
    assert_eq!(derived.label(&format!("{PREFIX}cpu-model.id")).unwrap().as_str(), "1");
    assert_eq!(derived.problems.iter().filter(|p| p.source == Source::FeatureFile).count(), 4);
}

#[test]
fn the_operator_beats_rules_and_reservations_never_go_below_zero() {
    let rules = object(
        "{name: r, labels: {rack: ruled, size: S}, extendedResources: {a.io/slots: '@local.feature.slots'}}",
    );
    let operator: OperatorSettings = serde_json::from_value(json!({
        "labels": {format!("{PREFIX}size"): "L"}, "reserved": {"cpu": "1500m", "pods": "200"},
    }))
    .unwrap();
    let derived = derive_with(&server(), &compile(&rules, &LabelSettings::default()), &operator);
    assert_eq!(
        [labels(&derived, "rule"), labels(&derived, "operator")],
        [["rack=ruled"], ["size=L"]]
    );
    let left = |resource| derived.allocatable(resource).to_string();
    assert_eq!(
        ["cpu", "pods", "hugepages-1Gi", "a.io/slots"].map(left),
        ["62500m", "0", "16Gi", "4"]
    );
    assert_eq!(derived.allocatable("memory").units(), (240 << 30) - 1);
}

#[test]
fn filters_choose_labels_and_leave_features_alone() {
    let settings: LabelSettings = serde_json::from_value(json!({
        "label_sources": ["cpu", "pci", "usb", "gpu"], "cpuid_whitelist": ["SSE2"],
        "pci_classes": ["02"], "pci_label_fields": ["device", "vendor"],
        "usb_label_fields": ["serial"], "label_whitelist": "cpuid|present|^ok$",
        "deny_label_namespaces": ["*.io", "nvidia.com"], "extra_label_namespaces": ["x.kubernetes.io"],
    }))
    .unwrap();
    settings.check().unwrap();
    let rules = object(
        "{name: r, labels: {ok: a, other: b, a.io/ok: c, x.kubernetes.io/ok: d}, \
         matchFeatures: [{feature: cpu.cpuid, matchExpressions: [AVX2]}]}",
    );
    let derived = derive_with(&server(), &compile(&rules, &settings), &OperatorSettings::default());
    let mut all = labels(&derived, "");
    all.retain(|label| {
        !label.contains("muster/") && !label.contains("kubernetes.io/") || label.starts_with('x')
    });
    let expected = "cpu-cpuid.SSE2=true ok=a pci-15b3_101d.present=true usb-S123.present=true x.kubernetes.io/ok=d";
    assert_eq!((all.join(" ").as_str(), derived.problems.len()), (expected, 2));
    assert!(derived.label("kubernetes.io/arch").is_some());
    assert!(LabelSettings { label_whitelist: "(".into(), ..settings }.check().is_err());
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..ProptestConfig::default() })]

    #[test]
    fn any_product_and_any_node_name_give_a_label(product in "\\PC{0,90}[^\\s]", name in "[a-z]([a-z-]{0,200}[a-z])?") {
        let facts = facts(&json!({"system": {"dmi": {"product_name": product}}}));
        let derived = derive(&name.parse().unwrap(), &[&facts[0]], &RuleSet::default(), &OperatorSettings::default());
        for key in ["node.kubernetes.io/instance-type", "kubernetes.io/hostname"] {
            prop_assert!(derived.label(key).is_some_and(|value| !value.is_empty()));
        }
    }
}
