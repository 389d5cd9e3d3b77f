//! Runs the real agent on a real kernel, under QEMU, and changes the machine beneath it.
//!
//! `machine` is the truth, and `step` changes both it and the `guest`. After each step the `trial`
//! requires that the `aggregator` lists exactly the true losses, has listed no other on the way,
//! and holds the same facts as the guest's own `tools` print.

mod aggregator;
mod guest;
mod health;
mod image;
mod machine;
mod packages;
mod qemu;
mod step;
mod tools;
mod trial;

use std::time::Instant;

use anyhow::{Context, Result};
use clap::Parser;

use crate::machine::Part::*;
use crate::packages::Packages;
use crate::step::Step::{self, *};
use crate::trial::Trial;

/// Runs the agent on a real kernel, under QEMU, and changes the machine beneath it.
#[derive(Parser)]
#[command(name = "muster-kernel")]
enum Command {
    /// Make each kind of change once
    Check,
    /// Make parts sick, and follow each to a taint and an alert
    Health,
    /// Make changes at random
    Storm {
        #[arg(long, default_value_t = 200)]
        steps: u32,
        /// The same seed gives the same steps [default: a random one]
        #[arg(long)]
        seed: Option<u64>,
    },
}

#[rustfmt::skip]
const CHECK: &[Step] = &[
    ToVfio(FirstDrive), FromVfio(FirstDrive),
    Remove(Namespace), Restore(Namespace),
    ToVfio(FirstPath), Remove(SecondDrive), FromVfio(FirstPath), Restore(SecondDrive),
    ToVfio(FirstNic), ToPod(SecondNic), Remove(FastNic), RestartAgent,
    FromVfio(FirstNic), FromPod(SecondNic), Restore(FastNic),
    Unlink(FastNic), Remove(SataDisk), Remove(ScsiDisk), Link(FastNic), Restore(SataDisk),
    Restore(ScsiDisk),
    Reboot { turn: 1, without: None },
    Reboot { turn: 3, without: Some(FirstDrive) }, Restore(FirstDrive),
];

fn main() -> Result<()> {
    let command = Command::parse();
    let Some(packages) = Packages::fetch()? else {
        muster_testing::skip("the real-kernel test needs Debian's packages for x86-64");
        return Ok(());
    };
    let steps = match command {
        Command::Health => return health::run(packages),
        Command::Check => None,
        Command::Storm { steps, seed } => Some((steps, seed)),
    };
    let start = Instant::now();
    let mut trial = Trial::start(packages)?;
    let take = |trial: &mut Trial, number: u32, step: Step, lingers: bool| {
        println!("{:>5} s  {number:>3}  {step:?}", start.elapsed().as_secs());
        trial.take(step, lingers).with_context(|| format!("step {number}, {step:?}"))
    };
    match steps {
        None => {
            (1..).zip(CHECK).try_for_each(|(number, step)| take(&mut trial, number, *step, true))?
        }
        Some((steps, seed)) => {
            let seed = seed.unwrap_or_else(|| fastrand::u64(..1_000_000));
            println!("Seed {seed}");
            let mut random = fastrand::Rng::with_seed(seed);
            for number in 1..=steps {
                let step = Step::random(trial.machine(), &mut random);
                // Most steps follow at once, so that they meet the last one's timers.
                take(&mut trial, number, step, random.u8(..4) == 0 || number == steps)?;
            }
        }
    }
    let losses = trial.finish()?;
    println!("Passed in {} s: {losses} true losses raised, none false", start.elapsed().as_secs());
    Ok(())
}
