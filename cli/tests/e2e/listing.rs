//! `get nodes` and `describe node`.

use std::process::Stdio;

use serde_json::json;

use crate::harness::{Fleet, Machine, offline, peer, run};

/// The words of each line.
fn rows(table: &str) -> Vec<Vec<&str>> {
    table.lines().map(|line| line.split_whitespace().collect()).collect()
}

#[test]
fn tables_follow_kubectl() {
    let fleet = Fleet::of(&["a", "b"]);
    fleet.promise("a", 3600, &serde_json::json!({"system": {"os": "linux"}}));
    fleet.muster("label node a example.com/size=Large cores=32").ok();

    let table = fleet.muster("get nodes -L example.com/size").ok();
    assert_eq!(rows(&table)[0], ["NAME", "STATUS", "CPUS", "MEMORY", "TAINTS", "AGE", "SIZE"]);
    assert_eq!(rows(&table)[1][..5], ["a", "Ready", "4", "8Gi", "0"]);
    assert_eq!(table.find("SIZE"), table.lines().nth(1).unwrap().find("Large"));

    let bare = fleet.muster("get no b --no-headers --show-labels").ok();
    assert!(bare.starts_with("b ") && bare.contains("kubernetes.io/hostname=b"), "{bare}");
    assert_eq!(fleet.muster("get node/b node/a -oname").ok(), "b\na\n");
    assert_eq!(fleet.select("cores>=32"), "a");
    assert_eq!(fleet.select("!cores"), "b");
    let columns = fleet.muster("get nodes -o custom-columns=N:.name,C:metadata.labels.cores").ok();
    assert_eq!(rows(&columns), [["N", "C"], ["a", "32"], ["b", "<none>"]]);

    let nothing = fleet.muster("get nodes -l absent").exits(0);
    assert_eq!(
        (&*nothing.stdout, &*nothing.stderr),
        ("", "warning: no node has a label \"absent\"\nNo nodes found.\n")
    );
    let partly = fleet.muster("get nodes a ghost b -o name").exits(1);
    assert!(partly.stdout == "a\nb\n" && partly.stderr.contains("ghost"), "{partly:?}");
    fleet.muster("get nodes -l 'a in ('").fails(1, &["selector"]);
}

#[test]
fn json_and_yaml_hold_the_same_nodes() {
    let fleet = Fleet::of(&["a", "b"]);
    fleet.muster("label node a fast=true").ok();
    let node = fleet.node("a");
    assert_eq!((&node["name"], &node["taints"]), (&json!("a"), &json!([])));
    assert_eq!(node["inventory"]["memory"]["totalBytes"], "8589934592");

    let list = fleet.muster("get nodes -o json").json();
    assert_eq!(list["nodes"][0], node);
    assert_eq!(fleet.muster("get nodes a b -o json").json()["nodes"], list["nodes"]);
    assert_eq!(fleet.muster("get nodes -l absent -o json").json()["nodes"], json!([]));
    assert!(
        fleet.muster("get nodes --no-inventory -o json").json()["nodes"][0]["inventory"].is_null()
    );

    let yaml = fleet.muster("get nodes -o yaml").ok();
    assert!(yaml.contains("fast: \"true\""), "{yaml}");
    let documents = muster_model::yaml::parse(&yaml).unwrap();
    assert_eq!(documents.len(), 1);
    assert_eq!(yaml.matches("\n- name: ").count(), 2);
}

#[test]
fn jsonpaths_written_for_kubectl_print_the_same() {
    let fleet = Fleet::of(&["a", "b"]);
    fleet.muster("taint node a k=v:NoSchedule").ok();
    fleet.muster("label node a x.io/size=Large").ok();
    let path = |target: &str, template: &str| {
        run(fleet.command(&format!("get {target}")).arg(format!("-ojsonpath={template}")), "").ok()
    };
    assert_eq!(path("nodes", "{.items[*].metadata.name}"), "a b");
    assert_eq!(path("nodes", "{.nodes[*].inventory.cpu.threads}"), "4 4");
    assert_eq!(path("nodes", "{.items[?(@.spec.taints)].metadata.name}"), "a");
    assert_eq!(
        path("nodes", r#"{.items[*].status.conditions[?(@.type=="Ready")].status}"#),
        "True True"
    );

    let same_node = json!({
        "apiVersion": "v1",
        "kind": "Node",
        "metadata": {"name": "a", "labels": fleet.node("a")["labels"]},
        "spec": {"taints": [{"key": "k", "value": "v", "effect": "NoSchedule"}]},
    });
    for template in [
        "{.metadata.labels}",
        "{.spec.taints}",
        r"{.metadata.labels.x\.io/size}|{.metadata.labels['x\.io/size']}|{.metadata.absent}",
        r#"{range .spec.taints[*]}{.key}{"\t"}{.effect}{"\n"}{end}"#,
        "{.spec.taints[?(@.effect=='NoSchedule')].key} {.spec.taints[-1:]['key','value']}",
    ] {
        let Some(mut kubectl) = peer("kubectl") else { return };
        kubectl.args(["annotate", "--local", "-f-", "x=y", &format!("-ojsonpath={template}")]);
        assert_eq!(path("node a", template), run(&mut kubectl, &same_node.to_string()).ok());
    }
}

#[test]
fn a_list_spans_pages_and_a_closed_pipe_ends_it_quietly() {
    let fleet = Fleet::start();
    let names: Vec<_> = (0..520).map(|number| format!("n{number:03}")).collect();
    fleet.register(&names, &json!({"system": {}}));
    assert_eq!(fleet.select(""), names.join(" "));
    assert_eq!(fleet.muster("get nodes -o json").json()["nodes"].as_array().unwrap().len(), 520);

    let mut command = fleet.command("get nodes -o json");
    let mut child = command.stdout(Stdio::piped()).stderr(Stdio::piped()).spawn().unwrap();
    drop(child.stdout.take());
    let output = child.wait_with_output().unwrap();
    assert_eq!((output.status.code(), output.stderr), (Some(0), vec![]));

    let full = std::fs::File::create("/dev/full").unwrap();
    assert_eq!(fleet.command("get nodes").stdout(full).output().unwrap().status.code(), Some(1));
}

#[test]
fn describe_and_wide_show_the_hardware() {
    let fleet = Fleet::start();
    let machine = Machine::new().nic("eth0", 2500).disk("nvme0n1", 512_000_000_000);
    let _agent = fleet.join("a", &machine.pci("0302", "10de", "2330"));
    fleet.muster("taint node a k=v:NoSchedule --reason 'fan noise'").ok();

    let wide = fleet.muster("get nodes -o wide").ok();
    for fact in ["amd64", "Test CPU", "H100", "2.5G", "512GB", "6.1.0-test"] {
        assert!(wide.contains(fact), "{fact} is not in:\n{wide}");
    }
    let page = fleet.muster("describe node a").ok();
    for row in [
        &["k=v:NoSchedule", "operator"][..],
        &["kubernetes.io/arch=amd64", "built-in"],
        &["eth0", "ethernet", "up", "2.5G"],
        &["nvme0n1", "512GB"],
        &["cpu", "4", "0", "4", "0"],
    ] {
        assert!(rows(&page).iter().any(|line| line.starts_with(row)), "{row:?} is not in:\n{page}");
    }
    assert!(page.contains("AVX2") && page.contains("+taint k=v:NoSchedule (fan noise)"), "{page}");
    assert!(fleet.muster("describe nodes -l kubernetes.io/os").ok().starts_with("Name:"));
}

#[test]
fn a_nodes_text_cannot_drive_the_terminal() {
    let fleet = Fleet::start();
    fleet.register(["a"], &json!({"cpu": {"modelName": "x\u{1b}[2J\ny", "flags": ["\u{1b}"]}}));
    for command in
        ["get nodes -o wide", "describe node a", "get node a -o yaml", "get nodes -o json"]
    {
        assert!(!fleet.muster(command).ok().contains('\u{1b}'), "{command}");
    }
}

#[test]
fn wrong_usage_exits_with_2_and_says_what_is_right() {
    for (arguments, advice) in [
        ("get nods", "did you mean"),
        ("get nodes -o xml", "jsonpath="),
        ("get nodes -o jsonpath={.items", "} is missing"),
        ("get node a -l x", "not both"),
        ("label node a", "size=Large"),
        ("label a x=y", "`node`"),
        ("label node x=y", "--all"),
        ("label node a x=y b", "names come first"),
        ("taint nodes -l '' k:NoExecute", "--all"),
        ("cordon a --all", "one of"),
        ("delete nodes", "--all"),
    ] {
        offline(arguments, "").fails(2, &[advice]);
    }
    assert!(offline("completion bash", "").ok().contains("--show-labels"));
}
