//! Finds the few machines that differ from the many that are built like them.

use std::collections::{BTreeMap, HashMap};

use muster_proto::v1::Outlier;

use super::address;
use super::cabling::{miscabled, wiring};
use crate::Machine;
use crate::properties::{CPU_MODEL, MODEL, Properties, SECTIONS, Value};

/// With fewer, there is no telling which machine is the odd one.
pub(super) const FEWEST_PEERS: usize = 3;
/// A value that more than one node in this many has is a second build, not an accident.
pub(super) const RARE_ONE_IN: usize = 5;

#[derive(Default)]
pub struct Outliers {
    /// By node.
    pub found: Vec<Outlier>,
    /// Nodes that have too few peers, and are not outliers for that alone.
    pub uncompared: usize,
}

struct Member<'a> {
    name: &'a str,
    /// For each of [`SECTIONS`], an index into the distinct ones.
    sections: [usize; SECTIONS.len()],
}

/// Compares each machine with those of the same model and CPU. Not by class, since a machine
/// that has lost a card has left its class.
pub fn outliers<'a>(machines: impl IntoIterator<Item = (&'a str, Machine<'a>)>) -> Outliers {
    let (mut distinct, mut indexes, mut members) = (Vec::new(), HashMap::new(), Vec::new());
    let mut wirings = BTreeMap::<_, Vec<_>>::new();
    for (name, machine) in machines {
        wirings.entry(wiring(&machine)).or_default().push(name);
        let sections = SECTIONS.map(|section| {
            *indexes.entry((section, address(&machine, section))).or_insert_with(|| {
                distinct.push(Properties::of(&machine, section));
                distinct.len() - 1
            })
        });
        members.push(Member { name, sections });
    }
    let mut builds = BTreeMap::<_, Vec<&Member>>::new();
    for member in &members {
        let value = |name| member.sections.iter().find_map(|index| distinct[*index].get(name));
        builds.entry((value(MODEL), value(CPU_MODEL))).or_default().push(member);
    }

    let (mut found, mut loners) = (miscabled(&wirings), BTreeMap::new());
    for peers in builds.values() {
        if peers.len() >= FEWEST_PEERS {
            found.extend(among(peers, &distinct, |_| true));
        } else {
            loners.extend(peers.iter().map(|member| (member.name, false)));
        }
    }
    // In a pool of one build, a machine of another is the outlier.
    if !loners.is_empty() {
        let everyone: Vec<_> = members.iter().collect();
        for outlier in among(&everyone, &distinct, |name| name == MODEL || name == CPU_MODEL) {
            if let Some(is_outlier) = loners.get_mut(outlier.node.as_str()) {
                *is_outlier = true;
                found.push(outlier);
            }
        }
    }
    found.sort_by(|a, b| a.node.cmp(&b.node));
    Outliers { found, uncompared: loners.values().filter(|is_outlier| !**is_outlier).count() }
}

/// The nodes that have each value of one property.
type Tally<'a> = BTreeMap<&'a Value, Vec<&'a str>>;

fn among(peers: &[&Member], distinct: &[Properties], wanted: fn(&str) -> bool) -> Vec<Outlier> {
    let mut found = Vec::new();
    for position in 0..SECTIONS.len() {
        let mut sharers = BTreeMap::<usize, Vec<&str>>::new();
        for peer in peers {
            sharers.entry(peer.sections[position]).or_default().push(peer.name);
        }
        let mut tallies = BTreeMap::<&str, Tally>::new();
        for (index, names) in &sharers {
            for (property, value) in distinct[*index].0.iter().filter(|(name, _)| wanted(name)) {
                tallies.entry(property).or_default().entry(value).or_default().extend(names);
            }
        }
        found.extend(tallies.iter().flat_map(|(property, tally)| rare_values(property, tally)));
    }
    found
}

fn rare_values(property: &str, tally: &Tally) -> Vec<Outlier> {
    let peer_count: usize = tally.values().map(Vec::len).sum();
    // A value that most nodes have is also the median, and the median suits MemTotal too.
    let mut passed = 0;
    let median = tally.iter().find(|(_, names)| {
        passed += names.len();
        passed > peer_count / 2
    });
    let Some((usual, _)) = median else { return Vec::new() };
    let (agreeing, odd): (Vec<_>, Vec<_>) = tally.iter().partition(|(it, _)| it.agrees(usual));
    let usual_count: usize = agreeing.iter().map(|(_, names)| names.len()).sum();
    if peer_count < FEWEST_PEERS || usual_count <= peer_count / 2 {
        return Vec::new();
    }
    let mut found = Vec::new();
    for alike in odd.chunk_by(|(a, _), (b, _)| a.agrees(b)) {
        let count: usize = alike.iter().map(|(_, names)| names.len()).sum();
        for (value, names) in alike.iter().filter(|_| count <= (peer_count / RARE_ONE_IN).max(1)) {
            found.extend(names.iter().map(|name| Outlier {
                node: (*name).into(),
                property: property.into(),
                value: value.beside(usual),
                usual: usual.beside(value),
                usual_count: usual_count as u32,
                peer_count: peer_count as u32,
            }));
        }
    }
    found
}
