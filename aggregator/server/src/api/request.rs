//! Reads the parts that requests have in common.

use std::fmt::Display;
use std::str::FromStr;
use std::sync::Arc;

use muster_model::Selector;
use muster_proto::Timestamp;
use tonic::Request;

use crate::trust::Peer;
use muster_fleet::Caller;
use muster_fleet::commands::edit_nodes::Target;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::Origin;

const LONGEST_REASON: usize = 1024;
/// A selector is tested against every node.
const LONGEST_SELECTOR: usize = 16 * 1024;

/// As an extension of a request that is made in process: who to record as making it, and when.
#[derive(Clone)]
pub struct Staged {
    pub actor: String,
    pub time: Timestamp,
}

/// Parses one field, and names it if that fails.
pub fn parse<T: FromStr<Err: Display>>(field: &str, text: &str) -> Result<T> {
    text.parse().map_err(|error| Error::invalid(field, error))
}

pub fn selector(text: &str) -> Result<Selector> {
    parse("selector", at_most(LONGEST_SELECTOR, "selector", text)?)
}

pub fn at_most<'a>(bytes: usize, field: &str, text: &'a str) -> Result<&'a str> {
    if text.len() > bytes {
        return Err(Error::invalid(field, format!("{field} is longer than {bytes} bytes")));
    }
    Ok(text)
}

/// The nodes that a write is for.
pub fn read_target(names: &[String], selector: &str, all: bool) -> Result<Target> {
    Ok(match (names, selector.trim(), all) {
        ([_, ..], "", false) => {
            Target::Named(names.iter().map(|name| parse("names", name)).collect::<Result<_>>()?)
        }
        ([], "", true) => Target::Matching(Selector::default()),
        ([], selector, false) if !selector.is_empty() => {
            Target::Matching(self::selector(selector)?)
        }
        _ => return Err(Error::invalid("names", "give exactly one of names, selector and all")),
    })
}

pub fn peer_address<T>(request: &Request<T>) -> String {
    let peer = request.extensions().get::<Arc<Peer>>();
    peer.map_or("unknown".into(), |peer| peer.address.ip().to_canonical().to_string())
}

/// Whom the access check let in.
pub fn caller<T>(request: &Request<T>) -> Result<Caller> {
    let caller = request.extensions().get().cloned();
    caller.ok_or_else(|| Error::Internal("the call has not been through the access check".into()))
}

/// Who makes this call, and why.
pub fn origin<T>(request: &Request<T>, cause: &str, reason: &str) -> Result<Origin> {
    if let Some(Staged { actor, time }) = request.extensions().get() {
        return Ok(Origin {
            staged_time: Some(*time),
            ..Origin::new(cause, actor).because(reason)
        });
    }
    let actor = caller(request)?.actor();
    let actor = actor.unwrap_or_else(|| format!("anonymous@{}", peer_address(request)));
    Ok(Origin::new(cause, &actor).because(at_most(LONGEST_REASON, "reason", reason)?))
}
