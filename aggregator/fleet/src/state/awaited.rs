//! Machines that have been declared, and have yet to report.

use std::collections::BTreeSet;
use std::sync::Arc;

use imbl::OrdMap;
use muster_hardware::identifiers::{of_machine_itself, search_key};
use muster_model::{ArcStr, Name, OperatorSettings};
use muster_proto::Timestamp;
use serde::{Deserialize, Serialize};

use super::Node;

/// Its serde form is stored, and views read it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct Awaited {
    pub name: Option<Name>,
    pub serial: Option<String>,
    pub settings: OperatorSettings,
    /// Those that list it, even with nothing to set.
    pub sources: BTreeSet<Name>,
    pub created: Timestamp,
}

impl Awaited {
    /// Its name or, for one that has none, `serial/` and its serial's search key.
    pub fn key(name: Option<&Name>, serial: Option<&str>) -> ArcStr {
        name.map_or_else(
            || format!("serial/{}", search_key(serial.unwrap_or_default())).into(),
            |it| it.clone().into(),
        )
    }
}

#[derive(Clone, Default)]
pub struct AwaitedMachines {
    pub by_key: OrdMap<ArcStr, Arc<Awaited>>,
    /// The search key of a serial, and the key of a machine that has it.
    serials: imbl::OrdSet<(String, ArcStr)>,
}

impl AwaitedMachines {
    pub(super) fn set(&mut self, key: &ArcStr, new: Option<Arc<Awaited>>) -> Option<Arc<Awaited>> {
        let entry = |it: &Arc<Awaited>| Some((search_key(it.serial.as_ref()?), key.clone()));
        let old = self.by_key.remove(key);
        old.as_ref().and_then(entry).inspect(|entry| _ = self.serials.remove(entry));
        self.serials.extend(new.as_ref().and_then(entry));
        self.by_key.extend(new.map(|new| (key.clone(), new)));
        old
    }

    /// The keys of those with a serial that has this search key.
    pub fn with_serial(&self, serial: String) -> impl Iterator<Item = &ArcStr> {
        let later = self.serials.range((serial.clone(), ArcStr::new())..);
        later.take_while(move |(other, _)| *other == serial).map(|(_, key)| key)
    }

    /// The keys of those that `node` is, by its serials and then by its name.
    pub fn met_by(&self, node: &Node) -> Vec<ArcStr> {
        let serials =
            if self.serials.is_empty() { Vec::new() } else { of_machine_itself(&node.machine()) };
        let by_serial = serials.into_iter().flat_map(|serial| self.with_serial(serial));
        let by_name = self.by_key.get_key_value(node.name.as_str()).map(|(key, _)| key);
        // A machine that is awaited under its own name is not taken for another with a name.
        let is_other = |key: &&ArcStr| by_name.is_some() && !key.starts_with("serial/");
        by_serial.filter(|key| !is_other(key)).chain(by_name).cloned().collect()
    }
}
