//! Awaited machines and hardware classes as rows.

use std::collections::BTreeMap;

use muster_proto::v1::{AwaitedNode, HardwareClass};

use crate::words::pairs;
use crate::{Item, units};

impl Item for AwaitedNode {
    const PLURAL: &str = "awaited";
    const COLUMNS: &[&str] = &["NAME", "SERIAL", "SOURCE", "AGE", "DECLARED"];

    fn name(&self) -> String {
        if self.name.is_empty() { self.serial.clone() } else { self.name.clone() }
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.serial.clone(),
            self.declared_by.join(","),
            units::age(self.create_time),
            pairs(&self.labels),
        ]
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        Some(&self.labels)
    }
}

impl Item for HardwareClass {
    const PLURAL: &str = "classes";
    const COLUMNS: &[&str] = &["NAME", "NODES", "MODEL", "CPU", "MEMORY", "GPUS"];
    const WIDE_COLUMNS: &[&str] = &["NICS", "EXAMPLES"];

    fn name(&self) -> String {
        self.name.clone()
    }

    fn cells(&self) -> Vec<String> {
        vec![
            self.name.clone(),
            self.node_count.to_string(),
            self.model.clone(),
            self.cpu.clone(),
            self.memory_bytes.map(units::binary).unwrap_or_default(),
            self.gpus.join(", "),
        ]
    }

    fn wide_cells(&self) -> Vec<String> {
        vec![self.nics.join(", "), self.example_nodes.join(",")]
    }
}
