//! Which machines are alike, and how the others differ.

mod cabling;
mod class;
mod cpu;
mod guest_flags;
mod outliers;

pub use class::{ClassFacts, class_of, describe_class};
pub use cpu::cpu_baseline;
pub use guest_flags::guest_flags;
use muster_proto::v1::{CompareNodesResponse, HardwareDifference};
pub use outliers::{Outliers, outliers};

use crate::Machine;
use crate::properties::{Properties, SECTIONS};

/// Tells a section from the others without reading it. Nodes share equal sections in memory, so
/// work that is keyed by this is done once for all of them.
type SectionAddress = Option<*const [u8]>;

fn address(machine: &Machine, section: &str) -> SectionAddress {
    machine.data(section).map(std::ptr::from_ref)
}

/// What differs, apart from what sets any two machines apart, such as serials and device names.
pub fn compare(first: &Machine, second: &Machine) -> CompareNodesResponse {
    let mut answer = CompareNodesResponse::default();
    for section in SECTIONS.into_iter().filter(|section| first.differs(second, section)) {
        let [ours, theirs] = [first, second].map(|machine| Properties::of(machine, section));
        for (name, own) in &ours.0 {
            match theirs.get(name) {
                Some(other) if own.agrees(other) => {}
                Some(other) => answer.differences.push(HardwareDifference {
                    property: (*name).into(),
                    first: own.beside(other),
                    second: other.beside(own),
                }),
                None => answer.unknown_properties.push((*name).into()),
            }
        }
        let only_theirs = theirs.0.iter().filter(|(name, _)| ours.get(name).is_none());
        answer.unknown_properties.extend(only_theirs.map(|(name, _)| (*name).into()));
    }
    answer
}
