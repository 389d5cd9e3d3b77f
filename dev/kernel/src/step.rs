//! The changes that can be made to the machine.

use anyhow::Result;
use fastrand::Rng;

use crate::guest::Guest;
use crate::machine::{CARDS, DISKS, HOT_PLUGGABLE, Machine, NICS, Part, SLOTS, State};

#[derive(Clone, Copy, Debug)]
pub enum Step {
    Remove(Part),
    /// A card comes back in another slot.
    Restore(Part),
    ToVfio(Part),
    FromVfio(Part),
    ToPod(Part),
    FromPod(Part),
    Unlink(Part),
    Link(Part),
    RestartAgent,
    /// Cuts the power, moves each card along by `turn` slots, and perhaps takes one out.
    Reboot {
        turn: u8,
        without: Option<Part>,
    },
}

impl Step {
    pub fn random(machine: &Machine, random: &mut Rng) -> Self {
        if random.u8(..30) == 0 {
            let without = random.choice(HOT_PLUGGABLE).copied().filter(|_| random.bool());
            return Self::Reboot { turn: random.u8(1..SLOTS), without };
        }
        let mut steps = vec![Self::RestartAgent];
        for &part in CARDS.iter().chain(DISKS) {
            if part == Part::Namespace && machine.state(Part::SplitDrive) != State::Working {
                continue;
            }
            let can_be_removed = HOT_PLUGGABLE.contains(&part) || DISKS.contains(&part);
            let undo = match machine.state(part) {
                State::Working => {
                    steps.extend(can_be_removed.then_some(Self::Remove(part)));
                    steps.extend(CARDS.contains(&part).then_some(Self::ToVfio(part)));
                    if NICS.contains(&part) {
                        steps.push(Self::ToPod(part));
                        // The kernel may never hear that an emulated e1000e has lost its link.
                        steps.extend((part == Part::FastNic).then_some(Self::Unlink(part)));
                    }
                    continue;
                }
                State::Removed => Self::Restore(part),
                State::UnderVfio => Self::FromVfio(part),
                State::InPod => Self::FromPod(part),
                State::Unlinked => Self::Link(part),
            };
            // So that most of the machine works at any time.
            steps.extend([undo; 3]);
            if can_be_removed && matches!(undo, Self::FromVfio(_) | Self::Link(_)) {
                steps.push(Self::Remove(part));
            }
        }
        random.choice(steps).unwrap_or(Self::RestartAgent)
    }

    /// Changes the record of the machine.
    pub fn record(self, machine: &mut Machine) {
        match self {
            Self::Remove(part) => machine.set(part, State::Removed),
            Self::ToVfio(part) => machine.set(part, State::UnderVfio),
            Self::ToPod(part) => machine.set(part, State::InPod),
            Self::Unlink(part) => machine.set(part, State::Unlinked),
            Self::Restore(part) | Self::FromVfio(part) | Self::FromPod(part) | Self::Link(part) => {
                machine.set(part, State::Working);
            }
            Self::RestartAgent => {}
            Self::Reboot { turn, without } => {
                machine.power_off(turn);
                without.into_iter().for_each(|card| machine.set(card, State::Removed));
            }
        }
        if let Self::Restore(card) = self
            && CARDS.contains(&card)
        {
            machine.move_on(card);
        }
    }

    /// Changes the running guest to match the record. A reboot is left to the caller.
    pub fn perform(self, machine: &Machine, guest: &mut Guest) -> Result<()> {
        match self {
            Self::Remove(part @ Part::Namespace) | Self::Restore(part @ Part::Namespace) => {
                guest.set_namespace(machine, machine.state(part))?;
            }
            Self::Remove(part @ Part::SataDisk) | Self::Restore(part @ Part::SataDisk) => {
                guest.set_sata_disk(machine.state(part))?;
            }
            Self::Remove(part) => guest.qemu.unplug(&part.id())?,
            Self::Restore(part) => drop(guest.qemu.ask("device_add", machine.device(part))?),
            Self::ToVfio(card) => guest.rebind(machine, card, "vfio-pci")?,
            Self::FromVfio(card) => guest.rebind(machine, card, card.driver())?,
            Self::ToPod(nic) => guest.give_to_pod(machine, nic)?,
            Self::FromPod(nic) => guest.end_pod(nic)?,
            Self::Unlink(nic) | Self::Link(nic) => guest.set_link(machine, nic)?,
            Self::RestartAgent => guest.stop_agent().and_then(|()| guest.start_agent(""))?,
            Self::Reboot { .. } => {}
        }
        if let Self::Restore(card) | Self::FromVfio(card) | Self::FromPod(card) = self
            && CARDS.contains(&card)
        {
            guest.await_driver(machine, card)?;
            guest.raise_ports()?;
        }
        Ok(())
    }
}
