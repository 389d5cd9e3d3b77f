//! Finds each part of an earlier inventory in a later one, whatever has been renamed or moved.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use crate::part::{Kind, Part};

#[derive(Clone, Copy)]
enum Clue {
    Wwid,
    Serial,
    Place,
    Name,
    Model,
    Role,
}
use Clue::*;

const BY_PLACE: &[&[Clue]] = &[&[Place, Model, Name], &[Place, Model]];

/// For each of `old`, the index in `new` of itself or its replacement. All are of one kind, and
/// where several are equally likely the earlier wins.
pub fn pair(old: &[Part], new: &[Part]) -> Vec<Option<usize>> {
    let mut pairing =
        Pairing { old, new, partners: vec![None; old.len()], taken: vec![false; new.len()] };
    // Ports of one make can swap names too. If no address has changed, that is what happened.
    let are_ports = old.first().is_some_and(|part| part.kind == Kind::Nic);
    if are_ports && places(old) == places(new) {
        pairing.by(&[&[Serial, Model, Place]]);
        pairing.by(BY_PLACE);
    }
    pairing.by(&[&[Wwid, Serial, Model], &[Wwid, Model]]);
    pairing.by(&[&[Serial, Model, Name], &[Serial, Model, Place], &[Serial, Model]]);
    pairing.by(BY_PLACE);
    // A serial alone comes late: serials are reported by name in a section of their own, so when
    // disks swap names and that section lags, only the model tells that they are attached wrongly.
    pairing.by(&[&[Name, Model, Role], &[Model, Role], &[Wwid], &[Serial], &[Place, Role]]);
    pairing.by_size();
    pairing.by(&[&[Name, Model], &[Model]]);
    pairing.partners
}

fn places(parts: &[Part]) -> BTreeSet<&str> {
    parts.iter().map(|part| part.place.as_str()).collect()
}

/// `None` if the part lacks one of the clues. An unknown model agrees with an unknown one.
fn key<'a>(part: &'a Part, clues: &[Clue]) -> Option<([&'a str; 3], Option<u64>)> {
    let (mut texts, mut size) = ([""; 3], None);
    for (text, clue) in texts.iter_mut().zip(clues) {
        *text = match clue {
            Wwid => &part.wwid,
            Serial => &part.serial,
            Place => &part.place,
            Name => &part.name,
            Role => &part.role,
            Model => &part.model,
        };
        match clue {
            Model => size = part.build_size(),
            _ if text.is_empty() => return None,
            _ => {}
        }
    }
    (texts != [""; 3]).then_some((texts, size))
}

struct Pairing<'a> {
    old: &'a [Part],
    new: &'a [Part],
    partners: Vec<Option<usize>>,
    taken: Vec<bool>,
}

impl Pairing<'_> {
    fn join(&mut self, old: usize, new: usize) {
        (self.partners[old], self.taken[new]) = (Some(new), true);
    }

    fn single_old(&self) -> Vec<usize> {
        (0..self.old.len()).filter(|index| self.partners[*index].is_none()).collect()
    }

    fn single_new(&self) -> Vec<usize> {
        (0..self.new.len()).filter(|index| !self.taken[*index]).collect()
    }

    /// In each round, joins the single parts that agree in all of its clues.
    fn by(&mut self, rounds: &[&[Clue]]) {
        for clues in rounds {
            let mut waiting = HashMap::<_, Vec<usize>>::new();
            for index in self.single_new().into_iter().rev() {
                if let Some(key) = key(&self.new[index], clues) {
                    waiting.entry(key).or_default().push(index);
                }
            }
            for index in self.single_old() {
                let found = key(&self.old[index], clues).and_then(|k| waiting.get_mut(&k)?.pop());
                if let Some(found) = found {
                    self.join(index, found);
                }
            }
        }
    }

    /// Takes newcomers as replacements: first wherever one is large enough, and then anyhow.
    fn by_size(&mut self) {
        let (old, new) = (self.old, self.new);
        let mut roles = BTreeMap::<&str, (Vec<usize>, Vec<usize>)>::new();
        for index in self.single_old() {
            roles.entry(&old[index].role).or_default().0.push(index);
        }
        for index in self.single_new() {
            roles.entry(&new[index].role).or_default().1.push(index);
        }
        roles.remove("");
        for (mut gone, mut newcomers) in roles.into_values() {
            gone.sort_by_key(|index| Reverse(old[*index].size));
            newcomers.sort_by_key(|index| (new[*index].size, Reverse(*index)));
            let mut unmet = Vec::new();
            for index in gone {
                match newcomers.pop_if(|largest| new[*largest].size >= old[index].size) {
                    Some(largest) => self.join(index, largest),
                    None => unmet.push(index),
                }
            }
            for (index, newcomer) in unmet.into_iter().rev().zip(newcomers) {
                self.join(index, newcomer);
            }
        }
    }
}
