//! An ATA disk's own account of itself. The SCSI layer cuts its model to 16 characters, and its
//! firmware to 4.

use std::ops::Range;

use muster_proto::v1::Disk;

use crate::host::{Dir, tidy};

/// Where SCSI's page 0x89 holds the answer to IDENTIFY DEVICE.
const IDENTIFY: usize = 60;
const FIRMWARE_WORDS: Range<usize> = 23..27;
const MODEL_WORDS: Range<usize> = 27..47;

pub fn add_whole_names(dir: &Dir, disk: &mut Disk) {
    let Ok(Some(page)) = dir.document("device/vpd_pg89", 4096) else { return };
    for (name, words) in [(&mut disk.model, MODEL_WORDS), (&mut disk.firmware, FIRMWARE_WORDS)] {
        if let Some(whole) = text(&page, words) {
            *name = whole;
        }
    }
}

/// Each word holds two characters, the second first.
fn text(page: &[u8], words: Range<usize>) -> Option<String> {
    let (pairs, _) = page.get(IDENTIFY + 2 * words.start..IDENTIFY + 2 * words.end)?.as_chunks();
    let bytes: Vec<u8> = pairs.iter().flat_map(|[second, first]| [*first, *second]).collect();
    Some(tidy(str::from_utf8(&bytes).ok()?)).filter(|text| !text.is_empty())
}
