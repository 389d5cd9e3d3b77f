//! Files as an installation of NFD has them.

use serde_json::json;

use crate::harness::*;

const CONFIG: &str = "core:\n  sleepInterval: 60s\nsources:\n  pci:\n    deviceClassWhitelist: [0200]\n    \
    deviceLabelFields: [vendor]\n  custom:\n    - name: nic\n      labels: {x.io/nic: true}\n      \
    matchFeatures: [{feature: pci.device, matchExpressions: {vendor: {op: In, value: [15b3]}}}]\n";
const VENDOR: &str = "feature.node.kubernetes.io/pci-15b3.present";

fn fleet_of(names: &[&str]) -> Fleet {
    let fleet = Fleet::start();
    let card = |class, vendor| json!({"classId": class, "vendorId": vendor, "deviceId": "0001", "subsystemVendorId": vendor, "subsystemDeviceId": "0001"});
    let inventory = json!({"pci": {"devices": [card("0200", "15b3"), card("0300", "1a03")]}});
    fleet.register(names.iter().copied(), &inventory);
    fleet
}

#[test]
fn eval_reads_the_workers_configuration_and_passes_over_other_kinds() {
    let fleet = fleet_of(&["a"]);
    let rule = "apiVersion: v1\nkind: ServiceAccount\nmetadata: {name: s}\n---\n\
        apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {name: r}\n\
        spec: {rules: [{name: r, labels: {x.io/seen: true}}]}";
    let node = fleet.muster("get node a -o json").ok();
    let files = [
        ("node.txt", node.as_str()),
        ("kustomization.yaml", "apiVersion: kustomize.config.k8s.io/v1beta1\nkind: Kustomization"),
        ("nfd-worker.conf", CONFIG),
        ("rendered.yaml", rule),
    ];
    let outcome = fleet.muster_on(&files, "eval --node node.txt -f . -o json");
    for note in
        ["kustomization.yaml:1: skipped Kustomization", "rendered.yaml:1: skipped ServiceAccount"]
    {
        assert!(outcome.stderr.contains(note), "{}", outcome.stderr);
    }
    let labels = outcome.json()["labels"].take();
    assert_eq!([&labels["x.io/seen"], &labels["x.io/nic"], &labels[VENDOR]], ["true"; 3]);
}

#[test]
fn the_workers_configuration_is_one_guarded_change_of_settings_and_rules() {
    let fleet = fleet_of(&["a", "b", "c"]);
    let muster = |verb: &str| {
        fleet.muster_on(&[("nfd-worker.conf", CONFIG)], &format!("{verb} -f nfd-worker.conf"))
    };
    let having = || [fleet.select(VENDOR), fleet.select("x.io/nic")];
    assert!(
        muster("diff").exits(1).stdout.contains("setting/pci-label-fields class,vendor -> vendor")
    );
    muster("apply").fails(1, &["pci-0300_1a03.present", "--yes"]);
    assert_eq!(having(), [""; 2]);

    assert!(muster("apply --yes").ok().contains("rule/00-nfd-worker created"));
    assert_eq!(having(), ["a b c"; 2]);
    assert_eq!(muster("apply").ok(), "rule/00-nfd-worker unchanged\n");
    muster("diff").ok();
    fleet
        .muster_on(&[("nfd-worker.conf", "# All is commented out.\n")], "apply -f nfd-worker.conf")
        .ok();
    assert_eq!(having(), ["a b c"; 2]);
}

#[test]
fn the_fields_own_files_are_read() {
    let Some(field) = shared("field") else { return };
    let node =
        json!({"usb": {"devices": [{"vendorId": "10c4", "deviceId": "ea60", "classIds": ["ff"]}]}});
    for (path, label) in [
        ("22-eval-refuses-other-kinds/rules", "/seen"),
        ("23-worker-conf/nfd-worker.conf", "/radio"),
    ] {
        let eval = format!("eval --node - -f {}", field.join(path).display());
        assert!(offline(&eval, &node.to_string()).ok().contains(label));
    }
}
