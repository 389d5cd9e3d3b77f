//! Upper bounds on the nodes' resource scores, a block at a time, made exact where that matters.

use rustc_hash::FxHashMap;
use wide::i16x8;

use crate::Index;
use crate::index::{BLOCK, LANES, Lanes, Slot, Word};
use crate::scorers::resources::Demand;

/// About how many a query for the best ten looks at.
const USUAL_BLOCKS: usize = 32;

struct Block {
    totals: Lanes<i16x8>,
    is_exact: bool,
}

pub(super) struct Ceilings<'a> {
    index: &'a Index,
    pub demand: Demand,
    /// Each block's place in `blocks`, counted from 1, once it has been looked at.
    places: Vec<u32>,
    blocks: Vec<Block>,
    replicas: FxHashMap<Slot, i64>,
}

impl<'a> Ceilings<'a> {
    pub fn new(index: &'a Index, demand: Demand) -> Self {
        let places = vec![0; index.slot_count() / BLOCK];
        Self {
            index,
            demand,
            places,
            blocks: Vec::with_capacity(USUAL_BLOCKS),
            replicas: FxHashMap::default(),
        }
    }

    #[inline]
    fn block(&mut self, number: usize) -> &mut Block {
        if self.places[number] == 0 {
            let totals = self.demand.ceilings(self.index.usage.shares(number));
            self.blocks.push(Block { totals, is_exact: false });
            self.places[number] = self.blocks.len() as u32;
        }
        &mut self.blocks[self.places[number] as usize - 1]
    }

    /// Which of some nodes has the highest ceiling, and the first name among those.
    #[inline]
    pub fn leader(&mut self, block: usize, nodes: Word) -> (Slot, u16) {
        const BITS: i16x8 = i16x8::from_array([1, 2, 4, 8, 16, 32, 64, 128]);
        let names = &self.index.names.blocks[block];
        let mut best = i16x8::ZERO;
        let vectors = self.block(block).totals.iter().zip(&names.precedence);
        for ((totals, precedence), byte) in vectors.zip(nodes.to_le_bytes()) {
            let is_among = (i16x8::splat(byte.into()) & BITS).simd_eq(BITS);
            best = best.max((*totals << BLOCK.ilog2() | *precedence) & is_among);
        }
        let best = best.reduce_max() as usize;
        (block * BLOCK + usize::from(names.by_precedence[best % BLOCK]), (best / BLOCK) as u16)
    }

    /// Whether a node's ceiling is its score. If not, all in its block are made so, since like
    /// nodes have like errors.
    pub fn confirm(&mut self, slot: Slot, ceiling: u16) -> bool {
        let is_score = self.block(slot / BLOCK).is_exact || self.score(slot, 1) == ceiling;
        if !is_score {
            self.make_exact(slot / BLOCK);
        }
        is_score
    }

    pub fn assume(&mut self, slot: Slot) {
        if !self.block(slot / BLOCK).is_exact {
            self.make_exact(slot / BLOCK);
        }
        let replicas = self.replicas.entry(slot).or_default();
        *replicas += 1;
        let with_next = *replicas + 1;
        let (score, block) = (self.score(slot, with_next), self.block(slot / BLOCK));
        block.totals[slot % BLOCK / LANES].as_mut_array()[slot % LANES] = score as i16;
    }

    fn score(&self, slot: Slot, replicas: i64) -> u16 {
        self.demand.times(replicas).total(self.index.usage.loads(slot))
    }

    /// Only for a block that holds no replica.
    fn make_exact(&mut self, block: usize) {
        let totals = std::array::from_fn(|vector| {
            let first = block * BLOCK + vector * LANES;
            i16x8::from_array(std::array::from_fn(|lane| self.score(first + lane, 1) as i16))
        });
        *self.block(block) = Block { totals, is_exact: true };
    }
}
