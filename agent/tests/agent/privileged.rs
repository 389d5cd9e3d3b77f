//! The privileged unit and the agent, side by side on one tree.

use std::fs::{self, File, Permissions};
use std::io::Write;
use std::os::unix::fs::PermissionsExt;

use crate::aggregator::Aggregator;
use crate::health::{health_reports, machine, wait_for};
use crate::machine::Machine;
use crate::process::{Agent, command};

const CHECKS: &str = "etc/muster/checks.d";

fn start_checks(machine: &Machine) -> Agent {
    let mut checks = command();
    checks.args(["checks", "--check-interval=50ms", "--check-timeout=2s", "--root"]);
    Agent::spawn(checks.arg(machine.0.path()))
}

fn start_both(machine: &Machine) -> (Aggregator, Agent, Agent) {
    let aggregator = Aggregator::start();
    let (checks, agent) = (start_checks(machine), Agent::start(machine, &aggregator.address));
    (aggregator, checks, agent)
}

fn program(machine: &Machine, path: &str, mode: u32, text: &str) {
    let draft = machine.path("program");
    fs::write(&draft, text).unwrap();
    fs::set_permissions(&draft, Permissions::from_mode(mode)).unwrap();
    fs::create_dir_all(machine.path(path).parent().unwrap()).unwrap();
    fs::rename(draft, machine.path(path)).unwrap();
}

fn script(machine: &Machine, path: &str, body: &str) {
    program(machine, path, 0o755, &format!("#!/bin/sh\n{body}\n"));
}

fn log(machine: &Machine, second: u64, line: &str) {
    fs::create_dir_all(machine.path("dev")).unwrap();
    let mut file =
        File::options().create(true).append(true).open(machine.path("dev/kmsg")).unwrap();
    writeln!(file, "4,{second},{second}000000,-;{line}").unwrap();
}

#[test]
fn an_xid_of_the_hardware_is_a_finding_until_the_driver_withdraws_it() {
    let machine = machine().with_gpus();
    log(&machine, 1, "NVRM: Xid (PCI:0000:10:00): 13, pid=7, name=train, Graphics Exception");
    log(&machine, 2, "NVRM: Xid (PCI:0000:11:00): 48, pid=7, An uncorrectable double bit error");
    let (aggregator, checks, agent) = start_both(&machine);
    let health = wait_for(&aggregator, &["critical gpu-xid 0000:11:00.0"]);
    assert_eq!(health.findings[0].message, "Xid 48: a double-bit ECC error");

    // The kernel's log has rolled over, and both units restart.
    drop((checks, agent));
    machine.write("dev/kmsg", "");
    let _both = (start_checks(&machine), Agent::start(&machine, &aggregator.address));
    log(
        &machine,
        3,
        "nvidia-nvswitch0: SXid (PCI:0000:05:00.0): 20034, Fatal, Link 30 LTSSM Fault",
    );
    let switch = "critical nvswitch-sxid 0000:05:00.0";
    wait_for(&aggregator, &["critical gpu-xid 0000:11:00.0", switch]);

    let recovered = "154, GPU recovery action changed from 0x1 (GPU Reset Required) to 0x0 (None)";
    log(&machine, 4, &format!("NVRM: Xid (PCI:0000:11:00): {recovered}"));
    wait_for(&aggregator, &[switch]);
}

#[test]
fn a_flood_in_the_kernels_log_costs_few_reports_and_a_reboot_ends_it() {
    let machine = machine().with_gpus();
    log(&machine, 0, "booting");
    let (aggregator, checks, agent) = start_both(&machine);
    for second in 1..2000 {
        log(&machine, second, "NVRM: Xid (PCI:0000:12:00): 79, GPU has fallen off the bus.");
    }
    log(&machine, 2000, "XFS (loop3): Filesystem has been shut down due to log error (0x2).");
    log(&machine, 2001, "XFS (sda1): Filesystem has been shut down due to log error (0x2).");
    wait_for(&aggregator, &["critical file-system-stopped sda1", "critical gpu-xid 0000:12:00.0"]);
    assert!(health_reports(&aggregator) <= 5);

    drop((checks, agent));
    machine.remove("run");
    machine.write("dev/kmsg", "");
    let _both = (start_checks(&machine), Agent::start(&machine, &aggregator.address));
    wait_for(&aggregator, &[]);
}

#[test]
fn a_sites_check_answers_as_a_nagios_plugin_does() {
    let (machine, check) = (machine(), format!("{CHECKS}/scratch"));
    script(&machine, &check, "echo \"91% full at $$ | used=91\"; echo more; exit 1");
    script(&machine, &format!("{check}.dpkg-old"), "exit 2");
    let (aggregator, _checks, _agent) = start_both(&machine);
    let health = wait_for(&aggregator, &["warning site/scratch"]);
    let message = &health.findings[0].message;
    assert!(message.starts_with("91% full at") && !message.contains(['|', '\n']), "{message}");
    aggregator.settle();
    assert_eq!(health_reports(&aggregator), 1, "a message that changes is no news");

    script(&machine, &check, "printf 'full \\033[2J\\n'; exit 2");
    let health = wait_for(&aggregator, &["critical site/scratch"]);
    assert!(!health.findings[0].message.contains('\x1b'));

    script(&machine, &check, "echo no mount table; exit 3");
    aggregator.inventory_when("unknown", |it| !it.health.as_ref().unwrap().unknown.is_empty());
    wait_for(&aggregator, &["critical site/scratch"]);

    script(&machine, &check, "echo fine");
    assert!(wait_for(&aggregator, &[]).unknown.is_empty());
}

#[test]
fn a_check_that_cannot_run_is_unknown_and_says_why() {
    let machine = machine();
    let cases = [
        ("broken", 0o755, "#!/bin/sh\nif then\n", "it failed"),
        ("chatty", 0o755, "#!/bin/sh\nexec yes\n", ""),
        ("hanging", 0o755, "#!/bin/sh\nsleep 600\n", "2s"),
        ("killed", 0o755, "#!/bin/sh\nkill -9 $$\n", "signal"),
        ("open", 0o777, "#!/bin/sh\nexit 2\n", "others may change it"),
        ("plain", 0o644, "#!/bin/sh\nexit 2\n", "chmod +x"),
        ("windows", 0o755, "#!/bin/sh\r\nexit 0\r\n", "dos2unix"),
        ("with-bom", 0o755, "\u{feff}#!/bin/sh\nexit 0\n", "dos2unix"),
    ];
    for (name, mode, text, _) in cases {
        program(&machine, &format!("{CHECKS}/{name}"), mode, text);
    }
    let (aggregator, _checks, _agent) = start_both(&machine);
    let has_all = |it: &muster_proto::v1::Inventory| {
        it.health.as_ref().is_some_and(|health| health.unknown.len() == cases.len())
    };
    let health = aggregator.inventory_when("every answer", has_all).health.unwrap();
    assert_eq!(health.findings, []);
    for (name, .., words) in cases {
        let why = &health.unknown[&format!("site/{name}")];
        assert!(why.contains(words), "{name}: {why}");
    }
}

#[test]
fn a_sites_check_is_unknown_while_the_unit_does_not_run() {
    let machine = machine();
    script(&machine, &format!("{CHECKS}/scratch"), "exit 0");
    let aggregator = Aggregator::start();
    let _agent = Agent::start(&machine, &aggregator.address);
    let health = aggregator.inventory_when("unknown", |it| it.health.is_some()).health.unwrap();
    assert_eq!(health.unknown["site/scratch"], "muster-checks.service is not running");

    let _checks = start_checks(&machine);
    aggregator.inventory_when("an answer", |it| it.health.as_ref().unwrap().unknown.is_empty());
}

#[test]
fn smart_gives_its_verdict_and_a_sleeping_disk_keeps_it() {
    let machine = machine();
    let checks = start_checks(&machine);
    checks.wait_for_log("the check disk-smart is off: smartctl is not installed");
    let aggregator = Aggregator::start();
    let _agent = Agent::start(&machine, &aggregator.address);

    script(&machine, "usr/sbin/smartctl", "[ \"$2 $3\" = '--nocheck=standby /dev/sda' ] && exit 8");
    wait_for(&aggregator, &["critical disk-smart sda"]);
    script(&machine, "usr/sbin/smartctl", &format!(": > {:?}; exit 2", machine.path("asked")));
    crate::process::eventually("a question", || machine.path("asked").exists().then_some(()));
    aggregator.settle();
    assert_eq!(health_reports(&aggregator), 1);
    script(&machine, "usr/sbin/smartctl", "exit 0");
    wait_for(&aggregator, &[]);
}

#[test]
fn the_bmc_tells_of_power_supplies_and_fans() {
    let machine = machine();
    let sensors = |supplies: &str, fans: &str| {
        let body = format!("if [ \"$3\" = Fan ]; then echo '{fans}'; else echo '{supplies}'; fi");
        script(&machine, "usr/bin/ipmitool", &body);
    };
    machine.write("dev/ipmi0", "");
    sensors(
        "Status | 62h | ok | 10.1 | Presence detected\n\
         Status | 63h | ok | 10.2 | Presence detected, Power Supply AC lost",
        "FAN1 | 41h | ok | 29.1 | 5400 RPM\nFAN2 | 42h | lcr | 29.2 | 0 RPM\n\
         FAN3 | 43h | ns | 29.3 | No Reading",
    );
    let (aggregator, _checks, _agent) = start_both(&machine);
    wait_for(&aggregator, &["warning fan FAN2 (29.2)", "warning power-supply Status (10.2)"]);
    sensors("Status | 63h | ok | 10.2 | Presence detected", "FAN2 | 42h | ok | 29.2 | 5400 RPM");
    wait_for(&aggregator, &[]);
}

#[test]
fn the_bmc_s_firmware_and_address_are_reported() {
    let machine = machine();
    machine.write("dev/ipmi0", "");
    let answers = "case $1 in mc) echo 'Firmware Revision : 7.10';; lan) printf '%s\\n' \
        'IP Address Source : DHCP Address' 'IP Address : 10.9.0.4' 'MAC Address : 02:00:00:00:09:04'; exit 1;; esac";
    script(&machine, "usr/bin/ipmitool", answers);
    let (aggregator, _checks, _agent) = start_both(&machine);
    let inventory = aggregator.inventory_when("the BMC", |it| {
        it.bmc.is_some() && it.identity.as_ref().is_some_and(|it| !it.bmc_address.is_empty())
    });
    let identity = inventory.identity.unwrap();
    assert_eq!(
        [inventory.bmc.unwrap().firmware, identity.bmc_address, identity.bmc_mac_address],
        ["7.10", "10.9.0.4", "02:00:00:00:09:04"]
    );
}
