//! A node's sections as a start reads them. Postgres takes longer to print their JSON than the
//! aggregator does to load the rest of the node.
//!
//! An entry is the length of the kind in one byte, the kind, and the digest. They go by kind.

use std::sync::Arc;

use muster_fleet::state::{Digest, Node, Section};
use rustc_hash::FxHashMap;

use super::{Result, StoreError};

pub fn of(node: &Node) -> Vec<u8> {
    let mut listing = Vec::new();
    node.sections.iter().for_each(|section| add_entry(&mut listing, section));
    listing
}

fn add_entry(listing: &mut Vec<u8>, Section { id, .. }: &Section) {
    listing.push(id.kind.len() as u8);
    listing.extend_from_slice(id.kind.as_bytes());
    listing.extend_from_slice(&id.digest.0);
}

#[derive(Default)]
pub struct SectionsByEntry(FxHashMap<Vec<u8>, Arc<Section>>);

impl SectionsByEntry {
    pub fn insert(&mut self, section: Arc<Section>) {
        let mut entry = Vec::with_capacity(1 + section.id.kind.len() + size_of::<Digest>());
        add_entry(&mut entry, &section);
        self.0.insert(entry, section);
    }

    pub fn listed(&self, node: &str, mut listing: &[u8]) -> Result<Vec<Arc<Section>>> {
        let mut sections = Vec::new();
        while let Some(length) = listing.first() {
            let entry = listing.split_off(..1 + usize::from(*length) + size_of::<Digest>());
            let missing =
                || StoreError::unreadable(format!("a section of {node}"), "it is missing");
            sections.push(entry.and_then(|entry| self.0.get(entry)).ok_or_else(missing)?.clone());
        }
        sections.shrink_to_fit();
        Ok(sections)
    }
}
