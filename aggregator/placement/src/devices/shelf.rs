//! Turns ResourceSlices into the devices that a node can reach.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use muster_devices::{Device, Layout, Shelf, Supply};

use crate::definition::Slice;

/// Only a pool's newest generation counts. A driver's slices replace what `inventory` has of that driver.
pub(crate) fn shelve<'a>(
    slices: impl Iterator<Item = &'a Arc<Slice>>,
    inventory: Option<&dyn Supply>,
) -> Shelf {
    let mut by_pool = BTreeMap::<_, Vec<&Slice>>::new();
    slices.for_each(|it| by_pool.entry((&it.driver, &it.pool)).or_default().push(it));
    let (mut layout, mut marks, mut pools) = (Layout::default(), Vec::new(), Vec::new());
    for (pool, ((driver, name), slices)) in by_pool.iter().enumerate() {
        let generation = slices.iter().map(|slice| slice.generation).max();
        let newest: Vec<_> = slices.iter().filter(|it| Some(it.generation) == generation).collect();
        if newest.iter().any(|slice| slice.slice_count != newest.len()) {
            layout.incomplete_pools.push((pool, (*driver).clone()));
        }
        let (devices, mut names) =
            (newest.iter().flat_map(|slice| &slice.devices), BTreeSet::new());
        let repeated = devices.clone().find(|(name, _)| !names.insert(name));
        layout.invalid_pools.extend(repeated.map(|(name, _)| (pool, name.clone())));
        for (name, traits) in devices {
            let mut device =
                Device { name: name.clone(), traits: traits.clone(), pool, ..Device::default() };
            marks.push(device.traits.take_marks());
            layout.devices.push(device);
        }
        pools.push((*name).clone());
    }
    if let Some(inventory) = inventory {
        let is_unlisted =
            |it: &Device| by_pool.keys().all(|(driver, _)| **driver != it.traits.driver);
        let (own, pool) = (inventory.layout(), pools.len());
        for (device, own_marks) in
            own.devices.iter().zip(inventory.marks()).filter(|it| is_unlisted(it.0))
        {
            layout.devices.push(Device { pool, ..device.clone() });
            marks.push(own_marks.clone());
        }
        let withheld = own.withheld.iter().filter(|it| is_unlisted(&it.0));
        layout
            .withheld
            .extend(withheld.map(|(it, why)| (Device { pool, ..it.clone() }, why.clone())));
        pools.push(inventory.pool_name(0).into());
    }
    Shelf { layout: layout.shared(), marks, pools }
}
