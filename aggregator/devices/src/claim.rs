//! What a claim asks for. The serde form is stored, so it may only gain defaulted fields.

use muster_model::ArcStr;
use serde::{Deserialize, Serialize};

use crate::Expression;

/// Kubernetes' limit on a claim's devices, and on each of its lists.
pub const MOST_PER_CLAIM: usize = 32;

#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct ClaimSpec {
    pub requests: Vec<Request>,
    pub constraints: Vec<MatchAttribute>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Request {
    pub name: ArcStr,
    /// The first that can be met is taken.
    pub alternatives: Vec<Alternative>,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Alternative {
    /// `REQUEST`, or `REQUEST/SUBREQUEST` under `firstAvailable`.
    pub name: ArcStr,
    pub class: ArcStr,
    pub selectors: Vec<Expression>,
    /// `None` for all that match.
    pub count: Option<u32>,
    /// It may share devices that are in use, and holds none.
    pub is_admin: bool,
}

/// All the devices of some requests must have one value of an attribute.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct MatchAttribute {
    pub attribute: ArcStr,
    /// Requests and alternatives; all if there are none.
    pub requests: Vec<ArcStr>,
}
