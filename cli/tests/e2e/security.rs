//! A secured fleet, set up and refused with the commands of `docs/security.md`.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use muster_postgres::Cluster;
use tempfile::TempDir;

use crate::harness::{Background, Machine, Outcome, eventually, free_address, peer, program, run};

/// Commands run in one directory, which is also the home of the login.
struct Site {
    aggregator: Background,
    address: String,
    postgres: Cluster,
    home: TempDir,
    machine: Machine,
}

impl Site {
    fn start(flags: &str) -> Self {
        let (postgres, home) = (Cluster::temporary().unwrap(), TempDir::new().unwrap());
        let address = free_address();
        let aggregator = |arguments: &str| {
            let mut command = program("muster-aggregator", arguments);
            command.env("MUSTER_DATABASE_URL", postgres.url()).current_dir(&home);
            command
        };
        assert_eq!(run(&mut aggregator("init --token-file admin.token"), "").ok(), "");
        let mut aggregator = Background::start(&mut aggregator(&format!(
            "--listen {address} --log-level debug {flags}"
        )));
        aggregator.wait_for("serving on");
        let site = Self { aggregator, address, postgres, home, machine: Machine::new() };
        let login = site.muster(&format!("login {} --token-file admin.token", site.address)).ok();
        assert_eq!(login, format!("Logged in to https://{} as admin (role admin)\n", site.address));
        site
    }

    fn command(&self, name: &str, arguments: &str) -> Command {
        let mut command = program(name, arguments);
        command.current_dir(&self.home).env("XDG_CONFIG_HOME", self.home.path());
        command
    }

    fn muster(&self, arguments: &str) -> Outcome {
        run(&mut self.command("muster", arguments), "")
    }

    fn token(&self, flags: &str) -> String {
        self.muster(&format!("token create {flags}")).ok()
    }

    fn with_token(&self, token: &str, arguments: &str) -> Outcome {
        run(self.command("muster", arguments).env("MUSTER_TOKEN", token), "")
    }

    fn join(&self, name: &str, state_dir: &str, token: &str) -> Outcome {
        let arguments =
            format!("join {} --name {name} --state-dir {state_dir} --token-file -", self.address);
        run(self.command("muster-agent", &arguments).arg("--root").arg(self.machine.root()), token)
    }

    fn agent(&self, flags: &str) -> Background {
        let mut command = self.command("muster-agent", &format!("run {flags} --root"));
        Background::start(command.arg(self.machine.root()))
    }

    fn read(&self, path: &str) -> String {
        fs::read_to_string(self.home.path().join(path)).unwrap()
    }
}

#[test]
fn a_machine_joins_renews_is_revoked_and_comes_back() {
    let site = Site::start("--node-certificate-lifetime 16s");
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
    let site = Site::start("");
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
    let site = Site::start("");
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
    let database = |arguments: &str| {
        run(
            site.command("muster-aggregator", arguments)
                .env("MUSTER_DATABASE_URL", site.postgres.url()),
            "",
        )
    };
    database("init").fails(1, &["already secured", "admin-token"]);
    let login = format!("login https://{}", site.address);
    run(&mut site.command("muster", &login), &database("admin-token").ok()).ok();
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
    let site = Site::start("");
    let made = site.muster("token create alice --role viewer -o json").json();
    assert_eq!(made["token"]["name"], "alice");
    let whoami = site.with_token(made["bearer"].as_str().unwrap(), "whoami");
    assert_eq!(whoami.ok(), "alice (role viewer)\n");
}
