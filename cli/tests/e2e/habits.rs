//! What kubectl's users expect of every command.

use std::io;
use std::process::Command;

use serde_json::json;

use crate::harness::{Fleet, Up, helps, offline, on_terminal, program, run};

const PROGRAMS: [&str; 3] = ["muster", "muster-agent", "muster-aggregator"];
const WEB: &str = "{kind: Deployment, metadata: {name: web, namespace: shop}, \
    spec: {replicas: 2, template: {spec: {containers: [{name: web}]}}}}";
const RULE: &str = "{apiVersion: nfd.k8s-sigs.io/v1alpha1, kind: NodeFeatureRule, \
    metadata: {name: x}, spec: {rules: [{name: r, labels: {x: z}}]}}";

/// The exit code, when nobody reads standard output or standard error.
fn unread(command: &mut Command) -> Option<i32> {
    let (_, writer) = io::pipe().unwrap();
    command.stdout(writer.try_clone().unwrap()).stderr(writer).status().unwrap().code()
}

#[test]
fn every_help_of_every_program_has_an_example() {
    for name in PROGRAMS {
        let helps = helps(name);
        assert!(helps.len() > 2, "{name}");
        for (command, help) in helps {
            let (_, examples) = help.split_once("\nExample").expect(&command);
            assert!(examples.contains(&command), "{help}");
        }
    }
}

#[test]
fn a_closed_pipe_changes_no_exit_code() {
    for name in PROGRAMS {
        for command in helps(name).into_keys() {
            let mut help = program(name, &format!("{} --help", &command[name.len()..]));
            assert_eq!(unread(help.env("MUSTER_TYPO", "1")), Some(0), "{command}");
        }
    }
    assert_eq!(unread(&mut program("muster-agent", "scan -o json")), Some(0));
    assert_eq!(unread(&mut program("muster-aggregator", "init --database-url nonsense")), Some(1));

    let up = Up::demo("");
    let lines = "get all|get nodes -o yaml|get nodes -w|describe nodes|history kube04|outliers|\
        compare kube04 gpu01|cpu-baseline|why gpu01 gpu|place --request cpu=1|label nodes --all a=b|\
        bind --name a --request cpu=1|delete deploy a|accept --all|whoami|version|api-resources|\
        completion bash";
    for line in lines.split('|') {
        assert_eq!(
            unread(program("muster", line).env("MUSTER_SERVER", &up.server)),
            Some(0),
            "{line}"
        );
    }
}

#[test]
fn colour_is_for_terminals_that_want_it() {
    for line in ["--help", "get nonsense"] {
        let piped = offline(line, "");
        assert!(!(piped.stdout + &piped.stderr).contains('\x1b'));
        for (no_color, is_coloured) in [("", true), ("1", false)] {
            let Some(mut terminal) = on_terminal(line) else { return };
            let shown = run(terminal.env("NO_COLOR", no_color), "").stdout;
            assert_eq!(shown.contains('\x1b'), is_coloured, "{shown}");
        }
    }
}

#[test]
fn what_muster_lacks_gets_advice() {
    offline("drain a", "").fails(2, &["muster cordon"]);
    offline("get nodes --context x", "").fails(2, &["--server"]);
    offline("apply rules.yaml", "").fails(2, &["after -f"]);
    offline("apply -f https://localhost/rules.yaml", "").fails(1, &["-f -"]);
    offline("get", "").fails(2, &["such as nodes"]);
    offline("describe kube04", "").fails(2, &["api-resources"]);
    offline("get nodes --node a", "").fails(2, &["muster get node NAME"]);
    offline("get pods --field-selector status.phase=Running", "").fails(2, &["spec.nodeName"]);
    offline("get nodes,rules -o json", "").fails(2, &["one type"]);
    offline("label node a size=“Large”", "").fails(1, &["typographic quotes"]);
    offline("compare a", "").fails(2, &["NODE NODE"]);
    offline("-l a=b get nodes", "").fails(2, &["flags go after it"]);
    offline("get events", "").fails(2, &["muster history"]);
    offline("list nodes", "").fails(2, &["muster get nodes"]);
    offline("describe node a -o yaml", "").fails(2, &["muster get"]);
    offline("describe classes", "").fails(2, &["muster get classes -o yaml"]);
    offline("get nodes,typo", "").fails(2, &["unknown type"]);
    offline("rollback nic-speed", "").fails(2, &["muster rollback rule NAME"]);
    offline("revoke kube04", "").fails(2, &["muster revoke node NAME"]);
    offline("eval --node kube04", "").fails(1, &["muster get node NAME -o json"]);
    offline("eval --node -", "name: a\ninventory: {}").fails(1, &["-o json"]);
    offline("place -f -", RULE).fails(1, &["`muster apply` stores it"]);
    assert!(offline("api-resources", "").ok().contains("nodefeaturerules"));
}

#[test]
fn completion_offers_what_help_lists() {
    let script = offline("completion fish", "").ok();
    assert!(script.contains("cpu-baseline") && script.contains("-l token-file"));
    assert!(!script.contains("up-agent"));
}

#[test]
fn a_set_server_does_not_show_in_usage() {
    offline("", "").fails(2, &["Commands:"]);
    offline("token", "").fails(2, &["Commands:"]);
    offline("apply", "").fails(2, &["Usage: muster apply --filename <FILE>\n"]);
}

#[test]
fn version_adds_the_aggregators_if_one_answers() {
    const VERSION: &str = env!("CARGO_PKG_VERSION");
    let alone = offline("version", "").exits(0);
    assert_eq!(alone.stdout, format!("muster {VERSION}\n"));
    assert!(alone.stderr.contains("cannot reach"));
    assert_eq!(offline("version --client", "").stderr, "");
    let both = json!({"version": VERSION, "aggregatorVersion": VERSION});
    assert_eq!(Fleet::start().muster("version -o json").json(), both);
}

#[test]
fn the_sites_address_is_told_from_the_aggregators() {
    let up = Up::demo("");
    up.muster(&format!("get nodes --server {}", up.site)).fails(1, &["site", "--listen"]);
}

#[test]
fn a_file_names_what_to_get_and_describe() {
    let fleet = Fleet::of(&["a"]);
    let both = format!("{RULE}\n---\n{WEB}");
    fleet.muster_with("get -f -", &both).fails(1, &["\"x\" not found", "shop/Deployment/web"]);
    fleet.muster_with("apply -f -", &both).ok();
    fleet.muster_with("apply -f -", &WEB.replace("shop", "other")).ok();
    assert_eq!(fleet.muster_with("get -f - -o name", &both).ok(), "x\nweb-0\nweb-1\n");
    let pages = fleet.muster_with("describe -f -", &both).ok();
    assert!(
        pages.contains("NodeFeatureRule") && pages.contains("shop") && !pages.contains("other")
    );
    fleet.muster_with("get nodes -f -", WEB).fails(2, &["--filename"]);

    assert!(fleet.muster("describe pods -n shop -A").ok().contains("other"));
    fleet.muster("delete deploy web -A").fails(2, &["--all"]);
    assert_eq!(fleet.muster("delete deploy --all -A --yes").ok().lines().count(), 2);
}

#[test]
fn lists_are_sorted_filtered_and_combined() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    let names = |line: &str| fleet.muster(&format!("{line} -o name")).ok().replace('\n', " ");
    for (node, size) in [("a", "1Gi"), ("b", "900Mi")] {
        assert_eq!(names(&format!("label node {node} size={size}")), format!("{node} "));
    }
    assert_eq!(names("get nodes --sort-by .metadata.labels.size"), "c b a ");
    assert!(fleet.muster("get nodes --sort-by .typo").exits(0).stderr.contains("--sort-by"));
    assert_eq!(fleet.muster("cordon node b -o json").json()["nodes"][0]["name"], "b");
    assert_eq!(names("get nodes --field-selector spec.unschedulable=true"), "b ");
    assert_eq!(names("get no --field-selector spec.unschedulable==false,metadata.name!=a"), "c ");
    assert_eq!(names("get node a --field-selector spec.unschedulable=true"), "");
    fleet.muster("get nodes --field-selector spec.nodeName=a").fails(2, &["metadata.name"]);
    assert_eq!(names("get node x --ignore-not-found --request-timeout 0"), "");
    assert_eq!(names("get node x a --ignore-not-found --request-timeout 30"), "a ");
    fleet.muster("get node kube04").fails(1, &["not found; `muster get nodes`"]);

    assert_eq!(fleet.muster_with("apply -f - -o name", WEB).ok(), "web\n");
    assert_eq!(names("get nodes,deployments.apps"), "a b c web-0 web-1 ");
    assert_eq!(names("-n shop get pods"), "web-0 web-1 ");
    assert_eq!(names("-n other get pods"), "");
    assert_eq!(names("-n other get pods -A"), "web-0 web-1 ");
    assert!(fleet.muster("describe pod web-0 -n shop").ok().contains("deployment/web"));
    fleet.muster("describe pod web-0 -n other").fails(1, &["not found"]);
    assert!(fleet.muster_with("place -f - -o yaml", WEB).ok().starts_with("---\nworkload: web"));
    assert_eq!(names("-n shop delete deploy web"), "web ");
    assert_eq!(fleet.muster("history node a -o json").ok(), fleet.muster("history a -o json").ok());
    assert_eq!(fleet.muster("why node a size").ok(), fleet.muster("why node/a size").ok());
}
