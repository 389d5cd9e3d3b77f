//! A secured fleet, set up and refused with the commands of `docs/security.md`.

use std::fs::File;
use std::os::unix::fs::PermissionsExt;

use tempfile::TempDir;

use crate::harness::{Background, Secured, eventually, free_address, peer, program, run};

#[test]
fn a_machine_joins_renews_is_revoked_and_comes_back() {
    let site = Secured::start("--node-certificate-lifetime 16s");
    let token = site.token("--label rack=r7 --taint new:NoSchedule");
    assert_eq!(
        site.join("a", "a", &format!("\u{feff}{}\r\n", token.trim())).ok(),
        "node/a joined\n"
    );
    site.join("a", "a", &token).ok();
    let first_identity = site.read("a/identity.pem");
    let mut agent = site.agent("--state-dir a");
    eventually("it reports", || site.muster("get nodes -l rack=r7 -o name").ok() == "a\n");
    let uid = site.muster("get node a -o jsonpath={.uid}").ok();

    agent.wait_for("renewed the certificate");
    assert_ne!(site.read("a/identity.pem")[..200], first_identity[..200]);
    eventually("it attaches again", || agent.stderr().matches("attached to").count() >= 2);
    for secret in ["admin.token", "muster/login", "a/identity.pem"] {
        let mode = site.home.path().join(secret).metadata().unwrap().permissions().mode();
        assert_eq!(mode & 0o777, 0o600, "{secret}");
    }

    assert_eq!(site.muster("revoke node a").ok(), "node/a revoked\n");
    agent.wait_for("node a has been revoked");
    assert!(site.muster("get enrolments").ok().contains("Revoked"));
    site.join("a", "a", &site.token("")).fails(1, &["has been revoked", "--rejoin a"]);
    let attachments = agent.stderr().matches("attached to").count();
    site.join("a", "a", &site.token("--rejoin a")).ok();
    eventually("it is back", || agent.stderr().matches("attached to").count() > attachments);
    assert_eq!(site.muster("get node a -o jsonpath={.uid}").ok(), uid);

    let logs = site.aggregator.stderr() + &agent.stderr();
    for token in [token, site.read("admin.token")] {
        assert!(!logs.contains(token.split('_').nth(2).unwrap()));
    }
}

#[test]
fn each_refusal_of_a_machine_names_its_cause() {
    let site = Secured::start("");
    let (brief, once) = (site.token("brief --ttl 1s"), site.token("once"));
    let foreign = format!("{}_{}", once.rsplit_once('_').unwrap().0, "0".repeat(64));
    site.join("a", "a", &foreign).fails(1, &["wrong CA"]);
    site.join("a", "a", &once[..40]).fails(1, &["standard input", "cut short"]);
    site.join("a", "a", &site.read("admin.token")).fails(1, &["needs the join role"]);
    site.join("a", "a", &once).ok();
    site.join("b", "b", &once).fails(1, &["token once", "already been used"]);
    site.join("a", "b", &site.token("")).fails(1, &["already enrolled", "--rejoin a"]);
    eventually("it expires", || site.muster("get token brief").ok().contains("Expired"));
    site.join("b", "b", &brief).fails(1, &["token brief expired"]);

    site.agent("--state-dir a --name b").wait_for("node a speaks only for itself, not for b");
    site.agent(&format!("--state-dir b --name b --aggregator {}", site.address))
        .wait_for("muster-agent join");
    site.agent(&format!("--state-dir b --name b --aggregator https://{}", site.address))
        .wait_for("has no certificate");
}

#[test]
fn people_are_held_to_their_roles() {
    let site = Secured::start("");
    let alice = site.token("alice --role viewer");
    assert_eq!(site.with_token(&alice, "whoami").ok(), "alice (role viewer)\n");
    site.with_token(&alice, "get nodes").ok();
    site.with_token(&alice, "cordon a")
        .fails(1, &["needs the admin role", "token alice has the viewer"]);
    site.muster(&format!("get nodes -s http://{}", site.address)).fails(1, &["needs TLS"]);
    let misplaced = site.muster(&format!("whoami --token-file {alice}")).exits(1).stderr;
    assert!(misplaced.contains("not a file") && !misplaced.contains(&alice[13..40]), "{misplaced}");

    if let Some(mut grpcurl) = peer("grpcurl") {
        grpcurl.current_dir(&site.home).env("MUSTER_TOKEN", alice.trim());
        grpcurl.args(["-cacert", "muster/ca.crt", "-expand-headers"]);
        grpcurl.args(["-H", "authorization: Bearer ${MUSTER_TOKEN}", &site.address]);
        assert_eq!(
            run(grpcurl.arg("muster.v1.TrustService/GetCaller"), "").json()["name"],
            "alice"
        );
    }

    assert_eq!(site.muster("token list -o name").ok(), "admin\nalice\n");
    assert_eq!(
        site.muster("token revoke alice admin").ok(),
        "token/alice revoked\ntoken/admin revoked\n"
    );
    site.with_token(&alice, "get nodes").fails(1, &["token alice has been revoked"]);
    site.administer("init").fails(1, &["already secured", "admin-token"]);
    let login = format!("login https://{}", site.address);
    run(&mut site.command("muster", &login), &site.administer("admin-token").ok()).ok();
    site.muster("get tokens").ok();
    site.muster("logout").ok();
    site.muster(&format!("get nodes -s https://{}", site.address)).fails(1, &["muster login"]);
}

#[test]
fn muster_up_can_be_secured_and_stays_so() {
    let home = TempDir::new().unwrap();
    for flags in ["--secure", ""] {
        let address = free_address();
        let mut command =
            program("muster", &format!("up {flags} --listen {address} --data-dir data"));
        let mut up = Background::start(command.current_dir(&home).env("MUSTER_NAME", "here"));
        up.wait_for(&format!("muster login https://{address} --token-file data/admin.token"));
        let get = |flags: &str| {
            run(
                program("muster", &format!("get nodes -o name -s {address} {flags}"))
                    .current_dir(&home),
                "",
            )
        };
        assert_eq!(get("--token-file data/admin.token").ok(), "here\n");
        get("").fails(1, &["needs TLS"]);
        up.signal(nix::sys::signal::Signal::SIGTERM);
        up.wait().ok();
    }
}

#[test]
fn a_new_token_is_printed_for_programs() {
    let site = Secured::start("");
    let made = site.muster("token create alice --role viewer -o json").json();
    assert_eq!(made["token"]["name"], "alice");
    let whoami = site.with_token(made["bearer"].as_str().unwrap(), "whoami");
    assert_eq!(whoami.ok(), "alice (role viewer)\n");
}

#[test]
fn replacing_a_lost_admin_token_voids_it_and_lists_the_others() {
    let site = Secured::start("");
    let (lost, bob) = (site.read("admin.token"), site.token("bob --role admin"));
    site.token("alice --role viewer");
    let lost_too = site.administer("admin-token").ok();
    let made = site.administer("admin-token").exits(0);
    assert!(
        made.stderr.contains("  bob, made by admin\n") && !made.stderr.contains("alice"),
        "{made:?}"
    );
    eventually("the new one works", || site.with_token(&made.stdout, "whoami").code == Some(0));
    for token in [lost, lost_too] {
        site.with_token(&token, "whoami").fails(1, &["has been revoked"]);
    }
    site.with_token(&bob, "get tokens").ok();
}

#[test]
fn a_token_that_is_redirected_to_a_file_makes_it_private() {
    let site = Secured::start("");
    for (name, arguments) in [
        ("muster", "token create"),
        ("muster", "token create -o json"),
        ("muster-aggregator", "admin-token"),
        ("muster-aggregator", "init --replace-ca"),
    ] {
        let file = File::create(site.home.path().join("saved")).unwrap();
        file.set_permissions(PermissionsExt::from_mode(0o644)).unwrap();
        let mut command = site.command(name, arguments);
        command.env("MUSTER_DATABASE_URL", site.postgres.url()).stdout(file.try_clone().unwrap());
        assert!(
            command.output().unwrap().status.success() && site.read("saved").contains("muster_")
        );
        assert_eq!(file.metadata().unwrap().permissions().mode() & 0o777, 0o600, "{arguments}");
    }
}

#[test]
fn only_an_admin_changes_a_definition_that_is_the_whole_fleet_s() {
    let secured = Secured::start("");
    let [scheduler, admin] = ["--role scheduler", "--role admin"].map(|flags| secured.token(flags));
    let files = tempfile::tempdir().unwrap();
    let apply = |token: &str, object: &str| {
        let file = files.path().join("object.yaml");
        std::fs::write(&file, object).unwrap();
        secured.with_token(token, &format!("apply -f {}", file.display()))
    };
    let class =
        "{apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: top}, value: 9}";
    apply(&scheduler, class).fails(1, &["needs the role admin"]);
    apply(&admin, class).ok();
    assert_eq!(apply(&scheduler, class).ok(), "priorityclass/top unchanged\n");
    secured.with_token(&scheduler, "delete priorityclass top").fails(1, &["needs the role admin"]);
    let claim = "{apiVersion: resource.k8s.io/v1, kind: ResourceClaim, metadata: {name: c},
        spec: {devices: {requests: [{name: r, exactly: {deviceClassName: dra.net}}]}}}";
    apply(&scheduler, claim).ok();
}
