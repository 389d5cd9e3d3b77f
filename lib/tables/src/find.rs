//! Where a part is and has been.

use muster_hardware::identifiers::{MACHINE, search_key};
use muster_proto::v1::PartStay;

use crate::units;

pub const HEADINGS: [&str; 7] = ["PART", "ID", "NODE", "DEVICE", "STATE", "SINCE", "UNTIL"];

pub fn cells(stay: &PartStay) -> [String; 7] {
    let state = match stay.end_time {
        Some(_) => "gone",
        None if stay.unreachable => "last reported",
        None => "present",
    };
    let PartStay { part, id, node, device, since_time, end_time, .. } = stay.clone();
    [part, id, node, device, state.into(), units::time(since_time), units::time(end_time)]
}

/// A sentence for each time that a part went from one node to another.
pub fn moves(stays: &[PartStay]) -> impl Iterator<Item = String> {
    stays.iter().zip(stays.iter().skip(1)).filter_map(|(was, is)| {
        let is_one_part = was.part == is.part && search_key(&was.id) == search_key(&is.id);
        // Two nodes that both report it now share a stock value, such as a BMC's default address.
        let has_left = was.node != is.node && (was.end_time.is_some() || was.unreachable);
        let verb = if is.part == MACHINE { "was renamed" } else { "moved" };
        (is_one_part && has_left)
            .then(|| format!("{} {} {verb} from {} to {}", is.part, is.id, was.node, is.node))
    })
}
