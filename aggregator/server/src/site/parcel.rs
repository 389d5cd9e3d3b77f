//! Puts a manifest in an address, so that its answer can be shared and gone back to.

use std::collections::VecDeque;
use std::io::{Read, Write};
use std::sync::Arc;

use base64::prelude::{BASE64_URL_SAFE_NO_PAD, Engine};
use flate2::Compression;
use flate2::read::DeflateDecoder;
use flate2::write::DeflateEncoder;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::Digest;
use parking_lot::Mutex;

use super::address::{Address, link};

/// Proxies commonly refuse a request line of over 8 KiB.
const LONGEST_PACKED: usize = 6000;
/// Bounds the work of packing, and what an address can swell to.
const LONGEST_CARRIED: usize = 128 << 10;
const SHELF_BYTES: usize = 32 << 20;
const MOST_SHELVED: usize = 1000;
/// Where a manifest has free text, and so may have a secret. An address goes into histories and logs.
const PRIVATE_WORDS: [&str; 9] =
    ["env", "args", "command", "annotations", "header", "configmap", "secret", "password", "token"];

/// The fields of an address that may hold the manifest.
pub const FIELDS: [&str; 3] = ["m", "kept", "manifest"];

/// `None` if it is too long, or may hold a secret.
pub fn address(manifest: &str) -> Option<Address> {
    let lower_case = (manifest.len() <= LONGEST_CARRIED).then(|| manifest.to_ascii_lowercase())?;
    if PRIVATE_WORDS.iter().any(|word| lower_case.contains(word)) {
        return None;
    }
    let mut encoder = DeflateEncoder::new(Vec::new(), Compression::default());
    encoder.write_all(manifest.as_bytes()).ok()?;
    let packed = BASE64_URL_SAFE_NO_PAD.encode(encoder.finish().ok()?);
    (packed.len() <= LONGEST_PACKED).then(|| link("/place", "m", packed))
}

fn unpack(packed: &str) -> Option<String> {
    let (bytes, mut manifest) = (BASE64_URL_SAFE_NO_PAD.decode(packed).ok()?, String::new());
    DeflateDecoder::new(&*bytes)
        .take(LONGEST_CARRIED as u64 + 1)
        .read_to_string(&mut manifest)
        .ok()?;
    (manifest.len() <= LONGEST_CARRIED).then_some(manifest)
}

/// The manifest in the text of an address, if it has one.
pub fn carried_by(address: &str) -> Option<String> {
    unpack(address.strip_prefix("/place?m=")?)
}

/// The latest of the manifests that no address may hold, oldest first.
#[derive(Default)]
pub struct Shelf(Mutex<VecDeque<(String, Arc<str>)>>);

impl Shelf {
    pub fn put(&self, manifest: &str) -> Address {
        address(manifest).unwrap_or_else(|| {
            let digest = Digest::of(manifest.as_bytes()).to_string();
            let mut shelf = self.0.lock();
            shelf.retain(|(other, _)| *other != digest);
            shelf.push_back((digest.clone(), manifest.into()));
            while shelf.len() > MOST_SHELVED
                || shelf.iter().map(|(_, it)| it.len()).sum::<usize>() > SHELF_BYTES
            {
                shelf.pop_front();
            }
            link("/place", "kept", digest)
        })
    }

    /// `None` if the address names no manifest.
    pub fn take(&self, address: &Address) -> Result<Option<Arc<str>>> {
        if address.has("m") {
            let damaged =
                || Error::invalid("m", "this address was cut short or changed; ask for it again");
            Ok(Some(unpack(address.get("m")).ok_or_else(damaged)?.into()))
        } else if address.has("kept") {
            let gone = "this address does not hold its manifest, and only the aggregator that was given it \
                kept it, for a while; paste it again";
            let found =
                self.0.lock().iter().find(|(digest, _)| digest == address.get("kept")).cloned();
            Ok(Some(found.ok_or_else(|| Error::NotFound(gone.into()))?.1))
        } else {
            Ok(address.has("manifest").then(|| address.exactly("manifest").into()))
        }
    }
}
