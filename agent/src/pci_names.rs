//! Names from the PCI id database, as `build.rs` packed it.

/// Sorted records: a table's letter, two 16-bit ids and an offset into `NAMES`, all big-endian.
static INDEX: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/pci-index"));
static NAMES: &str = include_str!(concat!(env!("OUT_DIR"), "/pci-names"));

pub fn vendor(vendor: u16) -> Option<&'static str> {
    find(b'v', vendor, 0)
}

pub fn device(vendor: u16, device: u16) -> Option<&'static str> {
    find(b'd', vendor, device)
}

/// The name of a class and subclass such as 0x0302, or failing that of the class.
pub fn class(id: u16) -> Option<&'static str> {
    find(b's', id >> 8, id & 0xff).or_else(|| find(b'c', id >> 8, 0))
}

fn find(table: u8, first: u16, second: u16) -> Option<&'static str> {
    let (first, second) = (first.to_be_bytes(), second.to_be_bytes());
    let key = [table, first[0], first[1], second[0], second[1]];
    let (records, _) = INDEX.as_chunks::<9>();
    let found = records.binary_search_by(|record| record[..key.len()].cmp(&key)).ok()?;
    let offset = u32::from_be_bytes(*records[found].last_chunk()?);
    NAMES.get(offset as usize..)?.lines().next()
}
