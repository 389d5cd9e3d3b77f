//! Memory modules, from the "memory device" structures of the SMBIOS table.

use std::collections::BTreeMap;
use std::ops::RangeInclusive;

use muster_proto::v1::MemoryModule;

use super::known;
use crate::host::{Look, tidy};

const TABLE: &str = "sys/firmware/dmi/tables/DMI";
const LARGEST_TABLE: usize = 1 << 20;
const MEMORY_DEVICE: u8 = 17;
/// ROM, flash and the kinds of EPROM. Some boards list the chip that holds their firmware.
const FIRMWARE_CHIPS: RangeInclusive<u8> = 0x08..=0x0c;

/// The installed modules by locator, and their serials.
pub fn read(look: &Look) -> (Vec<MemoryModule>, BTreeMap<String, String>) {
    match look.root().document(TABLE, LARGEST_TABLE) {
        Ok(table) => parse(&table.unwrap_or_default()),
        Err(fault) => {
            look.note(fault.to_string());
            Default::default()
        }
    }
}

fn parse(mut table: &[u8]) -> (Vec<MemoryModule>, BTreeMap<String, String>) {
    let mut installed = Vec::new();
    while let Some(structure) = Structure::take(&mut table) {
        if structure.fields[0] == MEMORY_DEVICE
            && structure.word(0x0c).is_some_and(|size| size > 0)
            && structure.fields.get(0x12).is_none_or(|kind| !FIRMWARE_CHIPS.contains(kind))
        {
            installed.push(structure);
        }
    }
    let mut namesakes = BTreeMap::new();
    for device in &installed {
        *namesakes.entry(device.string(0x10)).or_insert(0) += 1;
    }
    let (mut modules, mut serials) = (BTreeMap::new(), BTreeMap::new());
    for (position, device) in installed.iter().enumerate() {
        // Some boards call the first slot of every channel "DIMM 0".
        let mut locator = device.string(0x10);
        if namesakes[&locator] > 1 {
            locator = format!("{} {locator}", device.string(0x11)).trim().into();
        }
        if modules.contains_key(&locator) {
            locator = format!("{locator} #{position}");
        }
        serials.extend(known(&locator, device.string(0x18)));
        modules.insert(locator.clone(), module(device, locator));
    }
    (modules.into_values().collect(), serials)
}

fn module(device: &Structure, locator: String) -> MemoryModule {
    let size_bytes = device.word(0x0c).and_then(|size| match size {
        0xffff => None,
        0x7fff => Some(u64::from(device.double_word(0x1c)? & 0x7fff_ffff) << 20),
        0x8000.. => Some(u64::from(size & 0x7fff) << 10),
        _ => Some(u64::from(size) << 20),
    });
    let speed_mts = device.word(0x15).and_then(|speed| match speed {
        0 => None,
        0xffff => device.double_word(0x54),
        _ => Some(speed.into()),
    });
    let technology = match device.fields.get(0x12) {
        Some(0x12) => "DDR",
        Some(0x13 | 0x14) => "DDR2",
        Some(0x18) => "DDR3",
        Some(0x1a) => "DDR4",
        Some(0x1d) => "LPDDR3",
        Some(0x1e) => "LPDDR4",
        Some(0x1f) => "NVDIMM",
        Some(0x20) => "HBM",
        Some(0x21) => "HBM2",
        Some(0x22) => "DDR5",
        Some(0x23) => "LPDDR5",
        Some(0x24) => "HBM3",
        _ => "",
    };
    MemoryModule {
        locator,
        size_bytes,
        r#type: technology.into(),
        speed_mts,
        manufacturer: device.string(0x17),
        part_number: device.string(0x1a),
    }
}

/// Fields at fixed offsets, the first two being the type and their length, and then strings.
struct Structure<'a> {
    fields: &'a [u8],
    strings: &'a [u8],
}

impl<'a> Structure<'a> {
    fn take(table: &mut &'a [u8]) -> Option<Self> {
        let length = table.get(1).filter(|length| **length >= 4)?;
        let (fields, rest) = table.split_at_checked(usize::from(*length))?;
        let end = rest.windows(2).position(|pair| pair == [0, 0])?;
        *table = &rest[end + 2..];
        Some(Self { fields, strings: &rest[..end] })
    }

    fn word(&self, offset: usize) -> Option<u16> {
        Some(u16::from_le_bytes(*self.fields.get(offset..)?.first_chunk()?))
    }

    fn double_word(&self, offset: usize) -> Option<u32> {
        Some(u32::from_le_bytes(*self.fields.get(offset..)?.first_chunk()?))
    }

    fn string(&self, offset: usize) -> String {
        let index = self.fields.get(offset).and_then(|number| number.checked_sub(1));
        let bytes = index.and_then(|index| self.strings.split(|b| *b == 0).nth(index.into()));
        tidy(&String::from_utf8_lossy(bytes.unwrap_or_default()))
    }
}
