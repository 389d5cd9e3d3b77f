//! How full a block's nodes are, in a form small enough to scan the fleet with.

use wide::{f32x8, i16x8};

use super::{LANES, Lanes};

/// A share is a percentage with this many binary places.
pub(crate) const SHARE_BITS: u32 = 8;
pub(crate) const WHOLE_SHARE: i16 = 100 << SHARE_BITS;

/// A node's CPU or memory.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Load {
    pub allocatable: i64,
    pub requested: i64,
    /// The sum of [`crate::pod::Requests::scored`].
    pub scored: i64,
}

/// The CPU or memory of some nodes.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Share {
    /// What one millicore or byte is of the whole.
    pub of_unit: f32x8,
    /// Rounded down.
    pub requested: i16x8,
    /// What the scored requests leave, rounded up.
    pub left: i16x8,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Shares(pub Lanes<[Share; 2]>);

impl Shares {
    /// A node that lacks one of the two, or whose sums have wrapped, looks empty and endless.
    pub fn set(&mut self, place: usize, loads: [Load; 2]) {
        let is_ordinary = loads.iter().all(|l| l.allocatable > 0 && l.requested.min(l.scored) >= 0);
        for (share, load) in self.0[place / LANES].iter_mut().zip(loads) {
            let whole = i128::from(WHOLE_SHARE);
            let of =
                |amount| (whole * i128::from(amount) / i128::from(load.allocatable)).min(whole);
            let (of_unit, requested, scored) = match is_ordinary {
                true => {
                    (whole as f64 / load.allocatable as f64, of(load.requested), of(load.scored))
                }
                false => (0.0, 0, 0),
            };
            share.of_unit.as_mut_array()[place % LANES] = of_unit as f32;
            share.requested.as_mut_array()[place % LANES] = requested as i16;
            share.left.as_mut_array()[place % LANES] = WHOLE_SHARE - scored as i16;
        }
    }
}
