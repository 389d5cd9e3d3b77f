//! The memory of Intel's cards, which both drivers give for each tile.

use crate::host::Dir;

pub fn memory_bytes(card: &Dir) -> Option<u64> {
    let of_i915 = |drm: &Dir| {
        let per_tile: u64 = drm.number("lmem_total_bytes")?;
        per_tile.checked_mul(drm.children("gt", "gt").len().max(1) as u64)
    };
    let of_xe = || {
        let tiles = card.children(".", "tile");
        let sizes = tiles.iter().filter_map(|tile| {
            let size = tile.detail("physical_vram_size_bytes");
            match size.strip_prefix("0x") {
                Some(digits) => u64::from_str_radix(digits, 16).ok(),
                None => size.parse().ok(),
            }
        });
        sizes.reduce(u64::saturating_add)
    };
    card.children("drm", "card").iter().find_map(of_i915).or_else(of_xe)
}
