//! Packs the PCI id database into two flat files, which `src/pci_names.rs` searches.
//!
//! Linked directly, the database's pointers are relocated at every start and stay resident. Flat
//! bytes are paged in only where they are read.

use std::{collections::BTreeMap, env, error::Error, fs, path::PathBuf};

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed=build.rs");
    let mut entries = BTreeMap::new();
    for vendor in pci_ids::Vendors::iter() {
        entries.insert((b'v', vendor.id(), 0), vendor.name());
        for device in vendor.devices() {
            entries.insert((b'd', vendor.id(), device.id()), device.name());
        }
    }
    for class in pci_ids::Classes::iter() {
        entries.insert((b'c', class.id().into(), 0), class.name());
        for subclass in class.subclasses() {
            entries.insert((b's', class.id().into(), subclass.id().into()), subclass.name());
        }
    }

    let (mut index, mut names) = (Vec::new(), String::new());
    for ((table, first, second), name) in entries {
        index.push(table);
        index.extend(first.to_be_bytes());
        index.extend(second.to_be_bytes());
        index.extend(u32::try_from(names.len())?.to_be_bytes());
        names.extend([name, "\n"]);
    }
    let out = PathBuf::from(env::var("OUT_DIR")?);
    fs::write(out.join("pci-index"), index)?;
    Ok(fs::write(out.join("pci-names"), names)?)
}
