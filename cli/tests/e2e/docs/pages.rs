//! Each page's examples work, most of them on the demo fleet.

use std::fs;

use muster_postgres::Cluster;
use serde_json::json;

use crate::harness::manual::{Desk, examples};
use crate::harness::{Background, Fleet, Machine, Up, eventually, free_address, peer, run};

const GPU_LABEL: &str = "feature.node.kubernetes.io/training";

fn has_tools_for(script: &str) -> bool {
    ["grpcurl", "jq", "buf"]
        .iter()
        .all(|name| !script.contains(&format!("{name} ")) || peer(name).is_some())
}

/// Runs scripts in turn, and gives all that they print.
fn follow(up: &Up, desk: &Desk, scripts: &[String]) -> String {
    let psql = format!("PATH='{}':$PATH", up.psql().parent().unwrap().display());
    let outputs = scripts.iter().filter(|script| has_tools_for(script)).map(|script| {
        run(desk.shell(&format!("{psql}\n{script}")).env("SQL_URL", &up.sql_url), "").ok()
    });
    outputs.collect()
}

fn demo(flags: &str) -> (Up, Desk) {
    let up = Up::demo(flags);
    let desk = Desk::new(&up.server);
    (up, desk)
}

/// Expects a page to have just so many examples, for a test that treats each in its own way.
fn exactly<const N: usize>(examples: Vec<String>) -> [String; N] {
    examples.try_into().expect("this test must learn of the page's new block")
}

/// Runs each `$` line of a transcript. Its output must hold the lines shown, where `...` is any text.
fn replay(up: &Up, desk: &Desk, transcript: &str) {
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    for step in format!("\n{}", transcript.replace("\\\n", "")).split("\n$ ").skip(1) {
        let (command, shown) = step.split_once('\n').unwrap_or((step, ""));
        // 3 says that something does not fit, which a transcript may show.
        let printed = follow(up, desk, &[format!("{command} || [ $? = 3 ]")]);
        let mut rest = &*words(&printed);
        for piece in shown.lines().flat_map(|line| line.split("...")).map(words) {
            rest = rest.split_once(&piece).unwrap_or_else(|| panic!("{piece:?} in {printed}")).1;
        }
    }
}

#[test]
fn the_readme_and_the_tutorial() {
    let (up, desk) = demo("");
    let [tour] = exactly(examples("README.md", "console"));
    replay(&up, &desk, &tour);
    let (up, desk) = demo("");
    let lessons = examples("docs/tutorial.md", "console");
    lessons.iter().for_each(|lesson| replay(&up, &desk, lesson));
}

#[test]
fn the_first_steps_work_on_whatever_machine_this_is() {
    let data = tempfile::tempdir().unwrap();
    let up = Up::start(&mut Up::command(data.path(), ""));
    let desk = Desk::new(&up.server);
    let printed = follow(&up, &desk, &examples("README.md", "sh"));
    assert!(
        printed.contains("1 of 1 node changed") && printed.contains("has room for"),
        "{printed}"
    );

    let [rule] = exactly(examples("docs/tutorial.md", "yaml"));
    desk.write("kernel.yaml", &rule);
    let printed = follow(&up, &desk, &examples("docs/tutorial.md", "sh"));
    assert!(
        printed.contains("1 of 1 node changed") && printed.contains("created, bound to"),
        "{printed}"
    );
}

#[test]
fn the_page_on_the_command() {
    let (up, desk) = demo("");
    follow(&up, &desk, &examples("docs/cli.md", "sh"));
}

#[test]
fn the_page_on_settings() {
    let (up, desk) = demo("");
    assert!(follow(&up, &desk, &examples("docs/settings.md", "sh")).contains("90d -> 1y"));
}

#[test]
fn the_page_on_the_fleet() {
    let (up, desk) = demo("");
    let printed = follow(&up, &desk, &examples("docs/fleet.md", "sh"));
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let [_, outliers] = exactly(examples("docs/fleet.md", "text"));
    assert!(words(&printed).contains(&words(&outliers)), "{printed}");
    assert!(printed.contains("gpu GPU-5d1c7e02 moved from kube04 to kube05"), "{printed}");
}

#[test]
fn the_page_on_the_estate() {
    let (up, desk) = demo("");
    let [nodes, spec] = exactly(examples("docs/estate.md", "yaml"));
    desk.write("racks.csv", &exactly::<1>(examples("docs/estate.md", "csv"))[0]);
    desk.write("nodes.yaml", &nodes);
    let printed = follow(&up, &desk, &examples("docs/estate.md", "sh"));
    assert!(printed.contains("gpu09") && printed.contains("2 machines: 2 met"), "{printed}");

    up.muster_with("apply -f - --yes", &spec).ok();
    let words = |text: &str| text.split_whitespace().collect::<Vec<_>>().join(" ");
    let report = up.muster("spec report hypervisor").exits(3).stdout;
    let [shown] = exactly(examples("docs/estate.md", "text"));
    assert!(words(&report).contains(&words(&shown)), "{report}");
}

#[test]
fn the_page_on_sick_hardware() {
    let (up, desk) = demo("");
    let printed = follow(&up, &desk, &examples("docs/health.md", "sh"));
    assert!(printed.contains("Xid") && printed.contains("still cordoned by network"), "{printed}");
    let [check] = exactly(examples("docs/health.md", "bash"));
    let check = check.replace("/scratch", "/nowhere");
    assert_eq!(run(&mut desk.shell(&check), "").exits(2).stdout, "/nowhere is not mounted\n");
}

#[test]
fn the_page_on_placement() {
    let (up, desk) = demo("");
    follow(&up, &desk, &examples("docs/placement.md", "sh"));

    let [pod] = exactly(examples("docs/placement.md", "yaml"));
    let pod = pod.replace("spec:", "spec:\n  tolerations: [{operator: Exists}]");
    assert!(up.muster_with("place -f - -o name", &pod).ok().starts_with("gpu"));

    desk.write("web.yaml", "{kind: Pod, metadata: {name: web}, spec: {containers: [{name: web}]}}");
    let node = json!({"kind": "Node", "metadata": {"name": "a"}, "status": {"allocatable": {"pods": "9"}}});
    desk.write("export.json", &json!({"kind": "List", "items": [node]}).to_string());
    for line in examples("docs/placement.md", "table") {
        assert!(follow(&up, &desk, &[line.replace("SELECTOR", "pool")]).contains(" fit"), "{line}");
    }
}

#[test]
fn the_pages_on_devices_and_jobs() {
    let (up, desk) = demo("");
    let printed = follow(&up, &desk, &examples("docs/devices.md", "sh"));
    let [tree] = exactly(examples("docs/devices.md", "text"));
    assert!(tree.lines().all(|line| printed.contains(line)), "{printed}");
    assert!(printed.contains("CUDA_VISIBLE_DEVICES=GPU-"), "{printed}");
    let [claim] = exactly(examples("docs/devices.md", "yaml"));
    assert!(up.muster_with("bind -f -", &claim).ok().contains("pod/serve created"));
    assert!(follow(&up, &desk, &examples("docs/jobs.md", "sh")).contains("LARGEST-BLOCK"));
}

#[test]
fn the_page_on_rules() {
    let (up, desk) = demo("--confirm-above 100");
    follow(&up, &desk, &examples("docs/rules.md", "sh"));

    let [rule] = exactly(examples("docs/rules.md", "yaml"));
    desk.write("rule.yaml", &rule);
    desk.write("node.json", &up.muster("get node gpu01 -o json").ok());
    let placeholders = [
        ("--node FILE", "--node node.json"),
        ("FILE", "rule.yaml"),
        ("NODE", "gpu01"),
        ("KEY", GPU_LABEL),
        ("NAME", "training"),
    ];
    for line in examples("docs/rules.md", "table") {
        // There is always a rule to delete, and a version to go back to.
        for version in [&rule.replace("1T", "2T"), &rule] {
            up.muster_with("apply -f -", version).ok();
        }
        let line = placeholders.iter().fold(line, |line, (word, value)| line.replace(word, value));
        let line = format!("muster {}", line.trim_start_matches("muster "));
        let printed = run(&mut desk.shell(&line), "").ok();
        let expected = match line.split(' ').nth(1) {
            Some("eval" | "why" | "describe") => "two-large-gpus",
            _ if line.ends_with("groups") => "",
            _ => "training",
        };
        assert!(printed.contains(expected), "{line}: {printed}");
    }
}

#[test]
fn the_pages_on_the_agent_and_on_reliability() {
    let fleet = Fleet::start();
    let desk = Desk::new(&fleet.address);
    let start = |line: &str| Background::start(&mut desk.shell(&format!("exec {line}")));
    let [watch] = exactly(examples("docs/reliability.md", "sh"));
    let mut watch = start(&watch);
    let [by_agent, by_script] = exactly(examples("docs/agent.md", "sh"));
    let (scans, daemon) = by_agent.trim().rsplit_once('\n').unwrap();
    run(&mut desk.shell(scans), "").ok();
    let _agent = start(daemon);
    watch.wait_for("Ready");
    if has_tools_for(&by_script) {
        run(&mut desk.shell(&by_script), "").ok();
        watch.wait_for("win01");
    }

    let ([features], machine) = (exactly(examples("docs/agent.md", "ini")), Machine::new());
    // The example's expiry must not be this test's.
    machine.write("etc/muster/features.d/example", features.replace("=20", "=29"));
    let _agent = fleet.join("a", &machine);
    let selector = "feature.node.kubernetes.io/rack=r12,example.com/burn-in=true,\
        example.com/on-loan,!feature.node.kubernetes.io/seen-by-rules-only";
    eventually("the file's labels arrive", || fleet.select(selector) == "a");
}

#[test]
fn the_page_on_security() {
    let (postgres, desk) = (Cluster::temporary().unwrap(), Desk::new(&free_address()));
    let shell = |script: &str| {
        let mut shell = desk.shell(script);
        shell.env("MUSTER_DATABASE_URL", postgres.url()).env("MUSTER_STATE_DIR", "state");
        shell
    };
    let [set_up, other_client] = exactly(examples("docs/security.md", "sh"));
    let mut daemons = Vec::new();
    for line in set_up.lines().filter(|line| line.starts_with("muster")) {
        if line.starts_with("muster-aggregator --") || line.starts_with("muster-agent run") {
            daemons.push(Background::start(&mut shell(&format!("exec {line}"))));
            daemons[0].wait_for("serving on");
        } else {
            run(&mut shell(line), "").ok();
        }
    }
    let list = || run(&mut shell("muster get nodes -l rack=r7"), "").ok();
    eventually("the machine reports", || list().contains(" Ready"));
    if has_tools_for(&other_client) {
        assert!(run(&mut shell(&other_client), "").ok().contains("r7"));
    }
}

#[test]
fn the_page_on_sql() {
    let (up, desk) = demo("");
    for query in examples("docs/sql.md", "sql") {
        assert_ne!(up.sql(&query).ok(), "", "{query}");
    }

    let [install] = exactly(examples("docs/sql.md", "sh"));
    fs::create_dir_all(desk.path().join("etc/grafana/provisioning")).unwrap();
    run(&mut desk.shell(&install.replace("sudo ", "").replace(" /", " ./")), "").ok();
    let installed = |path: &str| fs::read_to_string(desk.path().join(path)).unwrap();
    let provider = installed("etc/grafana/provisioning/dashboards/muster.yaml");
    let dashboards = provider.split_once("path: /").unwrap().1.lines().next().unwrap();
    assert!(installed(&format!("{dashboards}/fleet.json")).contains("muster.nodes"));
    let datasource = installed("etc/grafana/provisioning/datasources/muster.yaml");
    let [settings] = exactly(examples("docs/sql.md", "ini"));
    assert_eq!(settings.lines().count(), datasource.matches('$').count());
    for (variable, _) in settings.lines().filter_map(|line| line.split_once('=')) {
        assert!(datasource.contains(&format!("${variable}\n")), "{variable}");
    }
}

#[test]
fn the_page_on_contributing() {
    let fleet = Fleet::start();
    fleet.register(["a"], &json!({"kernel": {"release": "6.1.0"}}));
    let [view] = exactly(examples("CONTRIBUTING.md", "sql"));
    assert_eq!(fleet.sql(&format!("{view} TABLE muster.kernels")), "a|6.1.0");

    let (desk, [release]) = (Desk::new(&fleet.address), exactly(examples("CONTRIBUTING.md", "sh")));
    let descriptor = desk.path().join("proto/released.binpb");
    if has_tools_for(&release) {
        fs::remove_file(&descriptor).unwrap();
        run(&mut desk.shell(&release), "").ok();
        assert!(descriptor.exists());
    }
}

/// The crate `pci-ids` fetches with curl, which must refuse before it connects.
#[test]
fn the_page_on_running() {
    let [go_offline] = exactly(examples("docs/running.md", "sh"));
    let desk = Desk::new(&free_address());
    if peer("curl").is_some() {
        let script = format!("{go_offline}CURL_HOME=$offline curl https://127.0.0.1:7447");
        run(desk.shell(&script).env("TMPDIR", desk.path()), "").fails(1, &["\"https\""]);
    }
}
