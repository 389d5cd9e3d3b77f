//! What probes have found.

use muster_proto::v1::{Inventory, KernelConfig};
use prost::Message;
use serde::Serialize;

use super::kernel_options::KernelOptions;
use crate::health::Verdict;

/// An inventory, with the kernel's options apart: as a map of strings, those thousands cost more
/// than everything else in it. Its JSON and its encoding are those of the whole inventory.
#[derive(Default, Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Found {
    #[serde(flatten)]
    pub inventory: Inventory,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub kernel_config: Option<KernelOptions>,
    /// What checks give in place of a section.
    #[serde(skip)]
    pub verdict: Option<Verdict>,
}

impl Found {
    pub fn overlay(&mut self, newer: Self) {
        self.inventory.overlay(newer.inventory);
        self.kernel_config = newer.kernel_config.or(self.kernel_config.take());
    }

    /// As a section, which has only one field.
    pub fn encode(&self) -> Vec<u8> {
        self.kernel_config.as_ref().map_or_else(|| self.inventory.encode_to_vec(), |it| it.encode())
    }
}

impl From<Found> for Inventory {
    fn from(Found { inventory, kernel_config, .. }: Found) -> Self {
        let kernel_config = kernel_config.map(|config| KernelConfig {
            options: config.iter().map(|(name, value)| (name.into(), value.into())).collect(),
        });
        Self { kernel_config, ..inventory }
    }
}
