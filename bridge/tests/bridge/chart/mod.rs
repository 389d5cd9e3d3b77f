//! The chart, installed by Helm as `docs/helm.md` says, with its pods running.

mod cluster;
mod container;
mod rendering;
mod volumes;

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use muster_postgres::Cluster as Postgres;
use serde_json::{Value, json};

use crate::harness::manual::examples;
use crate::harness::{Background, Machine};
use crate::kubernetes::node_feature;
use crate::site::{FEATURE, rule};
use cluster::Cluster;
use volumes::text;

const UPGRADE: &str = "helm upgrade muster deploy/helm/muster -n muster --reuse-values";

/// The page's blocks: installing, the steps from NFD, and uninstalling.
fn the_page() -> [String; 6] {
    examples("docs/helm.md", "sh").try_into().unwrap()
}

fn follow(cluster: &Cluster, block: &str) -> String {
    block.replace("\\\n", "").lines().map(|line| cluster.follow(line).ok()).collect()
}

fn apply(cluster: &Cluster, object: &Value) {
    cluster.kubernetes.kubectl("apply -f -", &object.to_string()).ok();
}

fn add_volume(cluster: &Cluster) {
    let spec = json!({"capacity": {"storage": "10Gi"}, "accessModes": ["ReadWriteOnce"], "hostPath": {"path": "/claims"}});
    apply(
        cluster,
        &json!({"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "disk"}, "spec": spec}),
    );
}

fn nfd(name: &str) -> String {
    format!("{FEATURE}/{name}")
}

#[test]
fn one_install_labels_nodes_and_each_speaks_only_for_itself() {
    let Some(mut cluster) = Cluster::start("install") else { return };
    let plain = Machine::new().disk("nvme0n1", 1 << 40);
    let gpu = Machine::new().pci("0302", "10de", "2330").pci("0207", "15b3", "1021");
    cluster.add_node("plain", &plain, &json!({}));
    cluster.add_node("gpu", &gpu, &json!({}));
    add_volume(&cluster);
    let [install, .., uninstall] = the_page();
    let notes = follow(&cluster, &install);
    cluster.await_label("plain", &nfd("storage-nonrotationaldisk"), "true");
    cluster.await_label("plain", &nfd("system-os_release.ID"), "debian");
    cluster.await_label("gpu", &nfd("pci-0302_10de.present"), "true");
    let is_privileged =
        |pod: Value| pod["spec"]["containers"][0]["securityContext"]["privileged"] == true;
    assert!(is_privileged(cluster.pod("agent-nvidia", Some("gpu"))));
    assert!(!is_privileged(cluster.pod("agent", Some("plain"))));

    let labels = json!({"labels": {"nvidia.com/mig.capable": "true"}});
    apply(&cluster, &node_feature("default/nvidia-features-for-gpu", "gpu", labels));
    cluster.await_label("gpu", "nvidia.com/mig.capable", "true");
    plain.write("etc/kubernetes/node-feature-discovery/features.d/site", "rack=r7");
    cluster.await_label("plain", &nfd("rack"), "r7");

    assert!(!cluster.logs().contains("is not a setting"), "{}", cluster.logs());

    the_notes_log_a_person_in_even_after_a_revocation(&cluster, &notes);
    a_pod_enrols_its_own_node_and_no_other(&cluster);
    an_upgrade_keeps_the_credentials_and_holds_a_loss(&cluster);

    cluster.follow(&format!("{UPGRADE} --set bridge.pruneOnUninstall=true")).ok();
    follow(&cluster, &uninstall);
    let labels = cluster.labels("gpu");
    assert_eq!(
        Vec::from_iter(labels.as_object().unwrap().keys()),
        ["kubernetes.io/hostname", "kubernetes.io/os"]
    );
}

fn the_notes_log_a_person_in_even_after_a_revocation(cluster: &Cluster, notes: &str) {
    let login = notes.lines().find(|line| line.contains("muster login")).unwrap();
    let said = cluster.follow(login).ok();
    let name = said.split(' ').find(|word| word.starts_with("kubernetes-admin-")).unwrap();
    cluster.muster(&format!("token revoke {name}")).ok();
    cluster.follow("muster get nodes").fails(1, &["revoked"]);
    cluster.until("the Secret has a new token", || cluster.follow(login).code == Some(0));
    assert_eq!(cluster.follow("muster get nodes -o name").ok(), "gpu\nplain\n");
}

fn a_pod_enrols_its_own_node_and_no_other(cluster: &Cluster) {
    let pod = cluster.pod("agent", Some("plain"));
    let volumes = cluster.volumes(&pod);
    let [state, credentials] = ["state", "credentials"].map(|name| volumes.path(&name.into()));
    let own_token = fs::read_to_string(credentials.join("token")).unwrap();
    let is_refused = |name: &str, token: &str, why: &str| {
        fs::create_dir_all(state.join("trial")).unwrap();
        fs::copy(credentials.join("ca.crt"), state.join("trial/ca.crt")).unwrap();
        fs::write(state.join("trial/token"), token).unwrap();
        let trial = "/var/lib/muster-agent/trial";
        let words = [
            "muster-agent",
            "run",
            "--name",
            name,
            "--state-dir",
            trial,
            "--pod-credentials",
            trial,
        ];
        Background::start(&mut cluster.command_in_pod("agent", Some("plain"), &words))
            .wait_for(why);
    };
    is_refused("gpu", &own_token, "this pod is on Node plain, and speaks only for that");
    is_refused(
        "plain",
        &volumes.token(None).unwrap(),
        "Kubernetes does not accept the pod's token",
    );
    let audience = json!("aggregator.muster.internal");
    let of_the_bridge = cluster.volumes(&cluster.pod("kube", None)).token(Some(&audience));
    is_refused(
        "plain",
        &of_the_bridge.unwrap(),
        "only the pods of system:serviceaccount:muster:muster-agent",
    );
    let of_no_pod = format!("create token muster-agent -n muster --audience {}", text(&audience));
    is_refused(
        "plain",
        &cluster.kubernetes.kubectl(&of_no_pod, "").ok(),
        "the token names no Node",
    );
    cluster
        .in_pod("kube", None, &["env", "-u", "MUSTER_TOKEN_FILE", "muster", "get", "nodes"])
        .fails(1, &["token"]);

    // A reinstalled machine needs nobody, and a revoked one an admin's consent.
    let uid = || cluster.muster("get node plain -o jsonpath={.uid}").ok();
    let before = uid();
    fs::remove_file(state.join("identity.pem")).unwrap();
    let joins_again = || {
        cluster.replace_pod("agent", Some("plain"));
        cluster.until("it joins", || cluster.logs().contains(":7447 as plain"));
    };
    joins_again();
    cluster.muster("revoke node plain").ok();
    cluster.replace_pod("agent", Some("plain"));
    cluster
        .until("it is refused", || cluster.logs().contains("muster token create --rejoin plain"));
    cluster.muster("token create --rejoin plain").ok();
    joins_again();
    assert_eq!(uid(), before);
}

fn an_upgrade_keeps_the_credentials_and_holds_a_loss(cluster: &Cluster) {
    let secrets = || {
        cluster
            .kubernetes
            .kubectl("-n muster get secret muster-admin muster-kube -o jsonpath={..data}", "")
            .ok()
    };
    let before = secrets();
    cluster
        .follow(&format!("{UPGRADE} --set gpuOperator=true --set settings.confirm-above=0"))
        .ok();
    cluster.await_label("gpu", &nfd("pci-15b3.present"), "true");
    assert_eq!(cluster.labels("gpu")[nfd("pci-10de.present")], "true");
    assert!(before.contains("token") && secrets() == before);

    cluster.follow(&format!("{UPGRADE} --set gpuOperator=false")).ok();
    cluster.until("an alarm is raised", || {
        cluster.muster("get alarms").stdout.contains("withheld-files")
    });
    assert_eq!(cluster.labels("gpu")[nfd("pci-15b3.present")], "true");
    cluster.muster("apply -f /etc/muster/files --source aggregator --prune --yes").ok();
    cluster.until("the label goes", || cluster.labels("gpu")[nfd("pci-15b3.present")].is_null());
    assert_eq!(cluster.muster("get alarms -o name").ok(), "");
}

/// A Node as NFD leaves it, and what NFD made that from. Returns the labels that NFD gave.
fn furnish_with_nfd(cluster: &mut Cluster) -> Value {
    let labels = json!({
        nfd("pci-10de.present"): "true", nfd("by-custom-rule"): "true", nfd("by-cluster-rule"): "true",
        nfd("by-hook"): "true", "nvidia.com/mig.capable": "true", "nvidia.com/gpu.product": "From-GFD",
        "nvidia.com/gfd.timestamp": "1",
    });
    let keys = labels.as_object().unwrap().keys().map(|key| key.replace(&nfd(""), ""));
    let annotations =
        json!({"nfd.node.kubernetes.io/feature-labels": Vec::from_iter(keys).join(",")});
    let machine = Machine::new().pci("0302", "10de", "2330");
    cluster.add_node(
        "a",
        &machine,
        &json!({"metadata": {"labels": labels, "annotations": annotations}}),
    );

    let config = "sources: {pci: {deviceLabelFields: [vendor]}, custom: [{name: c, labels: {by-custom-rule: true}}]}";
    cluster.desk.write("nfd-worker.conf", config);
    let kubectl = |arguments: &str| cluster.kubernetes.kubectl(arguments, "").ok();
    cluster.kubernetes.define_kinds();
    let release = "helm create nfd && rm -r nfd/templates && \
                   helm upgrade --install nfd nfd -n node-feature-discovery --create-namespace";
    cluster.follow(release).ok();
    kubectl("-n node-feature-discovery create deployment nfd-master --image none");
    cluster
        .kubernetes
        .kubectl("apply -f -", &rule("r", json!({"labels": {"by-cluster-rule": "true"}})))
        .ok();
    let mut of_gfd = labels.clone();
    of_gfd.as_object_mut().unwrap().retain(|key, _| key.starts_with("nvidia.com/"));
    apply(cluster, &node_feature("default/nvidia-features-for-a", "a", json!({"labels": of_gfd})));
    let mut of_worker =
        node_feature("node-feature-discovery/a", "a", json!({"labels": {"by-hook": "true"}}));
    of_worker["metadata"]["annotations"]["nfd.node.kubernetes.io/worker.version"] =
        "v0.18.0".into();
    apply(cluster, &of_worker);
    labels
}

#[test]
fn moving_from_nfd_loses_no_label_at_any_moment() {
    let Some(mut cluster) = Cluster::start("move") else { return };
    let labels = furnish_with_nfd(&mut cluster);
    add_volume(&cluster);
    let mut watch = Command::new("kubectl");
    watch.arg("--kubeconfig").arg(&cluster.kubernetes.admin_kubeconfig);
    let mut watch = Background::start(watch.args([
        "get",
        "node",
        "a",
        "--watch",
        "-o",
        r#"jsonpath={.metadata.labels}{"\n"}"#,
    ]));
    watch.wait_for("by-hook");

    let [_, install, compare, adopt, remove, _] = the_page();
    follow(&cluster, &install);
    cluster.await_label("a", "muster/cpu-cores", "2");
    cluster.until("the rule is imported", || {
        cluster.muster("get nodes -o name -l feature.node.kubernetes.io/by-cluster-rule").ok()
            == "a\n"
    });
    let differences = follow(&cluster, &compare);
    let lacking: Vec<_> =
        differences.lines().filter(|line| line.trim().starts_with(['?', '~', '-'])).collect();
    assert_eq!(lacking, [format!("  ? label {}=true comes only from NFD", nfd("by-hook"))]);
    follow(&cluster, &adopt);
    let annotations = cluster.kubernetes.node("a")["metadata"]["annotations"].to_string();
    assert!(!annotations.contains("nfd.node"), "NFD's prune would remove these: {annotations}");
    follow(&cluster, &remove);

    let later = json!({"labels": {"nvidia.com/mig.strategy": "mixed"}});
    apply(&cluster, &node_feature("default/later", "a", later));
    cluster.await_label("a", "nvidia.com/mig.strategy", "mixed");
    watch.wait_for("mig.strategy");
    for seen in watch.stdout().lines().filter_map(|line| serde_json::from_str::<Value>(line).ok()) {
        assert!(
            labels.as_object().unwrap().iter().all(|(key, value)| seen[key] == *value),
            "{seen}"
        );
    }
}

#[test]
fn it_mends_itself_after_losing_its_database_and_takes_one_by_url() {
    let Some(mut cluster) = Cluster::start("database") else { return };
    let (machine, postgres) = (Machine::new(), Postgres::temporary().unwrap());
    cluster.add_node("a", &machine, &json!({}));
    let (socket, _) = postgres.socket();
    // A pod has no privilege, and Postgres may run as another user.
    fs::set_permissions(&socket, PermissionsExt::from_mode(0o711)).unwrap();
    cluster.runtime.database = fs::canonicalize(&socket).ok();
    let url = postgres.url().replace(&socket, container::DATABASE);
    cluster.follow("helm install muster deploy/helm/muster -n muster --create-namespace --set postgres.persistent=false,agent.checks=true").ok();
    apply(
        &cluster,
        &node_feature("default/vendor", "a", json!({"labels": {"x.io/vendor": "true"}})),
    );
    cluster.await_label("a", "x.io/vendor", "true");
    cluster.until("the checks hand their verdicts to the agent", || {
        cluster.in_pod("agent", None, &["ls", "/host/run/muster-checks"]).ok().contains(".json")
    });

    cluster.follow(&format!("{UPGRADE} --set-literal 'database.url={url}'")).ok();
    cluster.until("the agent joins the new fleet", || {
        assert_eq!(cluster.labels("a")["muster/cpu-cores"], "2");
        postgres.sql("SELECT name FROM muster.nodes").is_ok_and(|names| names == "a")
    });
    machine.write("etc/kubernetes/node-feature-discovery/features.d/site", "rack=r7");
    cluster.await_label("a", &nfd("rack"), "r7");
    assert_eq!(postgres.sql("SELECT name FROM muster.node_features").unwrap(), "vendor");
    assert!(!cluster.logs().contains("- label"), "{}", cluster.logs());
}
