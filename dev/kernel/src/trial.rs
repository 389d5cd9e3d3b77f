//! Takes steps, and judges what the aggregator makes of them.

use std::fs;
use std::path::PathBuf;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail, ensure};
use muster_proto::v1::{HardwareLoss, Node};
use tempfile::TempDir;

use crate::aggregator::Aggregator;
use crate::guest::{Firmware, Guest};
use crate::machine::{CARDS, Loss, Machine, Part, SATA_FIRMWARE, SATA_MODEL, State};
use crate::packages::Packages;
use crate::step::Step;
use crate::tools;

/// Longer than the 5 s after which a part that has vanished becomes a loss.
const LINGER: Duration = Duration::from_secs(7);
/// For the aggregator to catch up with a change. It is well short of the minutes that a boot is
/// allowed, so a loss that waits for those does not pass.
const DEADLINE: Duration = Duration::from_secs(120);

pub struct Trial {
    guest: Option<Guest>,
    machine: Machine,
    firmware: Firmware,
    aggregator: Aggregator,
    /// The losses that were true before the present step or are after it.
    allowed: Vec<Loss>,
    /// The labels that the present step may not take away.
    lasting_labels: Vec<String>,
    raised: usize,
    work: TempDir,
    history_file: PathBuf,
    has_passed: bool,
}

impl Trial {
    pub fn start(packages: Packages) -> Result<Self> {
        let work = TempDir::with_prefix("muster-kernel-")?;
        let aggregator = Aggregator::start(work.path(), &[])?;
        let history_file = packages.home().join("history.txt");
        let firmware = Firmware::build(packages, work.path(), aggregator.port())?;
        let (guest, allowed, lasting_labels, raised, has_passed) = Default::default();
        let machine = Machine::new();
        let mut trial = Self {
            guest,
            machine,
            firmware,
            aggregator,
            allowed,
            lasting_labels,
            raised,
            work,
            history_file,
            has_passed,
        };
        trial.boot(false).and_then(|()| trial.settle()).context("the first boot")?;
        trial.check_details()?;
        Ok(trial)
    }

    pub fn machine(&self) -> &Machine {
        &self.machine
    }

    pub fn take(&mut self, step: Step, lingers: bool) -> Result<()> {
        let before = self.machine.losses();
        step.record(&mut self.machine);
        let new: Vec<_> =
            self.machine.losses().into_iter().filter(|it| !before.contains(it)).collect();
        self.raised += new.len();
        self.lasting_labels.clear();
        if matches!(step, Step::Reboot { .. } | Step::RestartAgent) && new.is_empty() {
            self.lasting_labels.extend(self.aggregator.node()?.labels.into_keys());
        }
        self.allowed = [before, new].concat();
        match step {
            Step::Reboot { .. } => self.boot(true)?,
            _ => step.perform(&self.machine, self.guest.as_mut().context("no guest")?)?,
        }
        self.settle()?;
        if lingers {
            self.linger()?;
            self.check_losses()?;
        }
        Ok(())
    }

    /// The drivers come only after the agent has reported the machine without them.
    fn boot(&mut self, lingers: bool) -> Result<()> {
        self.guest = None;
        self.guest.insert(self.firmware.boot(&self.machine)?).start_agent("")?;
        let boot_id = self.guest()?.qemu.run("cat /proc/sys/kernel/random/boot_id")?;
        self.eventually(|trial| {
            let identity = trial.aggregator.node()?.inventory.and_then(|it| it.identity);
            ensure!(identity.is_some_and(|it| it.boot_id == boot_id), "the agent has not reported");
            Ok(())
        })?;
        if lingers {
            self.linger()?;
        }
        // A port is truly down when its driver has just loaded, and a disk may truly be back.
        let may_go = ["muster/nic-speed-mbps", "muster/hardware-drift"];
        self.lasting_labels.retain(|key| !may_go.contains(&key.as_str()));
        let guest = self.guest.as_mut().context("no guest")?;
        guest.load_drivers()?;
        if self.machine.state(Part::SataDisk) == State::Removed {
            guest.set_sata_disk(State::Removed)?;
        }
        for card in CARDS.iter().filter(|card| self.machine.state(**card) == State::Working) {
            guest.await_driver(&self.machine, *card)?;
        }
        guest.raise_ports()
    }

    fn guest(&mut self) -> Result<&mut Guest> {
        self.guest.as_mut().context("no guest")
    }

    fn settle(&mut self) -> Result<()> {
        self.eventually(|trial| {
            trial.check_losses()?;
            let node = trial.aggregator.node()?;
            tools::compare(&node.inventory.clone().unwrap_or_default(), &mut trial.guest()?.qemu)?;
            trial.check_counts(&node)
        })
    }

    fn eventually(&mut self, check: impl Fn(&mut Self) -> Result<()>) -> Result<()> {
        let deadline = Instant::now() + DEADLINE;
        loop {
            let outcome = check(self);
            self.check_sightings()?;
            if outcome.is_ok() || Instant::now() > deadline {
                return outcome;
            }
            std::thread::sleep(Duration::from_millis(200));
        }
    }

    /// Gives a false loss the time to appear.
    fn linger(&self) -> Result<()> {
        std::thread::sleep(LINGER);
        self.check_sightings()
    }

    fn check_losses(&self) -> Result<()> {
        let (listed, truth) = (self.aggregator.losses()?, self.machine.losses());
        let mut found: Vec<_> = listed.iter().map(as_loss).collect();
        found.sort();
        ensure!(found == truth, "the true losses are {truth:?}, but these are listed: {listed:#?}");
        Ok(())
    }

    /// The kernel takes its time too, and until it is done it agrees with an agent that is behind.
    fn check_counts(&self, node: &Node) -> Result<()> {
        let inventory = node.inventory.clone().unwrap_or_default();
        let disks = inventory.storage.unwrap_or_default().disks.len();
        let interfaces = inventory.network.unwrap_or_default().interfaces;
        let links = interfaces.iter().filter(|it| it.physical && it.operstate == "up").count();
        let truth = (self.machine.visible_disks(), self.machine.visible_links());
        ensure!(
            (disks, links) == truth,
            "{disks} disks and {links} links are reported, not {truth:?}"
        );
        Ok(())
    }

    fn check_sightings(&self) -> Result<()> {
        for (node, losses) in self.aggregator.sightings()? {
            if let Some(loss) = losses.iter().find(|it| !self.allowed.contains(&as_loss(it))) {
                bail!("a false loss: {loss:?}");
            }
            let drift = node.conditions.iter().filter(|it| it.r#type == "HardwareDrift").count();
            ensure!(drift <= self.allowed.len(), "a false loss among {:?}", node.conditions);
            let gone = self.lasting_labels.iter().filter(|key| !node.labels.contains_key(*key));
            let gone: Vec<_> = gone.collect();
            ensure!(gone.is_empty(), "labels vanished: {gone:?}");
        }
        Ok(())
    }

    /// What no tool in the guest can confirm.
    fn check_details(&self) -> Result<()> {
        let sata = self.sql("SELECT model, firmware FROM muster.disks WHERE transport = 'sata'")?;
        ensure!(sata == format!("{SATA_MODEL}|{SATA_FIRMWARE}"), "the SATA disk is {sata}");
        ensure!(self.sql("SELECT up FROM muster.nics WHERE name = 'lo'")? == "t", "lo is not up");
        let labels = self.aggregator.node()?.labels;
        let has = |name| labels.contains_key(&format!("feature.node.kubernetes.io/{name}"));
        ensure!(has("memory-nv.present") && !has("memory-nv.dax"), "the NVDIMM gives {labels:?}");
        Ok(())
    }

    /// Checks the history, and returns how many true losses were raised.
    pub fn finish(mut self) -> Result<usize> {
        let said = |pattern: &str| {
            self.sql(&format!("SELECT DISTINCT description FROM muster.changes WHERE {pattern}"))
        };
        let noise = said("description ~* 'details changed' OR description ~ 'KiB'")?;
        ensure!(noise.is_empty(), "history is vague or noisy:\n{noise}");
        let ghosts = said("description ~ '[^0-9.]0 (B|bytes)'")?;
        ensure!(ghosts.is_empty(), "history has disks that were half read:\n{ghosts}");
        self.has_passed = true;
        Ok(self.raised)
    }

    fn sql(&self, query: &str) -> Result<String> {
        Ok(self.aggregator.postgres.sql(query)?)
    }
}

fn as_loss(loss: &HardwareLoss) -> Loss {
    (loss.kind.clone(), loss.serial.clone())
}

impl Drop for Trial {
    fn drop(&mut self) {
        let history =
            "SELECT changed_at::time(1), description FROM muster.changes ORDER BY revision";
        let history = self.sql(history).unwrap_or_default();
        let _ = fs::write(&self.history_file, &history);
        if self.has_passed {
            return;
        }
        let console = fs::read(self.work.path().join("console")).unwrap_or_default();
        for (title, text) in
            [("console", &*String::from_utf8_lossy(&console)), ("history", &history)]
        {
            let lines: Vec<_> = text.lines().collect();
            eprintln!(
                "The end of the {title}:\n{}\n",
                lines[lines.len().saturating_sub(40)..].join("\n")
            );
        }
    }
}
