//! The running guest, and what can be done inside it.

use std::path::{Path, PathBuf};

use anyhow::{Result, bail};
use serde_json::json;

use crate::image::{self, LATE_DRIVERS};
use crate::machine::{Machine, Part, State};
use crate::packages::{Packages, TRIPLE};
use crate::qemu::Qemu;

pub const NODE: &str = "guest";
/// The only address that the guest can reach.
const AGGREGATOR: &str = "10.0.2.100:7447";
const KERNEL_OPTIONS: &str =
    "console=ttyS0 quiet panic=-1 intel_iommu=on iommu=pt mitigations=off no_timer_check";

/// What every boot starts from.
pub struct Firmware {
    packages: Packages,
    work: PathBuf,
    initramfs: PathBuf,
    aggregator_port: u16,
}

impl Firmware {
    pub fn build(packages: Packages, work: &Path, aggregator_port: u16) -> Result<Self> {
        let initramfs =
            image::build(&packages, &muster_bench::rig::program("muster-agent")?, work)?;
        Ok(Self { packages, work: work.into(), initramfs, aggregator_port })
    }

    /// Boots with none of the drivers for the machine's own parts, and no agent yet.
    pub fn boot(&self, machine: &Machine) -> Result<Guest> {
        let Self { packages, work, initramfs, aggregator_port } = self;
        let mut qemu = packages.command(&packages.find("bin/qemu-system-x86_64")?);
        if let Ok(modules) = packages.find(&format!("lib/{TRIPLE}/qemu")) {
            qemu.env("QEMU_MODULE_DIR", modules);
        }
        for firmware in ["share/qemu", "share/seabios"] {
            qemu.arg("-L").arg(packages.find(firmware)?);
        }
        // Emulation works wherever the tests do, and its slowness brings out races.
        // With a thread for each CPU, the kernel now and then panics as it patches its own code.
        qemu.args(["-accel", "tcg,thread=single"]);
        qemu.args(["-nodefaults", "-display", "none", "-no-reboot"]);
        qemu.arg("-kernel").arg(packages.kernel()?.1).arg("-initrd").arg(initramfs);
        qemu.args(["-append", KERNEL_OPTIONS]).args(machine.arguments());
        let relay =
            format!("{} nc 127.0.0.1 {aggregator_port}", packages.find("bin/busybox")?.display());
        qemu.arg("-netdev")
            .arg(format!("user,id=up,restrict=on,guestfwd=tcp:{AGGREGATOR}-cmd:{relay}"));
        qemu.args(["-device", "virtio-net-pci,netdev=up,addr=2,romfile="]);
        Ok(Guest { qemu: Qemu::start(qemu, work)? })
    }
}

pub struct Guest {
    pub qemu: Qemu,
}

impl Guest {
    /// Without privileges, as under the unit. `-u` tells it from the checks, which are the same program.
    pub fn start_agent(&mut self, flags: &str) -> Result<()> {
        self.run(&format!(
            "start-stop-daemon -S -u 999 -c 999:999 -x /tools/muster-agent -- run --name {NODE} {flags}
                --aggregator {AGGREGATOR} --state-dir /state >/dev/console 2>&1 & echo $! >/tmp/agent"
        ))
    }

    pub fn start_checks(&mut self) -> Result<()> {
        self.run("/tools/muster-agent checks --check-interval 2s >/dev/console 2>&1 &")
    }

    pub fn stop_agent(&mut self) -> Result<()> {
        self.end("agent")
    }

    pub fn load_drivers(&mut self) -> Result<()> {
        self.run(&format!("modprobe -a {}", LATE_DRIVERS.join(" ")))
    }

    /// Does what a network manager would. A port that returns from a pod may have any name.
    pub fn raise_ports(&mut self) -> Result<()> {
        self.run(
            "for port in /sys/bus/pci/devices/*/net/*; do ip link set ${port##*/} up 2>/dev/null || :; done",
        )
    }

    /// Waits for the driver of a card that has just been plugged in or given back.
    pub fn await_driver(&mut self, machine: &Machine, card: Part) -> Result<()> {
        let sign = if card.driver() == "nvme" { "nvme/nvme*" } else { "net/*" };
        self.run(&format!("until [ -e {}/{sign} ]; do sleep 0.1; done", function(machine, card)))
    }

    /// Moves a card to another driver, as driverctl and libvirt do.
    pub fn rebind(&mut self, machine: &Machine, card: Part, driver: &str) -> Result<()> {
        self.run(&format!(
            "cd {}; address=${{PWD##*/}}; echo {driver} >driver_override;
            echo $address >driver/unbind; echo $address >/sys/bus/pci/drivers_probe;
            readlink driver | grep -q {driver}",
            function(machine, card)
        ))
    }

    /// An emulated card may miss a change that comes while it negotiates, so the kernel is asked.
    pub fn set_link(&mut self, machine: &Machine, nic: Part) -> Result<()> {
        let is_up = machine.state(nic) == State::Working;
        let await_carrier = format!(
            "for _ in $(seq 50); do grep -q {} {}/net/*/carrier && echo seen && break; sleep 0.1; done",
            u8::from(is_up),
            function(machine, nic)
        );
        for _ in 0..5 {
            self.qemu.ask("set_link", json!({"name": nic.id(), "up": is_up}))?;
            if self.qemu.run(&await_carrier)?.contains("seen") {
                return Ok(());
            }
            self.qemu.ask("set_link", json!({"name": nic.id(), "up": !is_up}))?;
            self.run("sleep 3")?;
        }
        bail!("the kernel does not notice the link's change")
    }

    pub fn give_to_pod(&mut self, machine: &Machine, nic: Part) -> Result<()> {
        self.run(&format!(
            "unshare -n sleep 1000000 >/dev/null 2>&1 & pod=$!; echo $pod >/tmp/{};
            while [ $(readlink /proc/$pod/ns/net) = $(readlink /proc/1/ns/net) ]; do sleep 0.1; done;
            ip link set $(ls {}/net) netns $pod",
            nic.id(),
            function(machine, nic)
        ))
    }

    /// The kernel hands a port back when its namespace ends.
    pub fn end_pod(&mut self, nic: Part) -> Result<()> {
        self.end(&nic.id())
    }

    fn end(&mut self, name: &str) -> Result<()> {
        self.run(&format!(
            "read -r id </tmp/{name}; kill $id; while [ -e /proc/$id ]; do sleep 0.1; done"
        ))
    }

    pub fn set_namespace(&mut self, machine: &Machine, state: State) -> Result<()> {
        let verb = if state == State::Removed { "detach" } else { "attach" };
        self.run(&format!(
            "cd {}/nvme/nvme*; until grep -q live state; do sleep 0.1; done; device=/dev/${{PWD##*/}};
            /tools/nvme {verb}-ns $device -n 2 -c $(cat cntlid); /tools/nvme ns-rescan $device",
            function(machine, Part::SplitDrive)
        ))
    }

    /// QEMU cannot pull a SATA disk, so the kernel is told that it has gone.
    pub fn set_sata_disk(&mut self, state: State) -> Result<()> {
        const HOST: &str = "/sys/bus/pci/devices/0000:00:1f.2/ata1/host*";
        self.run(&match state {
            State::Removed => format!(
                "until [ -e {HOST}/target*/*/block ]; do sleep 0.1; done; cd {HOST}/target*/*:0; echo 1 >delete"
            ),
            _ => format!("cd {HOST}/scsi_host/host*; echo '- - -' >scan"),
        })
    }

    fn run(&mut self, script: &str) -> Result<()> {
        self.qemu.run(script).map(drop)
    }
}

/// A pattern for a card's directory in sysfs.
fn function(machine: &Machine, card: Part) -> String {
    format!("/sys/bus/pci/devices/{}/0000:??:00.0", machine.port(card))
}
