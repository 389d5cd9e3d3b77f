//! Placing and binding from the command line.

use std::fs;

use serde_json::{Value, json};

use crate::harness::{Background, Fleet, program, run, shared};

const MYSQL: &str = "
apiVersion: v1
kind: Service
metadata: {name: mysql}
---
apiVersion: apps/v1
kind: Deployment
metadata: {name: mysql}
spec:
  selector: {matchLabels: {app: mysql}}
  template:
    metadata: {labels: {app: mysql}}
    spec:
      containers: [{name: mysql, image: mysql}]
      nodeSelector: {size: Large}
";

fn pod(name: &str, app: &str, spec: &str) -> String {
    format!(
        "---\napiVersion: v1\nkind: Pod\nmetadata: {{name: {name}, labels: {{app: {app}}}}}\n\
         spec:\n  containers: [{{name: main, image: {app}}}]\n  {spec}\n"
    )
}

/// `NAME@NODE` for each pod of an app, from the table.
fn nodes_of(fleet: &Fleet, app: &str) -> String {
    let table = fleet.muster(&format!("get pods -l app={app} -o wide")).ok();
    let rows: Vec<Vec<_>> = table.lines().map(|line| line.split_whitespace().collect()).collect();
    let node = |row: &[&str]| {
        row[rows[0].iter().position(|heading| *heading == "NODE").unwrap()].to_owned()
    };
    rows.iter().skip(1).map(|row| format!("{}@{}", row[0], node(row))).collect::<Vec<_>>().join(" ")
}

fn json_lines(text: &str) -> Vec<Value> {
    text.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

#[test]
fn a_scheduling_tutorial_runs_with_muster_in_place_of_kubectl() {
    let fleet = Fleet::of(&["kube01", "kube02", "kube03"]);
    let apply = |manifest: &str| fleet.muster_with("apply -f -", manifest);
    apply(MYSQL).fails(3, &["skipped Service/mysql", "0/3 nodes are available"]);
    fleet.muster("label node kube03 size=Large").ok();
    assert_eq!(apply(MYSQL).ok(), "deployment/mysql created, bound to kube03\n");
    assert_eq!(nodes_of(&fleet, "mysql"), "mysql-0@kube03");
    fleet.muster_with("delete -f -", MYSQL).ok();

    apply(&pod("mysql", "mysql", "nodeName: kube02")).ok();
    assert_eq!(nodes_of(&fleet, "mysql"), "mysql@kube02");
    fleet.muster("delete pod mysql").ok();

    let term = "{topologyKey: kubernetes.io/hostname, labelSelector: {matchLabels: {app: cache}}}";
    let near = format!(
        "affinity: {{podAffinity: {{requiredDuringSchedulingIgnoredDuringExecution: [{term}]}}}}"
    );
    let pair = pod("cache", "cache", "nodeSelector: {size: Large}") + &pod("mysql", "mysql", &near);
    fleet.muster_with("apply --dry-run -f -", &pair).ok();
    assert_eq!(nodes_of(&fleet, "mysql"), "");
    apply(&pair).ok();
    assert_eq!(nodes_of(&fleet, "mysql"), "mysql@kube03");
    fleet.muster("delete pods --all --yes").ok();

    fleet.muster("taint node kube03 db=only:NoSchedule").ok();
    apply(MYSQL).fails(3, &["tainted db=only:NoSchedule"]);
    apply(&format!("{MYSQL}      tolerations: [{{key: db, value: only}}]\n")).ok();
    assert_eq!(nodes_of(&fleet, "mysql"), "mysql-0@kube03");
    assert!(fleet.muster("describe node kube03").ok().contains("mysql-0"));

    fleet.muster("label node kube03 size-").ok();
    assert!(fleet.muster("get violations").ok().contains("wanted size=Large; found no label size"));
    fleet.muster("delete deployment mysql").ok();
    fleet.muster("get pod mysql-0").fails(1, &["not found"]);
}

#[test]
fn a_refused_workload_binds_nothing_and_stops_no_other_answer() {
    let fleet = Fleet::of(&["a"]);
    let manifest = pod("good", "x", "")
        + &pod("bad", "x", "nodeSelector: Large")
        + &pod("big", "x", "nodeName: b");
    fleet.muster_with("bind -f -", &manifest).fails(1, &["<stdin>:14:3: spec.nodeSelector"]);
    assert_eq!(nodes_of(&fleet, "x"), "");

    let answers = json_lines(&fleet.muster_with("place -f - -o json", &manifest).exits(1).stdout);
    assert_eq!(
        (&answers[0]["candidates"][0]["node"], answers[0].get("error")),
        (&json!("a"), None)
    );
    assert_eq!(
        (&answers[1]["workload"], answers[1].as_object().unwrap().len()),
        (&json!("bad"), 2)
    );
    assert_eq!(answers[2]["feasibleCount"], 0);
}

#[test]
fn quick_questions_count_what_is_bound() {
    let fleet = Fleet::of(&["a", "b"]);
    let mut watch = Background::start(&mut fleet.command("get bindings -w"));
    let question =
        "-l 'muster/cpu-cores>1' --request cpu=3 --replicas 2 --spread-by kubernetes.io/hostname";
    assert!(fleet.muster(&format!("place {question}")).ok().contains("Replicas go to a, b"));
    fleet.muster("bind --name held --request cpu=2 --node b --lease 1h -n shop").ok();
    watch.wait_for("held-0");
    let report = fleet.muster(&format!("place {question} --explain")).exits(3).stdout;
    assert!(
        report.contains("1 of 2 replicas fit") && report.contains("found 2 free of 4"),
        "{report}"
    );
    fleet.muster(&format!("bind --name more {question}")).fails(3, &["Insufficient cpu"]);
    fleet.muster("delete binding held").fails(1, &["in namespace shop"]);

    let hardware = "{feature: system.name, matchExpressions: {nodename: {op: In, value: [b]}}}";
    assert_eq!(fleet.muster(&format!("place --match-features '{hardware}' -o name")).ok(), "b\n");
    fleet.muster("place").fails(2, &["say what to place"]);
}

#[test]
fn an_export_is_asked_without_a_server() {
    let node = json!({"kind": "Node", "metadata": {"name": "n"}, "status": {"allocatable": {"cpu": 2, "pods": 9}}});
    let export = json!({"kind": "List", "items": [node]}).to_string();
    let ask = |cpu| {
        run(
            &mut program("muster", &format!("place --cluster - --request cpu={cpu} -o json")),
            &export,
        )
    };
    assert_eq!(ask(2).json()["assignments"][0]["node"], "n");
    assert!(ask(3).exits(3).stdout.contains("0/1 nodes are available: 1 Insufficient cpu."));
}

#[test]
fn recorded_queries_get_the_recorded_nodes_offline() {
    let Some(cases) = shared("placement/cases") else { return };
    for case in fs::read_dir(cases).unwrap().map(|entry| entry.unwrap().path()) {
        let queries = json_lines(&fs::read_to_string(case.join("queries.jsonl")).unwrap());
        let pods: Vec<_> = queries.iter().map(|query| query["pod"].to_string()).collect();
        let mut command = program("muster", "place -f - --limit 0 -o json --cluster");
        let answers =
            json_lines(&run(command.arg(case.join("cluster.json")), &pods.join("\n")).stdout);
        assert_eq!(answers.len(), queries.len());
        for (answer, query) in answers.iter().zip(&queries).filter(|(_, q)| q["invalid"].is_null())
        {
            let candidates = answer["candidates"].as_array().unwrap();
            let mut nodes: Vec<_> = candidates.iter().map(|it| it["node"].as_str()).collect();
            nodes.sort();
            assert_eq!(json!(nodes), query["feasible"], "{query}");
            assert_eq!(answer["message"], query["message"].as_str().unwrap_or_default());
            for candidate in candidates.iter().filter(|_| nodes.len() > 1) {
                let mut scores = candidate["scores"].clone();
                scores["total"] = candidate["score"].clone();
                assert_eq!(scores, query["scores"][candidate["node"].as_str().unwrap()], "{query}");
            }
        }
    }
}

#[test]
fn binding_again_renews_a_lease_until_it_is_ended_by_name() {
    let fleet = Fleet::of(&["a"]);
    let bind = |flags: &str| fleet.muster(&format!("bind --name web --request cpu=1 {flags}")).ok();
    let end = || fleet.muster("get pods -o jsonpath={.items[0].leaseExpireTime}").ok();
    bind("--lease 1h");
    let first = end();
    assert!(bind("").contains("unchanged"));
    assert!(end() > first, "{:?} after {first}", end());
    bind("--replicas 2");
    assert_ne!(end(), "");
    assert!(bind("--replicas 2 --no-lease").contains("configured"));
    assert_eq!(end(), "");
}
