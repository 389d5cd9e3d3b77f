//! Makes parts of the guest sick, and follows each to a finding, a taint and a webhook, and back.

use std::path::Path;
use std::process::Command;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, ensure};
use muster_bench::rig::program;
use muster_testing::Alertmanager;
use serde_json::json;
use tempfile::TempDir;

use crate::aggregator::Aggregator;
use crate::guest::{Firmware, Guest, NODE};
use crate::machine::{Machine, Part};
use crate::packages::{Packages, output};

const DEADLINE: Duration = Duration::from_secs(120);
const RULES: &str = include_str!("../../../deploy/rules/health.yaml");
const SCSI_STATE: &str = "/sys/bus/pci/devices/0000:00:03.0/virtio*/host*/target*/*:0/state";
/// Poisons the first free page from 640 MiB on, so that nothing in the guest is harmed.
const POISON: &str = "first=163840;
    line=$(dd if=/proc/kpageflags bs=8 skip=$first count=32768 2>/dev/null | od -An -v -tx8 -w8 |
        grep -n -m1 0000000000000400 | cut -d: -f1);
    echo $(((first + line - 1) * 4096)) >/sys/devices/system/memory/hard_offline_page";

struct Ward {
    aggregator: Aggregator,
    alertmanager: Alertmanager,
    start: Instant,
}

pub fn run(packages: Packages) -> Result<()> {
    let Some(alertmanager) = Alertmanager::start() else { return Ok(()) };
    let work = TempDir::with_prefix("muster-kernel-")?;
    let aggregator = Aggregator::start(work.path(), &["--alertmanager", &alertmanager.url])?;
    let firmware = Firmware::build(packages, work.path(), aggregator.port())?;
    let ward = Ward { aggregator, alertmanager, start: Instant::now() };
    let outcome = ward.try_each_fault(&firmware, work.path());
    if outcome.is_err() {
        eprintln!("{}", std::fs::read_to_string(work.path().join("console"))?);
    }
    outcome
}

impl Ward {
    fn try_each_fault(&self, firmware: &Firmware, work: &Path) -> Result<()> {
        std::fs::write(work.join("rules.yaml"), RULES)?;
        self.muster(&["apply", "-f", &work.join("rules.yaml").to_string_lossy()])?;
        let mut guest = self.boot(firmware)?;

        for (bits, is_sick) in [(4, true), (0, false)] {
            let path = format!("/machine/peripheral/{}", Part::FirstDrive.id());
            let change = json!({"path": path, "property": "smart_critical_warning", "value": bits});
            guest.qemu.ask("qom-set", change)?;
            self.expect("nvme-critical-warning", is_sick.then_some(&Part::FirstDrive.serial()))?;
        }

        for (state, is_sick) in [("offline", true), ("running", false)] {
            guest.qemu.run(&format!("for file in {SCSI_STATE}; do echo {state} >$file; done"))?;
            self.expect("disk-offline", is_sick.then_some(&Part::ScsiDisk.serial()))?;
        }

        // At a root port, since QEMU's network cards record an error and tell no one.
        let poisoned_packet = "pcie_aer_inject_error slot0 0x1000";
        guest.qemu.ask("human-monitor-command", json!({"command-line": poisoned_packet}))?;
        self.expect("pcie-nonfatal", Some(""))?;
        self.muster(&["accept", NODE, "--check", "pcie-nonfatal"])?;
        self.expect("pcie-nonfatal", None)?;

        guest.qemu.run(POISON)?;
        self.expect("memory-poisoned", Some(""))?;
        drop(guest);
        let _guest = self.boot(firmware)?;
        self.expect("memory-poisoned", None)?;

        let found = "SELECT string_agg(check_name, ' ' ORDER BY failed_at) FROM muster.failures";
        let found = self.aggregator.postgres.sql(found)?;
        let injected = "nvme-critical-warning disk-offline pcie-nonfatal memory-poisoned";
        ensure!(found == injected, "it found {found}");
        println!("Passed in {} s: 4 true findings, none false", self.start.elapsed().as_secs());
        Ok(())
    }

    fn boot(&self, firmware: &Firmware) -> Result<Guest> {
        let mut guest = firmware.boot(&Machine::new())?;
        guest.load_drivers()?;
        guest.raise_ports()?;
        guest.start_checks()?;
        guest.start_agent("--interval 3s")?;
        Ok(guest)
    }

    fn muster(&self, arguments: &[&str]) -> Result<String> {
        let server = format!("127.0.0.1:{}", self.aggregator.port());
        output(Command::new(program("muster")?).args(arguments).env("MUSTER_SERVER", server))
    }

    /// With a serial, one part is sick by that check. Without, the machine is well.
    fn expect(&self, check: &str, serial: Option<&str>) -> Result<()> {
        let word = if serial.is_some() { Alertmanager::FIRING } else { Alertmanager::RESOLVED };
        let look = || {
            let node = self.aggregator.node()?;
            let found = node.findings.iter().map(|it| (&*it.check, &*it.serial));
            ensure!(found.eq(serial.map(|serial| (check, serial))), "found {:?}", node.findings);
            let is_tainted = node.taints.iter().any(|it| it.key.ends_with("/hardware-fault"));
            ensure!(is_tainted == serial.is_some(), "its taints are {:?}", node.taints);
            ensure!(self.alertmanager.last_word(NODE, check) == Some(word), "no webhook");
            Ok(())
        };
        let deadline = Instant::now() + DEADLINE;
        while look().is_err() && Instant::now() < deadline {
            std::thread::sleep(Duration::from_millis(200));
        }
        look().with_context(|| format!("{check} should be {word}"))?;
        println!("{:>5} s  {check} is {word}", self.start.elapsed().as_secs());
        Ok(())
    }
}
