//! Finds the nodes that have a serial or an address, without reading them all.
//!
//! Each node has a signature: a few bits for each of its identifiers, and two for each run of four
//! characters in them. Signatures are stored across nodes, so a search reads only the rows of its own
//! bits. They give few false candidates, take 512 bytes a node, and serve parts of identifiers too.

use std::hash::BuildHasher;

use muster_hardware::identifiers::{self, Identifier};
use muster_model::Name;
use rustc_hash::{FxBuildHasher, FxHashMap};

use crate::state::{Node, State};

pub const SHORTEST_PART: usize = 4;
const BITS: usize = 4096;
const BITS_OF_A_WHOLE: u8 = 8;
/// A row is one line of the processor's cache.
const WORDS: usize = 8;
const BLOCK_NODES: usize = 64 * WORDS;

#[derive(Default)]
pub struct Finder {
    /// For each block of slots, a row for each bit.
    blocks: Vec<Vec<[u64; WORDS]>>,
    names: Vec<Option<Name>>,
    /// Each node's slot, and the number of the identity section that is indexed there.
    slots: FxHashMap<Name, (usize, u64)>,
    free: Vec<usize>,
}

fn bits(key: &str, is_whole: bool) -> impl Iterator<Item = usize> {
    let runs = key.as_bytes().windows(SHORTEST_PART).map(|run| FxBuildHasher.hash_one(run));
    let wholes = (0..BITS_OF_A_WHOLE)
        .filter(move |_| is_whole)
        .map(move |salt| FxBuildHasher.hash_one((salt, key, salt)));
    // With one bit, a text of four characters would have one node in 25 read.
    let runs = runs.flat_map(|hash| [hash, hash.rotate_left(16)]);
    wholes.chain(runs).map(|hash| (hash ^ hash >> 32) as usize % BITS)
}

impl Finder {
    /// Looks at every node, and reads those whose identity has changed.
    pub fn catch_up(&mut self, state: &State) {
        let gone: Vec<_> =
            self.slots.keys().filter(|name| !state.nodes.contains_key(*name)).cloned().collect();
        gone.iter().for_each(|name| self.set(name, None));
        state.nodes.iter().for_each(|(name, node)| self.set(name, Some(node)));
    }

    pub fn set(&mut self, name: &Name, node: Option<&Node>) {
        let number = node.and_then(Node::identity_number);
        if self.slots.get(name).map(|(_, known)| *known) == number {
            return;
        }
        if let Some((slot, _)) = self.slots.remove(name) {
            self.blocks[slot / BLOCK_NODES]
                .iter_mut()
                .for_each(|row| row[slot / 64 % WORDS] &= !(1 << (slot % 64)));
            self.names[slot] = None;
            self.free.push(slot);
        }
        let Some((node, number)) = node.zip(number) else { return };
        let slot = self.free.pop().unwrap_or(self.names.len());
        self.names.resize(self.names.len().max(slot + 1), None);
        self.blocks.resize_with(self.names.len().div_ceil(BLOCK_NODES), || vec![[0; WORDS]; BITS]);
        for Identifier { key, .. } in identifiers::of(&node.machine()) {
            bits(&key, true).for_each(|bit| {
                self.blocks[slot / BLOCK_NODES][bit][slot / 64 % WORDS] |= 1 << (slot % 64)
            });
        }
        self.names[slot] = Some(name.clone());
        self.slots.insert(name.clone(), (slot, number));
    }

    /// The identifiers that have `key` as their search key or, unless it `is_whole`, within it.
    /// The finder must be up to date with `state`.
    pub fn find<'a>(
        &'a self,
        state: &'a State,
        key: &'a str,
        is_whole: bool,
    ) -> impl Iterator<Item = (&'a Node, Identifier)> {
        let bits: Vec<_> = bits(key, is_whole).collect();
        let candidates = self.blocks.iter().enumerate().flat_map(move |(block, rows)| {
            let mut found = [u64::MAX; WORDS];
            for bit in &bits {
                found.iter_mut().zip(rows[*bit]).for_each(|(found, word)| *found &= word);
                if found == [0; WORDS] {
                    break;
                }
            }
            let words = found.into_iter().enumerate().filter(|(_, word)| *word != 0);
            words.flat_map(move |(place, word)| {
                (0..64)
                    .filter(move |bit| word >> bit & 1 == 1)
                    .map(move |bit| block * BLOCK_NODES + 64 * place + bit)
            })
        });
        let nodes = candidates.filter_map(|slot| state.nodes.get(self.names.get(slot)?.as_ref()?));
        nodes.flat_map(move |node| {
            let own = identifiers::of(&node.machine()).into_iter();
            own.filter(move |it| if is_whole { it.key == key } else { it.key.contains(key) })
                .map(|it| (&**node, it))
        })
    }
}
