//! How machines differ, as rows.

use muster_proto::v1::{HardwareDifference, Outlier};

pub const OUTLIER_HEADINGS: [&str; 6] = ["NODE", "PROPERTY", "HAS", "USUAL", "ON", "OF"];

pub fn outlier_cells(outlier: &Outlier) -> [String; 6] {
    let Outlier { node, property, value, usual, usual_count, peer_count } = outlier.clone();
    [
        node,
        property,
        value.join(", "),
        usual.join(", "),
        usual_count.to_string(),
        peer_count.to_string(),
    ]
}

pub fn difference_cells(difference: &HardwareDifference) -> [String; 3] {
    [difference.property.clone(), difference.first.join(", "), difference.second.join(", ")]
}
