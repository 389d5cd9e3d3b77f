//! What groups of nodes have free, as rows.

use muster_fleet::placing::words::amount;
use muster_proto::v1::Capacity;

use crate::Item;

/// Whether some node has the key at `place`.
pub fn has_values(groups: &[Capacity], place: usize) -> bool {
    groups.iter().any(|group| group.values.get(place).is_some_and(|value| !value.is_empty()))
}

impl Item for Capacity {
    const PLURAL: &str = "groups";
    const COLUMNS: &[&str] = &[
        "GROUP",
        "NODES",
        "AVAILABLE",
        "GPUS",
        "FREE",
        "LARGEST-BLOCK",
        "FREE-CPU",
        "FREE-MEMORY",
    ];

    fn name(&self) -> String {
        Vec::from_iter(
            self.values.iter().map(|value| if value.is_empty() { "<none>" } else { value }),
        )
        .join(",")
    }

    fn cells(&self) -> Vec<String> {
        let counts = [self.node_count, self.available_node_count, self.gpus, self.free_gpus]
            .map(|it| it.to_string());
        let block = match self.largest_free_block {
            0 => "0".into(),
            size => format!("{size} (x{})", self.largest_free_block_count),
        };
        let amounts = ["cpu", "memory"].map(|resource| {
            let sides = [&self.free, &self.allocatable];
            sides
                .map(|side| side.get(resource).map_or("0".into(), |it| amount(resource, it)))
                .join("/")
        });
        [self.name()].into_iter().chain(counts).chain([block]).chain(amounts).collect()
    }
}
