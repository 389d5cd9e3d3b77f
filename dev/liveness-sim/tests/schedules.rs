//! A slice of the simulation. The command `muster-liveness-sim` runs a million schedules.

use muster_liveness::Timing;
use muster_liveness_sim::*;

fn failures<L: Logic>(schedules: impl Iterator<Item = Schedule>) -> (Vec<Broken>, Totals) {
    let mut totals = Totals::default();
    let broken = schedules.filter_map(|schedule| run::<L>(&schedule, &mut totals, false).err());
    (broken.collect(), totals)
}

#[test]
fn no_live_node_is_tainted_and_every_dead_one_is() {
    let (broken, totals) = failures::<Current>((1..=1500).map(Schedule::draw));
    assert_eq!(broken, []);
    assert!(totals.dead > 100 && totals.tainted > totals.dead && totals.spared > 0, "{totals}");
}

#[test]
fn a_seed_fixes_the_whole_run() {
    let run = || failures::<Current>((1..=20).map(Schedule::draw));
    assert_eq!(run(), run());
}

#[test]
fn the_same_schedules_find_false_taints_in_the_first_release() {
    let (broken, _) = failures::<Release01>((1..=500).map(Schedule::draw));
    assert!(broken.contains(&Broken::TaintedThoughAnswered), "{broken:?}");
}

/// One aggregator loses Postgres for longer than the grace. The agents cannot reach the other, so
/// they attach to the first as soon as it can write, which may be before it has renewed its lease.
#[test]
fn an_aggregator_that_regains_postgres_had_its_nodes_tainted_in_the_first_release() {
    let strike = |fault, aggregator, until| Strike { fault, aggregator, from: 20_000, until };
    let schedules = (1..=50).map(|seed| Schedule {
        seed,
        timing: Timing { heartbeat: 10_000, grace: 50_000 },
        aggregators: 2,
        nodes: 4,
        strikes: vec![
            strike(Fault::CutOffDatabase, 0, 150_000 + 100 * seed),
            strike(Fault::CutOffAgents(u16::MAX), 1, 200_000),
        ],
    });
    assert!(failures::<Release01>(schedules.clone()).0.contains(&Broken::TaintedThoughAnswered));
    assert_eq!(failures::<Current>(schedules).0, []);
}
