//! The checks that read sysfs and procfs.

use muster_proto::v1::{Health, Inventory};

use crate::aggregator::Aggregator;
use crate::machine::Machine;
use crate::process::{Agent, run};

const CONTROLLER: &str = "sys/devices/system/edac/mc/mc0";
const CARD: &str = "sys/devices/pci0000:00/0000:01:00.0";
const PORT: &str = "sys/devices/pci0000:00/0000:01:00.0/net/eno1";
const DRIVE: &str = "sys/devices/pci0000:00/0000:00:17.0/ata1/host0/target0:0:0/0:0:0:0";
const BOOT_ID: &str = "proc/sys/kernel/random/boot_id";

/// Each finding as `SEVERITY CHECK DEVICE`.
pub fn findings(inventory: &Inventory) -> Vec<String> {
    let all = inventory.health.iter().flat_map(|health| &health.findings);
    all.map(|it| format!("{} {} {}", it.severity, it.check, it.device).trim().into()).collect()
}

#[track_caller]
pub fn wait_for(aggregator: &Aggregator, expected: &[&str]) -> Health {
    let what = format!("the findings {expected:?}");
    aggregator.inventory_when(&what, |it| findings(it) == expected).health.unwrap_or_default()
}

pub fn health_reports(aggregator: &Aggregator) -> usize {
    aggregator.reported().concat().iter().filter(|kind| *kind == "health").count()
}

/// A machine that has been up for a week, with counters that stand at 0.
pub fn machine() -> Machine {
    let machine = Machine::small();
    machine.write("proc/uptime", "604800.00 1.00\n");
    machine.write(BOOT_ID, "first\n");
    machine.files(CONTROLLER, "ue_count=0|ce_count=0");
    for (rank, label) in [(0, "CPU0 A1"), (1, "CPU0 A1"), (2, "CPU0 B1")] {
        let files = format!("dimm_label={label}|dimm_ue_count=0|dimm_ce_count=0");
        machine.files(&format!("{CONTROLLER}/rank{rank}"), &files);
    }
    for gravity in ["fatal", "nonfatal", "correctable"] {
        count_pcie_errors(&machine, gravity, "Undefined", 0);
    }
    machine.write("sys/bus/pci/slots/4/address", "0000:01:00\n");
    machine.files(PORT, "flags=0x1003|carrier_down_count=1|statistics/rx_crc_errors=0");
    machine.files(DRIVE, "state=running");
    machine
}

fn count_pcie_errors(machine: &Machine, gravity: &str, kind: &str, count: u64) {
    let text = format!("{kind} {count}\nTOTAL_ERR_{} {count}\n", gravity.to_uppercase());
    machine.write(&format!("{CARD}/aer_dev_{gravity}"), text);
}

fn watch(machine: &Machine, flags: &[&str]) -> (Aggregator, Agent) {
    let aggregator = Aggregator::start();
    let agent = Agent::spawn(run(machine, &aggregator.address).args(flags));
    aggregator.inventory();
    (aggregator, agent)
}

#[test]
fn a_healthy_machine_sends_nothing_of_its_health() {
    let machine = machine();
    let (aggregator, _agent) = watch(&machine, &[]);
    machine.files(&format!("{CONTROLLER}/rank0"), "dimm_ce_count=3");
    count_pcie_errors(&machine, "correctable", "RxErr", 40);
    machine.files(PORT, "statistics/rx_crc_errors=7");
    aggregator.settle();
    assert_eq!(aggregator.reported().len(), 1);
    assert_eq!(health_reports(&aggregator), 0);
}

#[test]
fn memory_errors_name_their_module() {
    let machine = machine();
    machine.files(&format!("{CONTROLLER}/rank1"), "dimm_ue_count=1");
    machine.files(CONTROLLER, "ue_count=1");
    assert_eq!(findings(&machine.scan()), ["critical memory-uncorrectable CPU0 A1"]);

    machine.files(CONTROLLER, "ue_count=3");
    let unplaced = "critical memory-uncorrectable mc0";
    assert_eq!(findings(&machine.scan()), ["critical memory-uncorrectable CPU0 A1", unplaced]);
}

#[test]
fn old_correctable_errors_are_no_rate_but_those_of_a_young_boot_are() {
    let machine = machine();
    machine.files(&format!("{CONTROLLER}/rank2"), "dimm_ce_count=500");
    assert!(findings(&machine.scan()).is_empty());
    machine.write("proc/uptime", "3600.00 1.00\n");
    assert_eq!(findings(&machine.scan()), ["warning memory-correctable CPU0 B1"]);
}

#[test]
fn a_million_correctable_errors_cost_one_report() {
    let machine = machine();
    let (aggregator, _agent) = watch(&machine, &[]);
    for step in 1..=5 {
        machine.files(&format!("{CONTROLLER}/rank2"), &format!("dimm_ce_count={}", step * 200_000));
        wait_for(&aggregator, &["warning memory-correctable CPU0 B1"]);
        aggregator.settle();
    }
    assert_eq!(health_reports(&aggregator), 1);
}

#[test]
fn poisoned_pages_are_critical_unless_they_were_retired_as_a_precaution() {
    let machine = machine();
    machine.write("proc/meminfo", "MemTotal: 16777216 kB\nHardwareCorrupted:     4 kB\n");
    assert_eq!(findings(&machine.scan()), ["critical memory-poisoned memory"]);
    machine.files("sys/devices/system/node/node0", "memory_failure/total=0");
    assert_eq!(findings(&machine.scan()), ["warning memory-poisoned memory"]);
}

#[test]
fn pcie_errors_are_graded_and_name_the_slot() {
    for (gravity, kind, expected) in [
        ("fatal", "DLP", "critical pcie-fatal 0000:01:00.0"),
        ("nonfatal", "CmpltTO", "critical pcie-nonfatal 0000:01:00.0"),
        ("nonfatal", "UnsupReq", "warning pcie-nonfatal 0000:01:00.0"),
    ] {
        let machine = machine();
        count_pcie_errors(&machine, gravity, kind, 2);
        let inventory = machine.scan();
        assert_eq!(findings(&inventory), [expected]);
        let finding = &inventory.health.unwrap().findings[0];
        assert!(finding.slot == "4" && finding.message.ends_with(kind), "{finding:?}");
    }
}

#[test]
fn a_storm_of_correctable_pcie_errors_ends_when_it_calms() {
    let machine = machine();
    let (aggregator, _agent) = watch(&machine, &["--pcie-errors=100/100ms"]);
    count_pcie_errors(&machine, "correctable", "BadTLP", 5000);
    wait_for(&aggregator, &["warning pcie-correctable 0000:01:00.0"]);
    wait_for(&aggregator, &[]);
}

#[test]
fn a_fault_that_happens_again_is_a_new_episode_and_a_reboot_ends_it() {
    let machine = machine();
    count_pcie_errors(&machine, "fatal", "DLP", 1);
    let (aggregator, agent) = watch(&machine, &[]);
    let episode = |it: &Inventory| it.health.as_ref().unwrap().findings[0].episode;
    let first = episode(&aggregator.inventory());

    drop(agent);
    let _agent = Agent::start(&machine, &aggregator.address);
    aggregator.settle();
    assert_eq!(health_reports(&aggregator), 1, "a restart is no news");

    count_pcie_errors(&machine, "fatal", "DLP", 2);
    aggregator.inventory_when("another episode", |it| episode(it) != first);
    count_pcie_errors(&machine, "fatal", "DLP", 0);
    wait_for(&aggregator, &[]);
}

#[test]
fn a_finding_about_a_rate_outlives_the_agents_restart() {
    let machine = machine();
    let (aggregator, agent) = watch(&machine, &[]);
    machine.files(&format!("{CONTROLLER}/rank2"), "dimm_ce_count=50");
    wait_for(&aggregator, &["warning memory-correctable CPU0 B1"]);

    drop(agent);
    machine.files(DRIVE, "state=offline");
    let _agent = Agent::start(&machine, &aggregator.address);
    wait_for(&aggregator, &["critical disk-offline sda", "warning memory-correctable CPU0 B1"]);
}

#[test]
fn a_file_that_cannot_be_read_neither_starts_nor_ends_a_finding() {
    let machine = machine();
    count_pcie_errors(&machine, "fatal", "DLP", 1);
    let (aggregator, _agent) = watch(&machine, &[]);
    machine.write(&format!("{CARD}/aer_dev_fatal"), "?\n");
    machine.write(&format!("{CONTROLLER}/rank0/dimm_ue_count"), "?\n");
    aggregator.settle();
    assert_eq!(findings(&aggregator.inventory()), ["critical pcie-fatal 0000:01:00.0"]);
}

#[test]
fn only_the_machines_own_disks_are_judged() {
    let machine = machine();
    let usb = machine.pci("0000:00:14.0", "0c03 8086 a36d", "xhci_hcd");
    let stick = format!("{usb}/usb1/1-1/1-1:1.0/host1/target1:0:0/1:0:0:0");
    machine.disk(&stick, "sdb", "size=2000|removable=1");
    let volume = "sys/devices/platform/host2/session1/target2:0:0/2:0:0:0";
    machine.disk(volume, "sdc", "size=2000");
    for device in [&stick, volume, DRIVE] {
        machine.files(device, "state=offline");
    }
    machine.files(DRIVE, "serial=S123");
    let inventory = machine.scan();
    assert_eq!(findings(&inventory), ["critical disk-offline sda"]);
    assert_eq!(inventory.health.unwrap().findings[0].serial, "S123");
}

#[test]
fn a_dead_nvme_controller_is_found_without_its_namespace() {
    let machine = machine();
    let controller = machine.pci("0000:05:00.0", "0108 144d a80a", "nvme") + "/nvme/nvme0";
    machine.files(&controller, "state=resetting|serial=N1");
    machine.link("sys/class/nvme/nvme0", &controller);
    assert!(findings(&machine.scan()).is_empty());
    machine.files(&controller, "state=dead");
    assert_eq!(findings(&machine.scan()), ["critical disk-offline nvme0"]);
}

#[test]
fn an_array_that_lacks_a_disk_is_a_warning_until_it_breaks() {
    let (machine, array) = (machine(), "sys/devices/virtual/block/md0");
    machine.files(array, "size=2000|md/degraded=0|md/array_state=clean");
    machine.link("sys/block/md0", array);
    assert!(findings(&machine.scan()).is_empty());
    machine.files(array, "md/degraded=1");
    assert_eq!(findings(&machine.scan()), ["warning raid-degraded md0"]);
    machine.files(array, "md/degraded=2|md/array_state=broken");
    assert_eq!(findings(&machine.scan()), ["critical raid-degraded md0"]);
}

#[test]
fn a_file_system_is_critical_only_if_errors_made_it_read_only() {
    let machine = machine();
    let mount = |options: &str| {
        let line = format!("30 1 8:1 / /data ro,relatime - ext4 /dev/sda1 {options}\n");
        machine.write("proc/self/mountinfo", line);
        findings(&machine.scan())
    };
    machine.files("sys/fs/ext4", "sda1/errors_count=0|loop0/errors_count=9");
    assert!(mount("ro").is_empty());
    machine.files("sys/fs/ext4", "sda1/errors_count=2");
    assert_eq!(mount("rw,errors=continue"), ["warning file-system sda1"]);
    assert_eq!(mount("ro,errors=remount-ro"), ["critical file-system sda1"]);

    machine.write("proc/uptime", "5000.00 9000.00\n");
    machine.files("sys/fs/ext4", "sda1/last_error_time=1600000000");
    assert_eq!(mount("ro"), ["warning file-system sda1"]);
    let now = std::time::UNIX_EPOCH.elapsed().unwrap().as_secs();
    machine.files("sys/fs/ext4", &format!("sda1/last_error_time={now}"));
    assert_eq!(mount("ro"), ["critical file-system sda1"]);

    let (aggregator, _agent) = watch(&machine, &[]);
    wait_for(&aggregator, &["critical file-system sda1"]);
    machine.remove("sys/block");
    aggregator.settle();
    wait_for(&aggregator, &["critical file-system sda1"]);
}

#[test]
fn a_port_is_sick_only_if_it_was_up_and_nobody_switched_it_off() {
    let machine = machine();
    let spare = machine.pci("0000:02:00.0", "0200 8086 1521", "igb");
    machine.interface(&spare, "eno2", "operstate=down|flags=0x1003|address=02:00:00:00:00:02");
    let (aggregator, _agent) = watch(&machine, &["--link-down-after=100ms"]);

    machine.files(PORT, "operstate=down");
    let health = wait_for(&aggregator, &["critical link-down eno1"]);
    assert_eq!(health.findings[0].serial, "02:00:00:00:00:01");
    machine.files(PORT, "operstate=up");
    wait_for(&aggregator, &[]);

    let reports = health_reports(&aggregator);
    machine.files(PORT, "flags=0x1002|operstate=down");
    aggregator.settle();
    assert_eq!(health_reports(&aggregator), reports);
}

#[test]
fn a_port_that_stays_down_after_a_reboot_is_found_once_the_boot_is_over() {
    let (machine, state) = (machine(), tempfile::tempdir().unwrap());
    let state = format!("--state-dir={}", state.path().display());
    let flags = ["--link-down-after=1ms", &state];
    let (aggregator, agent) = watch(&machine, &flags);
    assert!(agent.terminate().success());

    machine.write(BOOT_ID, "second\n");
    machine.write("proc/uptime", "20.00 1.00\n");
    machine.files(PORT, "operstate=down");
    let _agent = Agent::spawn(run(&machine, &aggregator.address).args(flags));
    aggregator.settle();
    assert_eq!(health_reports(&aggregator), 0);
    machine.write("proc/uptime", "400.00 1.00\n");
    wait_for(&aggregator, &["critical link-down eno1"]);
}

#[test]
fn infiniband_ports_go_down_flap_and_count_errors() {
    let machine = machine();
    let adapter = machine.pci("0000:06:00.0", "0207 15b3 1021", "mlx5_core") + "/infiniband/mlx5_0";
    let port = format!("{adapter}/ports/1");
    machine.files(&adapter, "node_guid=b83f:d203:0001:0002");
    machine.files(&port, "link_layer=InfiniBand|state=4: ACTIVE|phys_state=5: LinkUp");
    machine.files(&port, "counters/link_downed=4|counters/symbol_error=900");
    machine.link("sys/class/infiniband/mlx5_0", &adapter);
    let (aggregator, _agent) = watch(&machine, &["--link-down-after=1ms"]);
    assert!(findings(&aggregator.inventory()).is_empty(), "a link counts errors as it trains");

    machine.files(&port, "phys_state=2: Polling|state=1: DOWN");
    wait_for(&aggregator, &["critical link-down mlx5_0/1"]);
    machine.files(&port, "state=4: ACTIVE|counters/link_downed=7|counters/symbol_error=1100");
    wait_for(&aggregator, &["warning link-errors mlx5_0/1", "warning link-flapping mlx5_0/1"]);
}

#[test]
fn ethernet_ports_flap_and_count_errors() {
    let machine = machine();
    let (aggregator, _agent) = watch(&machine, &[]);
    machine.files(PORT, "carrier_down_count=4|statistics/rx_crc_errors=120");
    wait_for(&aggregator, &["warning link-errors eno1", "warning link-flapping eno1"]);
}

#[test]
fn a_bond_that_still_works_is_a_warning() {
    let machine = machine();
    let card = machine.pci("0000:02:00.0", "0200 8086 1521", "igb");
    let second = machine.interface(&card, "eno2", "flags=0x1003|address=02:00:00:00:00:02");
    let bond = machine.interface("", "bond0", "flags=0x1403|bonding/slaves=eno1 eno2");
    [PORT, &second].iter().for_each(|port| machine.link(&format!("{port}/master"), &bond));
    let (aggregator, _agent) = watch(&machine, &["--link-down-after=1ms"]);

    machine.files(&second, "operstate=down");
    wait_for(&aggregator, &["warning bond-degraded bond0", "warning link-down eno2"]);
    [PORT, &bond].iter().for_each(|link| machine.files(link, "operstate=down"));
    let all =
        ["critical bond-degraded bond0", "critical link-down eno1", "critical link-down eno2"];
    wait_for(&aggregator, &all);
}

#[test]
fn an_amd_card_is_asked_for_its_counts_only_while_it_is_awake() {
    let machine = machine();
    machine.write("proc/uptime", "900.00 1.00\n");
    let card = machine.pci("0000:0c:00.0", "1200 1002 74a1", "amdgpu");
    machine.write(&format!("{card}/ras/umc_err_count"), "ue: 1\nce: 4000\n");
    machine.write(&format!("{card}/ras/gfx_err_count"), "ue: 0\nce: 0\n");
    let both = ["warning gpu-correctable 0000:0c:00.0", "critical gpu-uncorrectable 0000:0c:00.0"];
    assert_eq!(findings(&machine.scan()), both);
    machine.files(&card, "power/runtime_status=suspended");
    assert!(findings(&machine.scan()).is_empty());
}
