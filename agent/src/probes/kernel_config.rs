//! The kernel's build options.

use std::io::{self, Read};

use flate2::bufread::GzDecoder;

use super::kernel;
use super::kernel_options::KernelOptions;
use crate::host::{Fault, Look};

const LARGEST_CONFIG: usize = 2 << 20;

/// NFD's places in NFD's order; `*` is the kernel's release.
const PLACES: &[&str] = &[
    "proc/config.gz",
    "usr/src/linux-*/.config",
    "usr/src/linux-rt-*/.config",
    "usr/src/linux/.config",
    "usr/lib/modules/*/config",
    "usr/lib/ostree-boot/config-*",
    "usr/lib/kernel/config-*",
    "usr/src/linux-headers-*/.config",
    "lib/modules/*/build/.config",
    "usr/src/linux-rt-headers-*/.config",
    "boot/config-*",
];

pub fn probe(look: &Look) -> Result<KernelOptions, Fault> {
    let release = kernel::release(look).unwrap_or_default();
    let mut first_fault = None;
    for place in PLACES {
        match read(look, &place.replace('*', &release)) {
            Ok(Some(options)) => return Ok(options),
            Ok(None) => {}
            Err(fault) => first_fault = first_fault.or(Some(fault)),
        }
    }
    look.note("found no kernel configuration in /proc, /boot or /usr".into());
    first_fault.map_or(Ok(KernelOptions::default()), Err)
}

fn read(look: &Look, path: &str) -> Result<Option<KernelOptions>, Fault> {
    let Some(bytes) = look.root().document(path, LARGEST_CONFIG)? else { return Ok(None) };
    let config = if path.ends_with(".gz") { unpack(&bytes) } else { Ok(bytes) };
    let options = config.map(KernelOptions::parse).and_then(|options| match options.is_empty() {
        true => Err(io::Error::other("it sets no option")),
        false => Ok(options),
    });
    options.map(Some).map_err(|error| Fault::new(&format!("/{path}"), error))
}

fn unpack(packed: &[u8]) -> io::Result<Vec<u8>> {
    // The file ends with its unpacked size. Given room for all, the decoder needs no window.
    let size = packed.last_chunk().map_or(0, |size| u32::from_le_bytes(*size) as usize);
    if size > LARGEST_CONFIG {
        return Err(io::Error::other(format!("damaged, or over {LARGEST_CONFIG} bytes")));
    }
    let (mut decoder, mut config) = (GzDecoder::new(packed), vec![0; size]);
    decoder.read_exact(&mut config)?;
    // Only a read at the end checks the checksum.
    match decoder.read(&mut [0])? {
        0 => Ok(config),
        _ => Err(io::Error::other("it is longer than it says")),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_packed_file_that_is_cut_or_altered_is_refused() {
        let mut packed = Vec::new();
        let mut packer = flate2::read::GzEncoder::new(&b"CONFIG_HZ=250\n"[..], Default::default());
        packer.read_to_end(&mut packed).unwrap();
        assert_eq!(unpack(&packed).unwrap(), b"CONFIG_HZ=250\n");
        for index in 10..packed.len() {
            assert!(unpack(&packed[..index]).is_err());
        }
        let checksum = packed.len() - 5;
        packed[checksum] ^= 1;
        assert!(unpack(&packed).is_err());
    }
}
