//! The kernel's build options.

use std::collections::BTreeMap;
use std::io::{self, BufRead, BufReader, Read};

use flate2::bufread::GzDecoder;
use muster_proto::v1::{Inventory, KernelConfig};

use super::{is_word, kernel};
use crate::host::{Fault, Look, tidy};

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

pub fn probe(look: &Look) -> Result<Inventory, Fault> {
    let config = KernelConfig { options: first_readable(look)? };
    Ok(Inventory { kernel_config: Some(config), ..Inventory::default() })
}

fn first_readable(look: &Look) -> Result<BTreeMap<String, String>, Fault> {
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
    first_fault.map_or(Ok(BTreeMap::new()), Err)
}

fn read(look: &Look, path: &str) -> Result<Option<BTreeMap<String, String>>, Fault> {
    let Some(bytes) = look.root().document(path, LARGEST_CONFIG)? else { return Ok(None) };
    let options = match path.ends_with(".gz") {
        true => parse(GzDecoder::new(&bytes[..])),
        false => parse(&bytes[..]),
    };
    options.map(Some).map_err(|error| Fault::new(&format!("/{path}"), error))
}

fn parse(config: impl Read) -> io::Result<BTreeMap<String, String>> {
    let mut config = BufReader::new(config).take(LARGEST_CONFIG as u64 + 1);
    let (mut options, mut line) = (Vec::new(), Vec::new());
    while config.read_until(b'\n', &mut line)? > 0 {
        if let Some(option) = line.trim_ascii().strip_prefix(b"CONFIG_")
            && let Some((name, value)) = str::from_utf8(option).unwrap_or_default().split_once('=')
            && is_word(name)
            && !value.is_empty()
        {
            options.push((name.to_owned(), tidy(value.trim_matches('"'))));
        }
        line.clear();
    }
    if config.limit() == 0 {
        return Err(io::Error::other(format!("over {LARGEST_CONFIG} bytes")));
    }
    if options.is_empty() {
        return Err(io::Error::other("it sets no option"));
    }
    Ok(options.into_iter().collect())
}
