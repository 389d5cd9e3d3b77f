//! Applying, explaining and taking back rules.

use muster_proto::v1::rule_service_client::RuleServiceClient;
use muster_proto::v1::{ApplyRulesRequest, DeleteRulesRequest, ListRulesRequest};
use serde_json::{Value, json};
use tonic::Code;

use crate::harness::*;

const PREFIX: &str = "feature.node.kubernetes.io/";
const FOUR_THREADS: &str = "matchFeatures: [{feature: cpu.info, matchExpressions: {threads: 4}}]";

/// An object with one rule, which has these fields.
fn rule(name: &str, fields: &str) -> String {
    format!(
        "apiVersion: nfd.k8s-sigs.io/v1alpha1\nkind: NodeFeatureRule\nmetadata: {{name: {name}}}\n\
         spec:\n  rules:\n  - {{name: r, {fields}}}\n---\n"
    )
}

fn having(fleet: &Fleet, label: &str) -> String {
    let query = format!(
        "SELECT count(*) FROM muster.node_labels WHERE key || '=' || value = '{PREFIX}{label}'"
    );
    fleet.sql(&query)
}

#[test]
fn a_rule_is_previewed_applied_explained_and_listed() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    let file = rule("small", &format!("labels: {{small: true}}, {FOUR_THREADS}"))
        + &rule(
            "big",
            "labels: {big: true}, matchFeatures: [{feature: cpu.info, matchExpressions: {threads: 64}}]",
        )
        + &rule("typo", "matchFeatures: [{feature: cpu.inf}]");
    let preview = fleet.muster_with("apply -f - --dry-run", &file).exits(0);
    assert!(preview.stdout.contains("+small on 3 nodes (a, b, c)"), "{}", preview.stdout);
    for warning in ["no node matches big/r, typo/r", "<stdin>:20:", "did you mean \"cpu.info\"?"] {
        assert!(preview.stderr.contains(warning), "{}", preview.stderr);
    }
    assert_eq!(fleet.muster("get rules -o name").ok(), "");
    let speeds = include_str!("../../../deploy/rules/nic-speed.yaml");
    assert_eq!(
        fleet.muster_with("apply -f - --dry-run", speeds).exits(0).stderr,
        "warning: no node matches nic-speed/network-10M and 11 like it\n"
    );

    assert!(fleet.muster_with("apply -f -", &file).ok().starts_with("rule/small created\n"));
    assert_eq!(having(&fleet, "small=true"), "3");
    assert_eq!(fleet.muster("get rule small -o jsonpath={.status.nodeCount}").ok(), "3");
    assert!(fleet.muster("why a small").ok().contains("from rule:small/r"));
    assert!(fleet.muster("why a big").ok().contains(r#"wanted threads In ["64"], actual: "4""#));
    for listing in ["get rules -o yaml", "get rules -o json", "get rule small -o yaml"] {
        let again = fleet.muster_with("apply -f -", &fleet.muster(listing).ok()).ok();
        assert!(again.lines().all(|line| line.ends_with(" unchanged")), "{again}");
    }
    let node = fleet.muster("get node a -o json").ok();
    assert_eq!(
        offline("eval --node - -o json", &node).json()["labels"]["kubernetes.io/hostname"],
        "a"
    );
}

#[test]
fn one_bad_rule_stops_the_file_and_a_forced_one_shows_its_failures() {
    let fleet = Fleet::of(&["a"]);
    let bad = "matchFeatures: [{feature: cpu.info, matchExpressions: {cores: {op: InRegexp, value: '('}}}]";
    let file = rule("good", "labels: {a: b}") + &rule("bad", bad);
    fleet.muster_with("apply -f -", &file).fails(1, &["<stdin>:13:", "invalid pattern", "--force"]);
    fleet.muster_with("apply -f -", &file.replace("Rule\n", "Rules\n")).fails(1, &["did you mean"]);
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.rules"), "0");

    fleet.muster_with("apply -f - --force", &file).ok();
    assert_eq!(
        fleet.sql("SELECT node, object, rule, dropped FROM muster.rule_problems"),
        "a|bad|r|f"
    );
    for command in ["describe rule bad", "describe node a"] {
        assert!(fleet.muster(command).ok().contains("cores: invalid pattern"), "{command}");
    }
}

#[test]
fn a_disruptive_change_needs_confirming_and_can_be_rolled_back() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    let pod = "{kind: Pod, metadata: {name: web}, spec: {containers: [{name: c, image: i}], nodeSelector: {feature.node.kubernetes.io/tier: one}}}";
    let first = rule("tier", "labels: {tier: one}") + pod;
    fleet.muster_with("apply -f -", &first).ok();
    let read_earlier = fleet.muster("get rule tier -o yaml").ok();

    let second = rule("tier", "labels: {tier: two}, taints: [{key: a.io/t, effect: NoSchedule}]");
    let shown = [
        "+taint a.io/t:NoSchedule on 3 nodes",
        "~tier: one -> two",
        "breaks default/Pod/web",
        "--yes",
    ];
    fleet.muster_with("apply -f -", &second).fails(1, &shown);
    fleet.muster("delete rule tier").fails(1, &["-tier=one on 3 nodes"]);
    assert_eq!(having(&fleet, "tier=one"), "3");

    fleet.muster_with("apply -f - --yes --reason 'new tier'", &second).ok();
    let change = "SELECT DISTINCT old_value, cause, reason FROM muster.label_changes WHERE new_value = 'two'";
    assert_eq!(fleet.sql(change), "one|rule|configured tier: new tier");
    fleet
        .muster_with("apply -f - --yes", &read_earlier)
        .fails(1, &["has changed since it was read"]);

    assert!(fleet.muster("rollback rule tier --yes").ok().contains("rolled back to version 1"));
    fleet.muster_with("delete -f - --yes", &first).ok();
    assert_eq!(
        (having(&fleet, "tier=one"), fleet.muster("get bindings -o name").ok()),
        ("0".into(), "".into())
    );
    fleet.muster("rollback rule tier --to-version 9").fails(1, &["those kept are 1, 2, 3"]);
    fleet.muster("rollback rule tier").ok();
    assert_eq!(having(&fleet, "tier=one"), "3");
    let versions =
        "SELECT max(version), count(manifest), max(changed_at) <= now() FROM muster.rule_versions";
    assert_eq!(fleet.sql(versions), "5|4|t");
}

#[test]
fn lifting_taints_and_breaking_bindings_need_confirming() {
    let fleet = Fleet::of(&["a", "b", "c"]);
    fleet.muster("bind --name web -l '!x.io/old' --request cpu=3 --replicas 3").ok();
    let labelling = rule("old", "labels: {x.io/old: true}");
    fleet
        .muster_with("apply -f -", &labelling)
        .fails(1, &["breaks default/Deployment/web", "--yes"]);

    let fence = |fields: &str| {
        rule("fence", &format!("taints: [{{key: x.io/broken, effect: NoSchedule}}], {fields}"))
    };
    fleet.muster_with("apply -f - --yes", &fence(FOUR_THREADS)).ok();
    let lifted = ["-taint x.io/broken:NoSchedule on 3 nodes", "--yes"];
    fleet.muster("delete rule fence").fails(1, &lifted);
    fleet.muster_with("apply -f -", &fence(&FOUR_THREADS.replace('4', "5"))).fails(1, &lifted);
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.node_taints"), "3");
}

#[test]
fn a_group_may_share_a_rules_name_and_settings_are_flags() {
    let fleet = Fleet::with_flags("--confirm-above 0 --cpuid-whitelist SSE2,AVX");
    fleet.register(["a"], &json!({"cpu": {"threads": 4, "flags": ["AVX2", "SSE2"]}}));
    assert_eq!(
        [having(&fleet, "cpu-cpuid.SSE2=true"), having(&fleet, "cpu-cpuid.AVX2=true")],
        ["1", "0"]
    );
    let group = rule("x", FOUR_THREADS)
        .replace("Rule\n", "Group\n")
        .replace("rules:", "featureGroupRules:");
    let outputs = "labels: {x: y}, annotations: {note: a b}, extendedResources: {slots: 2k}";
    fleet.muster_with("apply -f -", &(rule("x", outputs) + &group)).ok();
    let given = "SELECT name, value, quantity FROM muster.node_groups, muster.node_annotations, muster.node_extended_resources";
    assert_eq!(fleet.sql(given), "x|a b|2k");
    fleet.muster("delete rule x").fails(1, &["--yes"]);
    fleet.muster("delete group x").ok();
    assert_eq!(
        fleet.sql("SELECT name, kind, manifest -> 'metadata' ->> 'name' FROM muster.rules"),
        "x|NodeFeatureRule|x"
    );
}

#[test]
fn a_selector_finds_the_group_and_not_the_rule_of_its_name() {
    let fleet = Fleet::of(&["a"]);
    let group = rule("x, labels: {old: 'yes'}", FOUR_THREADS)
        .replace("Rule\n", "Group\n")
        .replace("rules:", "featureGroupRules:");
    fleet.muster_with("apply -f -", &(rule("x", "labels: {x: y}") + &group)).ok();
    assert!(fleet.muster("describe rules -l old").ok().contains("NodeFeatureGroup"));
    assert_eq!(fleet.muster_with("get -f - -o json", &group).json()["kind"], "NodeFeatureGroup");
    assert_eq!(fleet.muster("delete rules --all --dry-run -o name").ok(), "x\nx\n");
    fleet.muster("delete rules -l old --yes").ok();
    assert_eq!(fleet.sql("SELECT kind FROM muster.rules"), "NodeFeatureRule");
}

#[test]
fn a_rollout_survives_a_killed_aggregator_and_never_unlabels() {
    let mut fleet = Fleet::start();
    fleet.register((0..40).map(|n| format!("n{n}")), &json!({"cpu": {"threads": 4}}));
    fleet.muster_with("apply -f -", &rule("tier", "labels: {tier: one}")).ok();
    // Slow enough that the rollout takes many steps.
    let slow =
        format!("labelsTemplate: '{{{{ range 20000 }}}}{{{{ end }}}}tier=two', {FOUR_THREADS}");
    fleet.muster_with("apply -f - --yes --no-wait", &rule("tier", &slow)).ok();
    fleet.restart_aggregator();
    eventually("the rollout ends", || having(&fleet, "tier=two") == "40");
    assert_eq!(fleet.sql("SELECT count(*) FROM muster.label_changes WHERE new_value IS NULL"), "0");
}

#[test]
fn the_api_takes_objects_guards_every_client_and_answers_retries() {
    fn message<T: serde::de::DeserializeOwned>(json: Value) -> T {
        serde_json::from_value(json).unwrap()
    }
    let fleet = Fleet::of(&["a", "b", "c"]);
    let object = |name: String| {
        json!({
            "apiVersion": "nfd.k8s-sigs.io/v1alpha1", "kind": "NodeFeatureRule", "metadata": {"name": name},
            "spec": {"rules": [{"name": "r", "labels": {name: 8086}}]},
        })
    };
    tokio::runtime::Runtime::new().unwrap().block_on(async {
        let endpoint =
            tonic::transport::Endpoint::new(format!("http://{}", fleet.address)).unwrap();
        let mut client = RuleServiceClient::new(endpoint.connect().await.unwrap());
        let mut calls = tokio::task::JoinSet::new();
        for index in 0..16 {
            let request: ApplyRulesRequest =
                message(json!({"objects": [object(format!("r{index}"))]}));
            let mut client = client.clone();
            calls.spawn(async move { client.apply_rules(request).await.unwrap() });
        }
        calls.join_all().await;
        let page = ListRulesRequest { page_size: 10, ..Default::default() };
        let page_token =
            client.list_rules(page.clone()).await.unwrap().into_inner().next_page_token;
        let last =
            client.list_rules(ListRulesRequest { page_token, ..page }).await.unwrap().into_inner();
        assert_eq!((last.rules.len(), last.next_page_token.as_str()), (6, ""));

        let delete = |options| {
            message::<DeleteRulesRequest>(json!({"rules": [{"name": "r0"}], "options": options}))
        };
        let refusal = client.delete_rules(delete(json!({}))).await.unwrap_err();
        assert_eq!(refusal.code(), Code::FailedPrecondition);
        assert!(refusal.message().contains("-r0=8086 on 3 nodes"), "{refusal}");
        let outdated = delete(json!({"confirm": true, "expectedGeneration": 1}));
        assert_eq!(client.delete_rules(outdated).await.unwrap_err().code(), Code::Aborted);
        let confirmed = delete(json!({"confirm": true, "requestId": "once"}));
        let first = client.delete_rules(confirmed.clone()).await.unwrap().into_inner();
        assert_eq!(client.delete_rules(confirmed).await.unwrap().into_inner(), first);
    });
}
