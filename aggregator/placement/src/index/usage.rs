//! What each node can give, and what is bound there takes, in the scheduler's steps.

use std::sync::LazyLock;
use std::sync::atomic::{AtomicU64, Ordering};

use muster_model::{LabelKey, Resources};
use smallvec::SmallVec;

use super::memo::{Loan, Memo, Stamp};
use super::names::Leader;
use super::shares::{Load, Shares};
use super::stock::{Amounts, Need, Stock};
use super::{BLOCK, NodeSet, Slot, Word};
use crate::persistent::{Pieces, Shared, Table};
use crate::pod::{CPU, MEMORY, PODS, Requests, quantity, steps};

/// The resources that every node has.
const COMMON: [&str; 3] = [CPU, MEMORY, PODS];

fn common_place(resource: &str) -> Option<usize> {
    COMMON.iter().position(|common| *common == resource)
}

#[derive(Clone, Debug)]
struct Block {
    common: [Stock; 3],
    /// Other resources, only where they are had or taken.
    others: Vec<(LabelKey, Shared<Stock>)>,
    /// The sum of [`Requests::scored`].
    scored: [[i64; 2]; BLOCK],
    /// Follows from the rest.
    shares: Shares,
}

impl Block {
    fn stock(&self, resource: &str) -> Option<&Stock> {
        match common_place(resource) {
            Some(common) => Some(&self.common[common]),
            None => self.other_place(resource).map(|other| &*self.others[other].1),
        }
    }

    fn other_place(&self, resource: &str) -> Option<usize> {
        self.others.binary_search_by(|(name, _)| name.as_str().cmp(resource)).ok()
    }

    fn stocks(&self) -> impl Iterator<Item = (&LabelKey, &Stock)> {
        static NAMES: LazyLock<[LabelKey; 3]> = LazyLock::new(|| COMMON.map(LabelKey::literal));
        let others = self.others.iter().map(|(name, stock)| (name, &**stock));
        NAMES.iter().zip(&self.common).chain(others)
    }

    #[inline]
    fn loads(&self, place: usize) -> [Load; 2] {
        [0, 1].map(|resource| {
            let (amounts, scored) =
                (self.common[resource].get(place), self.scored[place][resource]);
            Load { allocatable: amounts.allocatable, requested: amounts.requested(), scored }
        })
    }
}

/// A pod's CPU and memory, as requested and as scored.
pub(crate) type PodAmounts = [[i64; 2]; 2];

#[derive(Debug, Default)]
struct Memos {
    next_stamp: AtomicU64,
    /// By a common resource's place and an amount.
    short: Memo<(usize, i64), Word>,
    leaders: Memo<PodAmounts, Leader>,
}

/// Sums wrap, so that removing a pod always undoes adding it.
#[derive(Clone, Debug, Default)]
pub(crate) struct Usage {
    blocks: Pieces<Block>,
    /// How many blocks have each of the other resources.
    others: Table<LabelKey, usize>,
    /// By block.
    stamps: Shared<Vec<Stamp>>,
    memos: Shared<Memos>,
}

impl Usage {
    pub fn is_empty(&self) -> bool {
        self.others.is_empty()
    }

    pub fn add_block(&mut self) {
        let (common, shares) = Default::default();
        self.blocks.push(Block { common, others: Vec::new(), scored: [[0; 2]; BLOCK], shares });
        Shared::make_mut(&mut self.stamps)
            .push(self.memos.next_stamp.fetch_add(1, Ordering::Relaxed));
    }

    /// Voids what queries have found out about a slot's block.
    pub fn touch(&mut self, slot: Slot) {
        let stamp = self.memos.next_stamp.fetch_add(1, Ordering::Relaxed);
        Shared::make_mut(&mut self.stamps)[slot / BLOCK] = stamp;
    }

    pub fn leaders(&self, amounts: PodAmounts, asker: u64) -> Loan<'_, PodAmounts, Leader> {
        self.memos.leaders.lend(amounts, asker, &self.stamps)
    }

    pub fn set_allocatable(&mut self, slot: Slot, allocatable: &Resources) {
        let gone = self.blocks[slot / BLOCK].stocks().filter(|(resource, stock)| {
            stock.get(slot % BLOCK).allocatable != 0 && !allocatable.contains_key(*resource)
        });
        let gone: SmallVec<[_; 4]> = gone.map(|(resource, _)| resource.clone()).collect();
        let given = allocatable.iter().map(|(name, amount)| (name, steps(name, *amount)));
        let mut has_changed = false;
        for (resource, allocatable) in gone.iter().map(|resource| (resource, 0)).chain(given) {
            let old = self.amounts(slot, resource);
            if old.allocatable != allocatable {
                let free = allocatable.wrapping_sub(old.requested());
                self.set(slot, resource, Amounts { allocatable, free });
                has_changed = true;
            }
        }
        if has_changed {
            self.finish_change(slot);
        }
    }

    pub fn count(&mut self, slot: Slot, requests: &Requests, pods: i64) {
        static POD_COUNT: LazyLock<LabelKey> = LazyLock::new(|| LabelKey::literal(PODS));
        for (resource, amount) in requests.amounts.iter().chain([(&*POD_COUNT, &1)]) {
            let old = self.amounts(slot, resource);
            self.set(slot, resource, Amounts { free: old.free.wrapping_sub(pods * amount), ..old });
        }
        let sums = &mut self.blocks[slot / BLOCK].scored[slot % BLOCK];
        for (sum, amount) in sums.iter_mut().zip(requests.scored) {
            *sum = sum.wrapping_add(pods * amount);
        }
        self.finish_change(slot);
    }

    /// Adds to the allocatable and the requested amount.
    pub fn correct(&mut self, slot: Slot, resource: &LabelKey, [allocatable, requested]: [i64; 2]) {
        let old = self.amounts(slot, resource);
        let free = old.free.wrapping_add(allocatable - requested);
        self.set(slot, resource, Amounts { allocatable: old.allocatable + allocatable, free });
    }

    /// Lowers each of `nodes`' entry in `room` to the number of times that `amount` is free there.
    pub fn limit_room(&self, resource: &str, amount: i64, nodes: &NodeSet, room: &mut [u32]) {
        for (block, word) in nodes.as_slice().iter().enumerate().filter(|(_, word)| **word != 0) {
            let stock = self.blocks[block].stock(resource);
            for place in super::places(*word) {
                let (free, most) = (
                    stock.map_or(0, |it| it.get(place).free.max(0)),
                    &mut room[block * BLOCK + place],
                );
                // Dividing is slow, and mostly another resource has set the limit.
                if free < amount.saturating_mul((*most).into()) {
                    *most = (free / amount) as u32;
                }
            }
        }
    }

    pub fn amounts(&self, slot: Slot, resource: &str) -> Amounts {
        let stock = self.blocks[slot / BLOCK].stock(resource);
        stock.map(|stock| stock.get(slot % BLOCK)).unwrap_or_default()
    }

    /// Of CPU and of memory.
    #[inline]
    pub fn loads(&self, slot: Slot) -> [Load; 2] {
        self.blocks[slot / BLOCK].loads(slot % BLOCK)
    }

    #[inline]
    pub fn shares(&self, block: usize) -> &Shares {
        &self.blocks[block].shares
    }

    pub fn requested(&self, slot: Slot) -> Resources {
        let entry = |(resource, stock): (&LabelKey, &Stock)| {
            let requested = stock.get(slot % BLOCK).requested();
            (requested != 0).then(|| (resource.clone(), quantity(resource, requested)))
        };
        self.blocks[slot / BLOCK].stocks().filter_map(entry).collect()
    }

    /// The slots with less than `amount` free, vacant ones among them.
    pub fn short_of(&self, resource: &str, amount: i64) -> NodeSet {
        let (need, mut short) =
            (Need::new(amount), NodeSet::with_capacity(self.blocks.len() * BLOCK));
        let words = short.as_mut_slice().iter_mut().enumerate();
        if let Some(common) = common_place(resource) {
            let mut known = self.memos.short.lend((common, amount), 0, &self.stamps);
            for ((block, word), known) in words.zip(known.iter_mut()) {
                *word =
                    *known.get_or_insert_with(|| self.blocks[block].common[common].short_of(&need));
            }
        } else {
            for (block, word) in words {
                let stock = self.blocks[block].stock(resource);
                *word = stock.map_or(Word::MAX, |stock| stock.short_of(&need));
            }
        }
        short
    }

    /// The resources that are had or taken on some node.
    pub fn names(&self) -> impl Iterator<Item = &str> {
        COMMON.into_iter().chain(self.others.keys().map(LabelKey::as_str))
    }

    fn finish_change(&mut self, slot: Slot) {
        let block = &mut self.blocks[slot / BLOCK];
        block.shares.set(slot % BLOCK, block.loads(slot % BLOCK));
        self.touch(slot);
    }

    fn set(&mut self, slot: Slot, resource: &LabelKey, amounts: Amounts) {
        let Block { common, others, .. } = &mut self.blocks[slot / BLOCK];
        if let Some(place) = common_place(resource) {
            return common[place].set(slot % BLOCK, amounts);
        }
        let place =
            others.binary_search_by(|(name, _)| name.cmp(resource)).unwrap_or_else(|place| {
                others.insert(place, (resource.clone(), Shared::default()));
                self.others.update(resource, |blocks| {
                    *blocks += 1;
                    true
                });
                place
            });
        let stock = Shared::make_mut(&mut others[place].1);
        stock.set(slot % BLOCK, amounts);
        if amounts == Amounts::default() && stock.is_empty() {
            others.remove(place);
            self.others.update(resource, |blocks| {
                *blocks -= 1;
                *blocks > 0
            });
        }
    }
}
