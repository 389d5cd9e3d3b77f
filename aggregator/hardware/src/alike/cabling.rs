//! Finds the ports that lead to another switch than the same port of machines cabled alike.

use std::collections::BTreeMap;

use muster_proto::v1::Outlier;

use super::outliers::{FEWEST_PEERS, RARE_ONE_IN};
use crate::Machine;

/// The work grows with the square of this.
const MOST_PORTS: usize = 32;

/// Each port with its switch.
pub type Wiring = BTreeMap<String, String>;

pub fn wiring(machine: &Machine) -> Wiring {
    let neighbours = machine.cabling().into_iter().flat_map(|cabling| &cabling.neighbours);
    let mut all = Wiring::new();
    for neighbour in neighbours.take(MOST_PORTS) {
        all.entry(neighbour.port.clone()).or_insert_with(|| neighbour.switch_name.clone());
    }
    all
}

/// What makes machines peers: one of their other ports has the same switch, or all their switches
/// are the same. The latter finds two cables that were swapped.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Tie<'a> {
    Port(&'a str, &'a str),
    Switches(Vec<&'a str>),
}

fn ties<'a>(wiring: &'a Wiring, port: &str) -> impl Iterator<Item = Tie<'a>> {
    let mut switches: Vec<_> = wiring.values().map(String::as_str).collect();
    switches.sort_unstable();
    let others = wiring.iter().filter(move |(other, _)| *other != port);
    others.map(|(other, switch)| Tie::Port(other, switch)).chain([Tie::Switches(switches)])
}

/// Each group of peers votes on a port. One wrong cable also puts the machine in a wrong group,
/// which the right ones outvote.
pub fn miscabled(machines: &BTreeMap<Wiring, Vec<&str>>) -> Vec<Outlier> {
    let mut tallies = BTreeMap::<_, BTreeMap<&str, usize>>::new();
    for (wiring, names) in machines {
        for (port, switch) in wiring {
            ties(wiring, port).for_each(|tie| {
                *tallies.entry((port, tie)).or_default().entry(switch).or_default() += names.len()
            });
        }
    }
    let mut found = Vec::new();
    for (wiring, names) in machines {
        for (port, own) in wiring {
            let (mut against, mut in_favour) = (Vec::new(), 0);
            for tally in ties(wiring, port).filter_map(|tie| tallies.get(&(port, tie))) {
                let total: usize = tally.values().sum();
                match tally.iter().find(|(_, count)| total >= FEWEST_PEERS && 2 * **count > total) {
                    Some((usual, _)) if usual == own => in_favour += 1,
                    Some((usual, count)) if tally[own.as_str()] <= (total / RARE_ONE_IN).max(1) => {
                        against.push((*count, total, *usual))
                    }
                    _ => {}
                }
            }
            let Some((count, total, usual)) =
                against.iter().max().filter(|_| against.len() > in_favour)
            else {
                continue;
            };
            found.extend(names.iter().map(|name| Outlier {
                node: (*name).into(),
                property: format!("switch of {port}"),
                value: vec![own.clone()],
                usual: vec![(*usual).into()],
                usual_count: *count as u32,
                peer_count: *total as u32,
            }));
        }
    }
    found
}
