use super::*;

const ALL_KINDS: &str = "label:nfd/fast=true label:size=L annotation:nfd/note=hi \
    taint:x.io/gpu:NoSchedule=yes resource:x.io/cards=2";
const NFD: &str = "label:nfd/fast=true label:nfd/old=1 label:x.io/v=1 annotation:nfd/note=hi \
    taint:x.io/gpu:NoSchedule=yes resource:nfd/epc=4";
const NFD_LISTS: &str = "annotation:nfd.node.kubernetes.io/feature-labels=fast,old \
    annotation:second.nfd.node.kubernetes.io/feature-labels=x.io/v \
    annotation:nfd.node.kubernetes.io/feature-annotations=note \
    annotation:nfd.node.kubernetes.io/taints=x.io/gpu=yes:NoSchedule \
    annotation:nfd.node.kubernetes.io/extended-resources=epc";

fn adopting() -> Policy {
    Policy { adopt_nfd: true, ..Policy::default() }
}

fn dropping() -> Policy {
    Policy { drop_inherited: true, ..Policy::default() }
}

#[test]
fn all_kinds_are_written_once_and_withdrawn_without_a_trace() {
    let others = "label:team=a taint:other:NoExecute=x resource:y.io/fpga=1";
    let mut node = Stored::new("a", others);
    let before = node.clone();
    assert_eq!(node.sync(ALL_KINDS), 2);
    node.has(&format!("{others} {ALL_KINDS}"));
    assert_eq!(node.sync(ALL_KINDS), 0);
    node.sync("");
    assert_eq!(node.node().entries, before.node().entries);
    assert_eq!(node.0["spec"], before.0["spec"]);
}

#[test]
fn another_writers_entry_is_neither_changed_nor_claimed() {
    let mut node = Stored::new("a", "label:size=S label:rack=7");
    let plan = node.task("label:size=L label:rack=7").plan(&Policy::default());
    assert!(plan.is_empty());
    assert_eq!(plan.contested[0].to_string(), "~ label size=S -> L");

    node.edit(&json!({"metadata": {"labels": {"size": null}}}));
    node.sync("label:size=L label:rack=7");
    node.has("label:size=L label:rack=7");
    node.sync("");
    node.has("label:rack=7");
}

#[test]
fn what_kubernetes_or_a_device_plugin_owns_is_never_written() {
    let allowed = "label:topology.kubernetes.io/zone=z resource:gpu.intel.com/tiles=2";
    let wanted = format!(
        "{allowed} label:kubernetes.io/hostname=b label:beta.kubernetes.io/os=linux \
         label:node.kubernetes.io/instance-type=R650 taint:node.kubernetes.io/unreachable:NoExecute= \
         resource:nvidia.com/gpu=8 annotation:muster/owned-labels=kubernetes.io/os label:amd.com/x=1"
    );
    let mut node = Stored::new("a", "");
    node.sync_with(
        &wanted,
        &Policy { ignore: vec!["".into(), "amd.com/".into()], ..Policy::default() },
    );
    node.has(allowed);
}

#[test]
fn amounts_are_compared_by_value_and_must_be_allocatable() {
    let mut node = Stored::new("a", "");
    node.sync("resource:x.io/cards=2000");
    node.edit(&json!({"status": {"capacity": {"x.io/cards": "2k"}}}));
    assert_eq!(node.sync("resource:x.io/cards=2000"), 0);
    node.edit(&json!({"status": {"allocatable": {"x.io/cards": "0"}}}));
    assert_eq!(node.sync("resource:x.io/cards=2000"), 1);
    node.has("resource:x.io/cards=2000");
}

#[test]
fn nfds_entries_stay_its_own_until_adopted() {
    let mut node = Stored::new("a", &format!("{NFD} {NFD_LISTS}"));
    let wanted = "label:nfd/fast=true label:x.io/v=2 taint:x.io/gpu:NoSchedule=yes";
    let plan = node.task(wanted).plan(&Policy::default());
    assert_eq!((plan.is_empty(), plan.contested.len(), plan.only_in_nfd.len()), (true, 1, 3));

    node.sync_with(wanted, &adopting());
    node.has(&NFD.replace("v=1", "v=2"));
    node.sync("resource:nfd/epc=8");
    node.has("label:nfd/old=1 annotation:nfd/note=hi resource:nfd/epc=8");
    node.sync_with("", &dropping());
    assert_eq!(node.node().entries, Entries::default());
}

#[test]
fn a_node_without_an_agent_is_adopted_too() {
    let mut node = Stored::new("a", &format!("{NFD} {NFD_LISTS}"));
    node.carry_out(
        Task { desired: None, ..node.task("") },
        &Policy { drop_inherited: true, ..adopting() },
    );
    node.has(NFD);
}

#[test]
fn gpu_feature_discovery_wins_even_if_it_comes_later() {
    let built_in = "label:nvidia.com/gpu.count=1 label:nvidia.com/gpu.present=true";
    let mut node = Stored::new("a", "");
    node.sync(built_in);
    let from_gfd = json!({"nvidia.com/gpu.count": "7", "nvidia.com/gfd.timestamp": "5"});
    let list = json!({"nfd.node.kubernetes.io/feature-labels": "nvidia.com/gpu.count,nvidia.com/gfd.timestamp"});
    node.edit(&json!({"metadata": {"labels": from_gfd, "annotations": list}}));
    let gfds = "label:nvidia.com/gpu.count=7 label:nvidia.com/gfd.timestamp=5 label:nvidia.com/gpu.present=true";
    for policy in [Policy::default(), adopting()] {
        node.sync_with(&format!("{built_in} label:nvidia.com/gpu.memory=1"), &policy);
        assert_eq!(node.visible()[Subject::Label], entries(gfds)[Subject::Label]);
    }

    let mut uninstalled = node.clone();
    assert_eq!(uninstalled.sync_with(built_in, &dropping()), 1);
    uninstalled.has(built_in);

    let through_feature_file = gfds.replace("=7", "=14");
    node.sync(&through_feature_file);
    node.has(&through_feature_file);
}

#[test]
fn a_node_that_muster_has_met_anew_loses_nothing_unconfirmed() {
    let mut node = Stored::new("a", "");
    node.sync("label:old=1");
    let reborn = |node: &Stored, to_new_uid| Task {
        desired: Some(Arc::new(desired("other", "label:new=1"))),
        consent: Consent { to_disrupt: true, to_new_uid },
        ..node.task("")
    };
    for _ in 0..2 {
        node.carry_out(reborn(&node, false), &Policy::default());
        node.has("label:old=1 label:new=1");
    }
    node.carry_out(reborn(&node, true), &Policy::default());
    node.has("label:new=1");
}

#[test]
fn a_damaged_record_cannot_remove_what_kubernetes_owns() {
    let list = "annotation:muster/owned-labels=,kubernetes.io/os,/,::";
    let mut node = Stored::new("a", &format!("label:kubernetes.io/os=linux {list}"));
    node.sync("");
    node.has("label:kubernetes.io/os=linux");
}

#[test]
fn a_taint_for_a_fault_is_never_dormant() {
    let library = [
        include_str!("../../../../deploy/rules/health.yaml"),
        include_str!("../../../../deploy/rules/hardware-drift.yaml"),
        include_str!("../../../../deploy/rules/spec-mismatch.yaml"),
    ];
    for rule in library {
        let key = rule.split("{key: ").nth(1).and_then(|rest| rest.split(',').next()).unwrap();
        let fault = format!("taint:{key}:NoSchedule=true");
        let mut wanted = desired("a", &format!("{fault} taint:x.io/old:NoSchedule=true"));
        wanted.rule_taints =
            wanted.entries[Subject::Taint].keys().map(|slot| (slot.clone(), true)).collect();
        let mut node = Stored::new("a", "");
        node.carry_out(Task { desired: Some(wanted.into()), ..node.task("") }, &adopting());
        node.has(&fault);
    }
}
