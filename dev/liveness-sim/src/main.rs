//! The command that runs many schedules, or shows one.

use std::collections::BTreeMap;
use std::process::ExitCode;

use muster_liveness_sim::{Current, Logic, Release01, Schedule, Totals, run};

const USAGE: &str = "\
Usage: muster-liveness-sim [--release-0.1] [SCHEDULES | --seed SEED]

Runs seeds 1 to SCHEDULES (a million), or prints every event of one SEED.
With --release-0.1, aggregators follow the logic of release 0.1.0.";

fn main() -> ExitCode {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let arguments: Vec<_> = arguments.iter().map(String::as_str).collect();
    let outcome = match &arguments[..] {
        ["--release-0.1", rest @ ..] => simulate::<Release01>(rest),
        all => simulate::<Current>(all),
    };
    outcome.unwrap_or_else(|| {
        eprintln!("{USAGE}");
        ExitCode::from(2)
    })
}

fn simulate<L: Logic>(arguments: &[&str]) -> Option<ExitCode> {
    let (seeds, trace) = match arguments {
        [] => (1..=1_000_000, false),
        [schedules] => (1..=schedules.parse().ok()?, false),
        ["--seed", seed] => (seed.parse().ok()?..=seed.parse().ok()?, true),
        _ => return None,
    };
    let (mut totals, mut failures) = (Totals::default(), BTreeMap::<_, Vec<u64>>::new());
    for seed in seeds {
        let schedule = Schedule::draw(seed);
        if trace {
            println!("{schedule:?}");
        }
        if let Err(broken) = run::<L>(&schedule, &mut totals, trace) {
            failures.entry(broken).or_default().push(seed);
        }
    }
    println!("{totals}");
    for (broken, seeds) in &failures {
        println!(
            "FAILED in {}: {broken}; first seeds {:?}",
            seeds.len(),
            &seeds[..seeds.len().min(5)]
        );
    }
    Some(if failures.is_empty() { ExitCode::SUCCESS } else { ExitCode::FAILURE })
}
