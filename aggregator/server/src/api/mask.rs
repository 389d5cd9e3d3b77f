//! Which fields of a node a list or a watch is asked for.

use muster_fleet::error::{Error, Result};
use muster_fleet::state::Node;
use muster_model::text::{did_you_mean, quoted};
use muster_proto::section::KINDS;
use muster_proto::{FieldMask, v1};

#[derive(Clone)]
pub struct Mask {
    /// Absent for all.
    fields: Option<Vec<&'static str>>,
    /// Of the inventory.
    sections: Vec<&'static str>,
}

macro_rules! fields {
    ($($field:ident)*) => {
        const FIELDS: &[&str] = &["name", "inventory", $(stringify!($field)),*];

        impl Mask {
            /// Clears what is not wanted of `message`, and adds what is wanted of the inventory.
            pub fn apply(&self, message: v1::Node, node: &Node) -> v1::Node {
                v1::Node {
                    name: message.name,
                    inventory: self.inventory(node),
                    $($field: if self.has(stringify!($field)) { message.$field } else { Default::default() },)*
                }
            }
        }
    };
}

fields!(
    uid labels taints annotations label_sources unschedulable ready conditions capacity allocatable requested
    extended_resources groups problems revision create_time last_seen_time agent_version reserved findings holds
    declared_by specs spec_mismatches unmonitored report_due_time declarations node_feature_versions
);

impl Mask {
    pub fn whole(include_inventory: bool) -> Self {
        Self { fields: None, sections: if include_inventory { KINDS.into() } else { Vec::new() } }
    }

    /// A path may be spelled as in the protos or as in their JSON.
    pub fn read(mask: &Option<FieldMask>, include_inventory: bool) -> Result<Self> {
        let mut read = Self::whole(include_inventory);
        for path in mask.iter().flat_map(|mask| &mask.paths).filter(|path| *path != "*") {
            let (field, section) =
                path.split_once('.').map_or((&**path, None), |(field, rest)| (field, Some(rest)));
            let fields = read.fields.get_or_insert_default();
            match (known(field, FIELDS)?, section) {
                ("inventory", None) => read.sections.extend(KINDS),
                ("inventory", Some(section)) => read.sections.push(known(section, KINDS)?),
                (field, None) => fields.push(field),
                (field, Some(_)) => {
                    return Err(Error::invalid(
                        "read_mask",
                        format!("{field} is given only whole"),
                    ));
                }
            }
            for list in [fields, &mut read.sections] {
                list.sort_unstable();
                list.dedup();
            }
        }
        Ok(read)
    }

    pub fn has(&self, field: &str) -> bool {
        self.fields.as_ref().is_none_or(|fields| fields.contains(&field))
    }

    fn inventory(&self, node: &Node) -> Option<v1::Inventory> {
        let mut inventory = (!self.sections.is_empty()).then(v1::Inventory::default)?;
        let wanted = node
            .sections
            .iter()
            .filter(|section| self.sections.contains(&section.id.kind.as_str()));
        wanted.for_each(|section| inventory.overlay(section.inventory()));
        Some(inventory)
    }
}

fn known(typed: &str, names: &[&'static str]) -> Result<&'static str> {
    let is_meant =
        |name: &&str| *name == typed || name.replace('_', "").eq_ignore_ascii_case(typed);
    names.iter().copied().find(is_meant).ok_or_else(|| {
        let hint = did_you_mean(typed, names.iter().copied());
        Error::invalid(
            "read_mask",
            format!("a node has no field or section {}{hint}", quoted(typed)),
        )
    })
}
