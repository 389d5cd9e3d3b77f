//! Named reasons to keep new work off a node.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::{LabelValue, OperatorSettings};

/// That of a plain cordon.
pub const DEFAULT_HOLD: &str = "default";

/// Its serde form is stored, and views read it. Times are in seconds since 1970.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Hold {
    pub actor: String,
    pub reason: String,
    pub since: Option<i64>,
    pub until: Option<i64>,
}

pub type Holds = BTreeMap<LabelValue, Hold>;

impl OperatorSettings {
    /// A cordon that was stored without a hold is the default one.
    pub fn holds(&self) -> Holds {
        match self.unschedulable && self.named_holds.is_empty() {
            true => [(LabelValue::literal(DEFAULT_HOLD), Hold::default())].into(),
            false => self.named_holds.clone(),
        }
    }

    pub fn set_holds(&mut self, holds: Holds) {
        if holds != self.holds() {
            (self.unschedulable, self.named_holds) = (!holds.is_empty(), holds);
        }
    }

    /// When the first hold ends by itself.
    pub fn next_end_of_a_hold(&self) -> Option<i64> {
        self.named_holds.values().filter_map(|hold| hold.until).min()
    }
}
