//! Flags, credentials and messages.

use muster_postgres::Cluster;
use serde_json::json;
use tempfile::NamedTempFile;

use crate::fake::Fake;
use crate::harness::{Background, Machine, eventually, free_address, program, run};
use crate::site::Site;

#[test]
fn a_viewers_token_is_enough_and_it_moves_to_the_next_aggregator() {
    let (fake, postgres) = (Fake::start(), Cluster::temporary().unwrap());
    let aggregator = |arguments: &str| {
        let mut command = program("muster-aggregator", arguments);
        command.env("MUSTER_DATABASE_URL", postgres.url());
        command
    };
    let admin = run(&mut aggregator("init"), "").ok();
    let addresses = [free_address(), free_address()];
    let mut aggregators = addresses.clone().map(|address| {
        let mut process = Background::start(&mut aggregator(&format!("--listen {address}")));
        process.wait_for("serving on");
        process
    });
    let muster = |arguments: &str| {
        let mut command = program("muster", arguments);
        run(command.env("MUSTER_SERVER", &addresses[1]).env("MUSTER_TOKEN", &admin), "").ok()
    };
    let (machine, state) = (Machine::new(), tempfile::tempdir().unwrap());
    let places =
        format!("--root {} --state-dir {}", machine.root().display(), state.path().display());
    let join = format!("join {} --name a --token-file - {places}", addresses[1]);
    run(&mut program("muster-agent", &join), &muster("token create")).ok();
    let _agent = Background::start(&mut program("muster-agent", &format!("run {places}")));
    fake.kubernetes.add_node("a", &json!({}));
    let has = |key: &str| fake.kubernetes.node("a")["metadata"]["labels"].get(key).is_some();

    let viewer = NamedTempFile::new().unwrap();
    std::fs::write(&viewer, muster("token create bridge --role viewer").replace('\n', "\r\n"))
        .unwrap();
    let flags =
        format!("--server {} --token-file {}", addresses.join(","), viewer.path().display());
    let mut bridge = Background::start(&mut fake.kubernetes.bridge(&format!("sync {flags}")));
    eventually("it is labelled", || has("muster/cpu-cores"));
    aggregators[0].kill();
    muster("label node a size=L");
    eventually("it has failed over", || has("size"));

    muster("token delete bridge");
    bridge.wait().fails(1, &["Muster refuses"]);
    assert!(has("size"));
}

#[test]
fn selectors_and_names_narrow_it() {
    let fake = Fake::start();
    let site = Site::new(&fake.kubernetes, "n", 3);
    site.muster("label nodes n-0 n-1 pool=a");
    assert!(site.run("sync --dry-run=server").ok().contains("+ label pool=a"));
    site.run("sync --once -l pool=a --ignore muster/ --dry-run=none").ok();
    assert_eq!((site.count("pool"), site.count("muster/cpu-cores")), (2, 0));
    site.run("prune n-0 n-11").fails(1, &["there is no Node \"n-11\""]);
    assert_eq!(site.run("prune node/n-0").ok(), "node/n-0: - label pool=a\n");
    assert_eq!(site.count("pool"), 1);
    site.run("sync -l 'a in'").fails(1, &["selector"]);
}

#[test]
fn bad_settings_name_themselves() {
    let fake = Fake::start();
    let bridge =
        |arguments| fake.kubernetes.bridge(&format!("{arguments} --server {}", free_address()));
    run(&mut bridge("sync --yes"), "").fails(2, &["--once"]);
    run(bridge("sync").env("MUSTER_KUBE_MAX_DISRUPTED", "200%"), "")
        .fails(2, &["MUSTER_KUBE_MAX_DISRUPTED", "10%"]);
    run(&mut bridge("sync --once"), "").fails(1, &["cannot list", "--server"]);
    run(program("muster-kube", "").env("MUSTER_SERVER", free_address()), "")
        .fails(2, &["Commands:"]);
    run(&mut bridge("sync --context other"), "").fails(1, &["kubeconfig", "other"]);
    std::fs::write(&fake.kubernetes.kubeconfig, "clusters: [").unwrap();
    run(&mut bridge("prune"), "").fails(1, &["cannot use", "kubeconfig"]);
}

#[test]
fn each_command_has_an_example_and_outlasts_a_closed_pipe() {
    let fake = Fake::start();
    let site = Site::new(&fake.kubernetes, "n", 2);
    for (verb, flags, labelled) in [("sync", "--once", 2), ("prune", "", 0)] {
        let help = site.run(&format!("{verb} --help")).ok();
        assert!(help.contains(&format!("\n  muster-kube {verb} ")), "{help}");
        let (_, unread) = std::io::pipe().unwrap();
        let mut command = site.command(&format!("{verb} {flags}"));
        command.stdout(unread.try_clone().unwrap()).stderr(unread);
        assert!(command.status().unwrap().success());
        assert_eq!(site.count("muster/cpu-cores"), labelled);
    }
}
