//! What a cluster's pods and controllers add to their specs.

use crate::{ask_with, controller, nodes, verdict, with_cpus};

fn on_a(cpus: &str) -> String {
    format!("spec: {{nodeSelector: {{zone: east}}, {}}}", with_cpus(cpus))
}

#[test]
fn a_pod_that_is_resized_counts_for_the_most_that_it_may_have() {
    let infeasible = "conditions: [{type: PodResizePending, status: 'True', reason: Infeasible}]";
    let deferred = infeasible.replace("Infeasible", "Deferred");
    for (wanted, held, more, free) in
        [(1, 6, "", 2), (6, 1, "", 2), (16, 1, infeasible, 7), (5, 1, &deferred, 3)]
    {
        let pod = format!(
            "{{kind: Pod, metadata: {{name: p}}, spec: {{nodeName: a, {}}}, \
             status: {{containerStatuses: [{{name: main, resources: {{requests: {{cpu: {held}}}}}}}], {more}}}}}",
            with_cpus(&wanted.to_string())
        );
        assert!(ask_with(&[&pod], &on_a(&free.to_string())).all_fit(), "{pod}");
        assert!(!ask_with(&[&pod], &on_a(&format!("{free}001m"))).all_fit(), "{pod}");
    }
}

#[test]
fn a_nominated_pod_keeps_its_room_from_those_that_do_not_outrank_it() {
    let nominee = |priority| {
        let spec = format!("priority: {priority}, {}", with_cpus("7"));
        format!(
            "{{kind: Pod, metadata: {{name: p}}, spec: {{{spec}}}, status: {{nominatedNodeName: a}}}}"
        )
    };
    assert!(verdict(&ask_with(&[&nominee(0)], &on_a("2"))).contains("1 Insufficient cpu"));
    assert_eq!(verdict(&ask_with(&[&nominee(-1)], &on_a("2"))), "a");
    let spec = format!("nodeSelector: {{zone: east}}, {}", with_cpus("400m"));
    let answer = ask_with(&[&nominee(0)], &controller("Deployment", 3, &spec, ""));
    assert_eq!(nodes(&answer), "a a");
    assert!(format!("{:?}", answer.nearest).contains("counting a pod that is nominated there"));
}

fn apart(image: &str, key: &str) -> String {
    format!(
        "containers: [{{name: main, image: {image}}}], affinity: {{podAntiAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: \
         [{{topologyKey: kubernetes.io/hostname, labelSelector: {{matchLabels: {{app: web}}}}, matchLabelKeys: [{key}]}}]}}}}"
    )
}

#[test]
fn a_running_template_keeps_its_hash_and_a_changed_one_gets_another() {
    let spec = |image| apart(image, "pod-template-hash");
    let labels = "labels: {app: web, pod-template-hash: 5f7}";
    let set = format!(
        "{{apiVersion: apps/v1, kind: ReplicaSet, metadata: {{name: web-5f7, {labels}, \
         ownerReferences: [{{kind: Deployment, name: web, controller: true}}]}}, \
         spec: {{template: {{metadata: {{{labels}}}, spec: {{{}, restartPolicy: Always}}}}}}}}",
        spec("old")
    );
    let pod = format!(
        "{{kind: Pod, metadata: {{name: p, {labels}}}, spec: {{nodeName: a, containers: [{{name: main}}]}}}}"
    );
    let web = |image| controller("Deployment", 3, &spec(image), "");
    assert_eq!(nodes(&ask_with(&[&set, &pod], &web("old"))), "b");
    assert_eq!(nodes(&ask_with(&[&set, &pod], &web("new"))), "b a");
    assert!(ask_with(&[&pod], &web("old")).warnings.join("").contains("add replicasets"));
}

#[test]
fn replicas_differ_in_the_labels_that_number_them() {
    let set = |key| controller("StatefulSet", 3, &apart("db", key), "");
    assert!(ask_with(&[], &set("apps.kubernetes.io/pod-index")).all_fit());
    assert_eq!(ask_with(&[], &set("controller-revision-hash")).placed_replicas(), 2);
}

#[test]
fn a_nominees_anti_affinity_counts_only_for_a_pod_that_has_terms() {
    let nominee = format!(
        "{{kind: Pod, metadata: {{name: p}}, spec: {{{}}}, status: {{nominatedNodeName: a}}}}",
        apart("x", "tier")
    );
    let web = |spec: &str| verdict(&ask_with(&[&nominee], &controller("Deployment", 1, spec, "")));
    assert_eq!(web(&apart("x", "tier")), "b");
    assert_eq!(web(&with_cpus("1")), "a b");
}

#[test]
fn a_miscased_kind_is_refused_alike_in_an_export_and_in_a_manifest() {
    let object = "{kind: limitrange, metadata: {name: limits}}";
    let of_export = muster_placement::manifest::read_cluster(object).unwrap_err().to_string();
    assert!(of_export.contains("did you mean \"LimitRange\"?"), "{of_export}");
    assert_eq!(crate::try_workload(object).unwrap_err(), of_export);
}

#[test]
fn a_pod_that_selects_by_its_hash_has_one_without_a_cluster_too() {
    use muster_placement::manifest::{Context, Object, read};
    let hash = |image, is_for_cluster| {
        let text = controller("Deployment", 1, &apart(image, "pod-template-hash"), "");
        let objects = read(&text, Context { is_for_cluster, ..crate::CONTEXT }).unwrap();
        let [Object::Workload(web)] = &objects[..] else { panic!("{objects:?}") };
        let web = muster_placement::Index::default().resolve(web).unwrap();
        web.roles[0].pod.labels()["pod-template-hash"].clone()
    };
    assert_eq!(hash("old", false), hash("old", true));
    assert_ne!(hash("old", false), hash("new", false));
}
