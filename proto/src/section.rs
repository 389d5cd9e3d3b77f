//! An inventory travels and is stored in sections.
//!
//! A section is an encoded [`Inventory`] with one field set, and its kind is that field's name.

use prost::Message;
use sha2::{Digest, Sha256};

use crate::v1::{Inventory, Section};

/// The SHA-256 of a section's bytes.
pub fn digest(data: &[u8]) -> [u8; 32] {
    Sha256::digest(data).into()
}

macro_rules! sections {
    ($($field:ident),*) => {
        /// Every kind of section that this release understands.
        pub const KINDS: &[&str] = &[$(stringify!($field)),*];

        impl Inventory {
            /// Encodes each section that is present.
            pub fn into_sections(self) -> Vec<Section> {
                let Inventory { $($field),* } = self;
                let mut sections = Vec::new();
                $(if $field.is_some() {
                    let data = Inventory { $field, ..Inventory::default() }.encode_to_vec();
                    sections.push(Section { kind: stringify!($field).into(), data });
                })*
                sections
            }

            /// Decodes the one field that `kind` names. An unknown kind gives an empty inventory.
            pub fn from_section(kind: &str, data: &[u8]) -> Result<Self, prost::DecodeError> {
                Ok(match kind {
                    $(stringify!($field) => {
                        Inventory { $field: Self::decode(data)?.$field, ..Inventory::default() }
                    })*
                    _ => Inventory::default(),
                })
            }

            /// Replaces each section that `newer` has, and keeps the others.
            pub fn overlay(&mut self, newer: Inventory) {
                $(if newer.$field.is_some() {
                    self.$field = newer.$field;
                })*
            }
        }
    };
}

include!(concat!(env!("OUT_DIR"), "/sections.rs"));

#[cfg(test)]
mod tests {
    use super::*;
    use crate::v1::{Cpu, Gpu};

    #[test]
    fn sections_add_up_to_the_inventory_and_an_empty_one_is_kept() {
        let inventory = Inventory {
            cpu: Some(Cpu { vendor: "AMD".into(), ..Cpu::default() }),
            gpu: Some(Gpu::default()),
            ..Inventory::default()
        };
        let mut joined = Inventory::default();
        for section in inventory.clone().into_sections() {
            joined.overlay(Inventory::from_section(&section.kind, &section.data).unwrap());
        }
        assert_eq!(joined, inventory);
    }

    #[test]
    fn a_section_cannot_set_another_kind() {
        let data = Inventory { gpu: Some(Gpu::default()), ..Inventory::default() }.encode_to_vec();
        assert_eq!(Inventory::from_section("cpu", &data).unwrap(), Inventory::default());
    }
}
