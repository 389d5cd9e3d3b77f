//! A rule or group as a row of a table, and as a document.

use std::collections::BTreeMap;

use muster_proto::v1::Rule;
use muster_rules::Kind;
use serde::{Serialize, Serializer, ser};

use crate::{Item, units};

pub fn noun(kind: &str) -> &'static str {
    Kind::from_name(kind).unwrap_or(Kind::Rule).noun()
}

#[derive(Clone)]
pub struct Shown(pub Rule);

impl Serialize for Shown {
    /// Through a JSON value, which sorts the keys of the spec.
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        serde_json::to_value(&self.0).map_err(ser::Error::custom)?.serialize(serializer)
    }
}

impl Item for Shown {
    const PLURAL: &str = "rules";
    const COLUMNS: &[&str] = &["NAME", "KIND", "RULES", "NODES", "PROBLEMS", "VERSION", "CHANGED"];
    const WIDE_COLUMNS: &[&str] = &["AUTHOR", "SOURCE"];

    fn name(&self) -> String {
        self.0.metadata.as_ref().map(|metadata| metadata.name.clone()).unwrap_or_default()
    }

    fn cells(&self) -> Vec<String> {
        let status = self.0.status.clone().unwrap_or_default();
        let numbers =
            [status.rule_count, status.node_count, status.problem_node_count, status.version];
        let mut cells = vec![self.name(), noun(&self.0.kind).into()];
        cells.extend(numbers.map(|number| number.to_string()));
        cells.push(units::age(status.update_time));
        cells
    }

    fn wide_cells(&self) -> Vec<String> {
        self.0
            .status
            .iter()
            .flat_map(|status| [status.author.clone(), status.source.clone()])
            .collect()
    }

    fn labels(&self) -> Option<&BTreeMap<String, String>> {
        self.0.metadata.as_ref().map(|metadata| &metadata.labels)
    }
}
