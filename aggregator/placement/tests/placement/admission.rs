//! What the API server makes of a pod before the scheduler sees it.

use crate::{ask, ask_with, controller, nodes, try_workload, verdict, with_cpus};

const BARE: &str = "containers: [{name: main}]";
const SANDBOX: &str = "{kind: RuntimeClass, metadata: {name: sandbox}, handler: kata, overhead: {podFixed: {cpu: 1}}, \
    scheduling: {nodeSelector: {zone: west}, tolerations: [{key: gpu, operator: Exists}]}}";

fn limits(namespace: &str, fields: &str) -> String {
    format!(
        "{{kind: LimitRange, metadata: {{name: limits, namespace: {namespace}}}, spec: {{limits: [{{{fields}}}]}}}}"
    )
}

fn quota(spec: &str) -> String {
    format!("{{kind: ResourceQuota, metadata: {{name: team}}, spec: {{{spec}}}}}")
}

#[test]
fn a_limit_range_gives_its_namespace_defaults() {
    let web = controller("Deployment", 5, BARE, "");
    for default in ["defaultRequest", "default", "max"] {
        let fields = format!("type: Container, {default}: {{cpu: 3}}");
        assert_eq!(
            ask_with(&[&limits("default", &fields)], &web).placed_replicas(),
            4,
            "{default}"
        );
        assert_eq!(ask_with(&[&limits("other", &fields)], &web).placed_replicas(), 5);
    }
    let own = controller("Deployment", 5, &with_cpus("1"), "");
    assert!(
        ask_with(&[&limits("default", "type: Container, defaultRequest: {cpu: 3}")], &own)
            .all_fit()
    );
}

#[test]
fn a_limit_range_refuses_what_is_out_of_bounds() {
    for (fields, phrase) in [
        ("type: Container, min: {cpu: 3}", "minimum cpu usage per Container is 3"),
        ("type: Container, default: {cpu: 1}", "with the defaults of a LimitRange"),
        ("type: Pod, max: {cpu: 4}", "No limit is specified"),
        (
            "type: Container, default: {cpu: 8}, maxLimitRequestRatio: {cpu: 2}",
            "ratio per Container is 2",
        ),
    ] {
        let answer =
            ask_with(&[&limits("default", fields)], &format!("spec: {{{}}}", with_cpus("2")));
        let why = verdict(&answer);
        assert!(
            answer.is_forbidden && why.contains("is forbidden") && why.contains(phrase),
            "{why}"
        );
    }
}

#[test]
fn a_runtime_class_adds_overhead_a_selector_and_tolerations() {
    let pod =
        |cpus, more| format!("spec: {{runtimeClassName: sandbox, {}, {more}}}", with_cpus(cpus));
    assert_eq!(verdict(&ask_with(&[SANDBOX], &pod("3", ""))), "b gpu");
    assert_eq!(verdict(&ask_with(&[SANDBOX], &pod("3001m", ""))), "b");
    assert!(
        verdict(&ask_with(&[SANDBOX], &pod("1", "nodeSelector: {zone: east}")))
            .contains("conflict")
    );
}

#[test]
fn an_export_that_lacks_a_kind_says_so_and_one_that_lacks_an_object_refuses() {
    let pod = format!("spec: {{runtimeClassName: other, {BARE}}}");
    let unsure = ask(&pod);
    assert!(
        unsure.seats.is_empty() && unsure.warnings.join("").contains("add runtimeclasses"),
        "{unsure:?}"
    );
    let sure = ask_with(&[SANDBOX], &pod);
    assert!(
        verdict(&sure).contains("RuntimeClass \"other\" not found") && sure.warnings.is_empty()
    );
}

#[test]
fn a_quota_stops_the_replica_that_would_exceed_it() {
    let running = format!(
        "{{kind: Pod, metadata: {{name: old}}, spec: {{nodeName: a, {}}}}}",
        with_cpus("1")
    );
    let web = controller("Deployment", 4, &with_cpus("2"), "");
    let answer = ask_with(&[&quota("hard: {requests.cpu: 6}"), &running], &web);
    assert_eq!(answer.placed_replicas(), 2);
    let words = "exceeded quota: team, requested: requests.cpu=2, used: requests.cpu=5, limited: requests.cpu=6";
    assert!(answer.message.unwrap().ends_with(words));
    assert!(
        verdict(&ask_with(&[&quota("hard: {limits.memory: 1Gi}")], &web))
            .contains("must specify limits.memory")
    );
    assert!(ask_with(&[&quota("hard: {pods: 1}, scopes: [BestEffort]")], &web).all_fit());
    assert_eq!(
        ask_with(&[&quota("hard: {pods: 1}, scopes: [NotBestEffort]")], &web).placed_replicas(),
        1
    );
}

#[test]
fn a_stored_pod_waits_for_claims_that_a_quota_refuses() {
    let template = "{apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: cards}, \
        spec: {spec: {devices: {requests: [{name: card, exactly: {deviceClassName: gpu}}]}}}}";
    let why = |status: &str| {
        let pod = format!(
            "{{kind: Pod, metadata: {{name: p, uid: 5d2f, resourceVersion: '7'}}, status: {{{status}}}, \
             spec: {{{BARE}, resourceClaims: [{{name: own, resourceClaimTemplateName: cards}}]}}}}"
        );
        verdict(&ask_with(
            &[template, &quota("hard: {count/resourceclaims.resource.k8s.io: 0}")],
            &pod,
        ))
    };
    assert!(why("").contains("exceeded quota"));
    assert!(
        !why("resourceClaimStatuses: [{name: own, resourceClaimName: p-own}]").contains("quota")
    );
}

#[test]
fn outages_are_tolerated_before_a_runtime_class_adds_its_own_tolerations() {
    let key = "key: node.kubernetes.io/not-ready, effect: NoExecute";
    let node = format!(
        "{{kind: Node, metadata: {{name: z}}, spec: {{taints: [{{{key}}}]}}, status: {{allocatable: {{pods: 1}}}}}}"
    );
    let class = format!(
        "{{kind: RuntimeClass, metadata: {{name: c}}, scheduling: {{tolerations: [{{{key}, value: other}}]}}}}"
    );
    assert_eq!(
        verdict(&ask_with(&[&node, &class], &format!("spec: {{runtimeClassName: c, {BARE}}}"))),
        "a b z"
    );
}

#[test]
fn a_gated_pod_goes_nowhere() {
    let answer = ask(&format!("spec: {{schedulingGates: [{{name: example.com/queue}}], {BARE}}}"));
    assert!(answer.seats.is_empty() && answer.warnings[0].contains("queue): it fits 2 nodes"));
}

#[test]
fn a_controllers_replicas_spread_by_default() {
    // Without spreading, the larger node would take both.
    let large = "{kind: Node, metadata: {name: z, labels: {kubernetes.io/hostname: z}}, \
        status: {allocatable: {cpu: 64, memory: 256Gi, pods: 110}}}";
    assert_eq!(
        nodes(&ask_with(&[large], &controller("Deployment", 2, &with_cpus("100m"), ""))),
        "z a"
    );
}

#[test]
fn a_toleration_may_compare_numbers() {
    let node = "{kind: Node, metadata: {name: spot}, spec: {taints: [{key: sla, value: '950', effect: NoSchedule}]}, \
        status: {allocatable: {pods: 1}}}";
    let pod = |operator, value| {
        format!(
            "spec: {{tolerations: [{{key: sla, operator: {operator}, value: '{value}'}}], {BARE}}}"
        )
    };
    for (operator, value, nodes) in [
        ("Gt", "900", "a b spot"),
        ("Gt", "950", "a b"),
        ("Lt", "999", "a b spot"),
        ("Lt", "900", "a b"),
    ] {
        assert_eq!(verdict(&ask_with(&[node], &pod(operator, value))), nodes, "{operator} {value}");
    }
    assert!(try_workload(&pod("Gt", "high")).is_err());
}

#[test]
fn an_unknown_field_is_a_warning_only_in_what_an_api_server_has_stored() {
    let pod = |metadata| {
        format!(
            "{{kind: Pod, metadata: {{name: p, {metadata}}}, spec: {{quantumLink: true, {BARE}}}}}"
        )
    };
    assert!(try_workload(&pod("")).unwrap_err().contains("quantumLink"));
    let answer = ask(&pod("uid: 5d2f, resourceVersion: '7'"));
    assert!(answer.all_fit() && answer.warnings.join("").contains("quantumLink"), "{answer:?}");
}
