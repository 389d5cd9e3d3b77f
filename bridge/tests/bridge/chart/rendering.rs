//! What the chart's values turn into.

use serde_json::Value;

use super::volumes::items;
use crate::harness::manual::top;
use crate::harness::{Outcome, peer, run};
use crate::kubernetes::control_plane;

fn helm(arguments: &str) -> Option<Outcome> {
    Some(run(peer("helm")?.args(shlex::split(arguments).unwrap()).current_dir(top()), ""))
}

const TEMPLATE: &str = "template muster deploy/helm/muster --kube-version 1.34";

#[test]
fn the_api_server_takes_every_option() {
    let (Some(lint), Some(kubernetes)) =
        (helm("lint --strict deploy/helm/muster"), control_plane())
    else {
        return;
    };
    lint.ok();
    let options = "gpuOperator=true,agent.checks=true,agent.lldp=true,agent.nvidiaRoot=/home/nvidia,\
        database.urlSecret=db,database.caSecret=ca,aggregator.replicas=2,bridge.pruneOnUninstall=true,\
        settings.confirm-above=1000000,settings.pci-classes={02,03},agent.env.MUSTER_INTERVAL=5s,\
        agent.nodeSelector.pool=a,worker.config.core.labelWhiteList=^cpu,imagePullSecrets[0].name=pull";
    let objects = |flags: &str| {
        let rendered = helm(&format!("{TEMPLATE} {flags}")).unwrap().ok();
        let taken =
            kubernetes.kubectl("apply --dry-run=server --validate=strict -o json -f -", &rendered);
        taken.json()["items"].take()
    };
    let has_quota = |objects: &Value| items(objects).any(|it| it["kind"] == "ResourceQuota");
    let all = objects(&format!("-n default --set '{options}'"));
    for expected in
        ["--confirm-above=1000000", "--pci-classes=02,03", "labelWhiteList: ^cpu", "NET_RAW"]
    {
        assert!(all.to_string().contains(expected), "{expected}");
    }
    assert!(has_quota(&all) && !has_quota(&objects("-n kube-system")));
}

#[test]
fn it_renders_the_same_each_time_and_refuses_what_cannot_work() {
    let Some(first) = helm(TEMPLATE) else { return };
    assert_eq!(first.ok(), helm(TEMPLATE).unwrap().ok());
    for (values, cause) in [
        ("aggregator.replicas=2", "set database.url or database.urlSecret"),
        ("database.url=a,database.urlSecret=b", "set only one"),
        ("gpuoperator=true", "gpuoperator"),
    ] {
        helm(&format!("{TEMPLATE} --set {values}")).unwrap().fails(1, &[cause]);
    }
}

#[test]
fn its_version_is_the_programs() {
    let chart = include_str!("../../../../deploy/helm/muster/Chart.yaml");
    assert!(chart.contains(concat!("\nappVersion: ", env!("CARGO_PKG_VERSION"), "\n")));
}
