//! A node stays with its machine, through joining again and beside copies of its disk.

use std::fs;

use crate::harness::*;

fn machine(host_name: &str) -> Machine {
    let machine = Machine::new();
    machine.write("etc/hostname", host_name);
    machine.write("proc/sys/kernel/hostname", host_name);
    machine
}

fn join(site: &Secured, machine: &Machine, flags: &str, token_flags: &str) -> Outcome {
    let arguments = format!("join {} --token-file - {flags} --root", site.address);
    run(site.command("muster-agent", &arguments).arg(machine.root()), &site.token(token_flags))
}

fn start(site: &Secured, machine: &Machine, state_dir: &str) -> Background {
    let mut command = site.command("muster-agent", &format!("run --state-dir {state_dir} --root"));
    Background::start(command.arg(machine.root()))
}

fn copy_state(site: &Secured, from: &str, to: &str) {
    let to = site.home.path().join(to);
    fs::create_dir(&to).unwrap();
    for file in fs::read_dir(site.home.path().join(from)).unwrap().map(Result::unwrap) {
        fs::copy(file.path(), to.join(file.file_name())).unwrap();
    }
}

fn replace_ca(site: &Secured) {
    site.administer("init --replace-ca --token-file admin.token").ok();
    let login = format!("login {} --token-file admin.token", site.address);
    eventually("the new CA serves", || site.muster(&login).code == Some(0));
}

#[test]
fn joining_again_keeps_the_name_and_what_operators_set() {
    let (site, host) = (Secured::start(""), machine("localhost"));
    join(&site, &host, "--state-dir a --name gpu7", "--label rack=r7").ok();
    let _agent = start(&site, &host, "a");
    eventually("it reports", || site.muster("cordon gpu7").code == Some(0));
    let node = || site.muster("get node gpu7 -o 'jsonpath={.uid} {.unschedulable} {.labels.rack}'");
    let before = node().ok();

    assert_eq!(join(&site, &host, "--state-dir a", "--label rack=r9").ok(), "node/gpu7 joined\n");
    replace_ca(&site);
    assert_eq!(join(&site, &host, "--state-dir a", "").ok(), "node/gpu7 joined\n");
    assert_eq!(node().ok(), before);

    // A new board under the old host name is the same node; a copy with its own is not.
    copy_state(&site, "a", "b");
    assert_eq!(join(&site, &machine("web2"), "--state-dir b", "").ok(), "node/web2 joined\n");
    assert_eq!(join(&site, &machine("localhost"), "--state-dir a", "").ok(), "node/gpu7 joined\n");
}

#[test]
fn a_refused_clone_gets_the_node_only_by_consent() {
    let site = Secured::start("--heartbeat 200ms --grace 3s");
    let (original, clone) = (machine("a"), machine("a"));
    clone.write("proc/sys/kernel/osrelease", "9.9.9-clone");
    join(&site, &original, "--state-dir a", "").ok();
    let mut first = start(&site, &original, "a");
    let state =
        || site.muster("get node a -o 'jsonpath={.ready} {.inventory.kernel.release}'").stdout;
    eventually("it reports", || state() == "true 6.1.0-test");
    copy_state(&site, "a", "b");
    let mut second = start(&site, &clone, "b");
    second.wait_for("another machine holds the name");

    first.kill();
    eventually("it is unreachable", || state() != "true 6.1.0-test");
    second = start(&site, &clone, "b");
    eventually("the clone tries", || {
        second.stderr().contains("another machine") || second.stderr().contains("attached")
    });
    assert_eq!(state(), "false 6.1.0-test");
    join(&site, &clone, "--state-dir b", "").fails(1, &["was refused", "--rejoin a"]);
    first = start(&site, &original, "a");
    eventually("the original is back", || state() == "true 6.1.0-test");

    assert_eq!(site.muster("handover a").ok(), "node/a handed over to the machine at 127.0.0.1\n");
    eventually("the clone has it", || state() == "true 9.9.9-clone");
    first.wait_for("another machine holds the name");
    assert!(site.muster("history a").ok().contains("handed over"));

    replace_ca(&site);
    join(&site, &original, "--state-dir a", "").fails(1, &["was refused"]);
    join(&site, &original, "--state-dir a", "--rejoin a").ok();
    eventually("a token consents too", || state() == "true 6.1.0-test");
}
