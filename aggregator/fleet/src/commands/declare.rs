//! Sets what a source's files say of nodes, and keeps it for those that have yet to report.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::sync::Arc;

use muster_hardware::identifiers::{of_machine_itself, search_key};
use muster_model::declared::Declaration;
use muster_model::text::quoted;
use muster_model::{ArcStr, Claim, Name, OperatorSettings};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Awaited, Kind, Node, State};

/// They are one transaction, and every other write waits for it.
pub const MOST_DECLARED: usize = 100_000;
const MOST_AWAITED: usize = 200_000;

pub struct Declarations {
    pub source: Name,
    /// Each with the name of its file.
    pub entries: Vec<(ArcStr, Declaration)>,
    pub prune: bool,
}

/// The nodes that have each declared serial, as far as the fleet has been searched.
#[derive(Clone, Default)]
pub struct SerialOwners {
    revision: u64,
    by_serial: FxHashMap<String, Vec<Name>>,
}

/// What becomes of one machine.
pub struct Step<'a> {
    /// Its name, or its key as an awaited machine.
    pub key: ArcStr,
    pub target: Target<'a>,
    pub settings: OperatorSettings,
    /// `None` if it is pruned.
    pub declaration: Option<(&'a ArcStr, Declaration)>,
    /// Other sources' claims that this ends.
    pub displaced: Vec<Claim>,
}

#[derive(Clone, Copy)]
pub enum Target<'a> {
    Node(&'a Arc<Node>),
    Awaited(&'a Awaited),
    New,
}

impl<'a> Target<'a> {
    pub fn settings(self) -> Option<&'a OperatorSettings> {
        match self {
            Self::Node(node) => Some(&node.operator),
            Self::Awaited(awaited) => Some(&awaited.settings),
            Self::New => None,
        }
    }
}

impl Declarations {
    /// Goes on from `known`, so that the writer need only look at the nodes that have changed since.
    pub fn serial_owners(&self, state: &State, known: &SerialOwners) -> SerialOwners {
        let has_node =
            |it: &Declaration| it.name.as_ref().is_some_and(|name| state.nodes.contains_key(name));
        let unnamed =
            self.entries.iter().map(|(_, it)| it).filter(|it| it.serial.is_some() && !has_node(it));
        let wanted: FxHashSet<_> =
            unnamed.filter_map(|it| it.serial.as_deref().map(search_key)).collect();
        let mut by_serial = known.by_serial.clone();
        let is_as_known =
            |name: &Name| state.nodes.get(name).is_some_and(|node| node.revision <= known.revision);
        by_serial.values_mut().for_each(|names| names.retain(is_as_known));
        let changed = state
            .nodes
            .values()
            .take_while(|_| !wanted.is_empty())
            .filter(|node| node.revision > known.revision);
        for node in changed {
            for serial in
                of_machine_itself(&node.machine()).into_iter().filter(|it| wanted.contains(it))
            {
                by_serial.entry(serial).or_default().push(node.name.clone());
            }
        }
        SerialOwners { revision: state.revision, by_serial }
    }

    /// In the order of the machines' names.
    pub fn steps<'a>(&'a self, state: &'a State, owners: &SerialOwners) -> Result<Vec<Step<'a>>> {
        let mut wanted = self.by_machine(state, owners)?;
        if self.prune {
            let nodes =
                state.nodes.values().filter(|node| node.operator.is_declared_by(&self.source));
            let awaited =
                state.awaited.by_key.iter().filter(|(_, it)| it.sources.contains(&self.source));
            for key in nodes
                .map(|node| node.name.clone().into())
                .chain(awaited.map(|(key, _)| key.clone()))
            {
                wanted.entry(key).or_default();
            }
        }
        let nothing = OperatorSettings::default();
        let step = |(key, declaration): (ArcStr, Option<(&'a ArcStr, Declaration)>)| {
            let target = match (state.nodes.get(key.as_str()), state.awaited.by_key.get(&key)) {
                (Some(node), _) => Target::Node(node),
                (None, awaited) => awaited.map_or(Target::New, |it| Target::Awaited(it)),
            };
            let entries = declaration.as_ref().map_or(&nothing, |(_, it)| &it.settings);
            let nameless = declaration.as_ref().filter(|(_, it)| it.name.is_none());
            let serial = nameless.and_then(|(_, it)| it.serial.as_deref()).map(ArcStr::from);
            let outcome = target.settings().unwrap_or(&nothing).declared(
                &self.source,
                serial.as_ref(),
                entries,
            );
            let (settings, displaced) =
                outcome.map_err(|why| Error::invalid("files", format!("node {key}: {why}")))?;
            Ok(Step { key, target, settings, declaration, displaced })
        };
        let steps: Vec<_> = wanted.into_iter().map(step).collect::<Result<_>>()?;
        if state.awaited.by_key.len()
            + steps.iter().filter(|it| matches!(it.target, Target::New)).count()
            > MOST_AWAITED
        {
            return Err(Error::invalid(
                "files",
                format!("at most {MOST_AWAITED} machines can be awaited"),
            ));
        }
        Ok(steps)
    }

    fn by_machine(
        &self,
        state: &State,
        owners: &SerialOwners,
    ) -> Result<BTreeMap<ArcStr, Option<(&ArcStr, Declaration)>>> {
        let (mut wanted, mut serials) =
            (BTreeMap::<_, Option<(_, Declaration)>>::new(), FxHashMap::default());
        for (file, entry) in &self.entries {
            let refuse =
                |why: String| Error::invalid("files", format!("{file}:{}: {why}", entry.line));
            let key = key_of(entry, state, owners).map_err(refuse)?;
            if let Some((serial, name)) = entry.serial.as_ref().zip(entry.name.as_ref())
                && let Some(other) =
                    serials.insert(search_key(serial), name).filter(|other| *other != name)
                && [name, other].iter().any(|it| !state.nodes.contains_key(*it))
            {
                return Err(refuse(format!(
                    "{name} has the serial {}, and so has {other}",
                    quoted(serial)
                )));
            }
            match wanted.entry(key) {
                Entry::Vacant(place) => drop(place.insert(Some((file, entry.clone())))),
                Entry::Occupied(mut place) => {
                    let key = place.key().clone();
                    let Some((other_file, earlier)) = place.get_mut() else { continue };
                    let line = earlier.line;
                    earlier.merge(entry).map_err(|why| {
                        refuse(format!("{key} is listed twice: {why} at {other_file}:{line}"))
                    })?;
                }
            }
        }
        Ok(wanted)
    }

    pub fn commit(&self, known: &SerialOwners, draft: &mut Draft<'_>) -> Result<()> {
        let state = draft.state().clone();
        for step in self.steps(&state, &self.serial_owners(&state, known))? {
            let old = match step.target {
                Target::Node(node) if node.operator == step.settings => continue,
                Target::Node(node) => {
                    draft.put_node(Node { operator: step.settings, ..Node::clone(node) });
                    continue;
                }
                Target::Awaited(old) => Some(old),
                Target::New => None,
            };
            let mut sources = old.map(|old| old.sources.clone()).unwrap_or_default();
            sources.remove(&self.source);
            let listed = step.declaration.map(|(_, it)| it);
            // Another source may know it by the serial, which this one leaves out.
            let kept_serial =
                old.and_then(|old| old.serial.clone()).filter(|_| !sources.is_empty());
            sources.extend(listed.as_ref().map(|_| self.source.clone()));
            let new = Awaited {
                name: step.key.parse().ok(),
                serial: listed.and_then(|it| it.serial).or(kept_serial),
                settings: step.settings,
                sources,
                created: old.map_or(draft.now(), |old| old.created),
            };
            if new.sources.is_empty() {
                draft.remove(Kind::Awaited, &step.key);
            } else if old != Some(&new) {
                draft.put(&step.key, new);
            }
        }
        Ok(())
    }
}

/// The node of that name, or else the one with that serial, or else an awaited machine.
fn key_of(entry: &Declaration, state: &State, owners: &SerialOwners) -> Result<ArcStr, String> {
    let own = Awaited::key(entry.name.as_ref(), entry.serial.as_deref());
    let Some(serial) = entry.serial.as_ref().filter(|_| !state.nodes.contains_key(own.as_str()))
    else {
        return Ok(own);
    };
    match owners.by_serial.get(&search_key(serial)).map_or(&[][..], Vec::as_slice) {
        [] => Ok(own),
        [name] => Ok(name.clone().into()),
        [one, other, ..] => Err(format!(
            "{one} and {other} both have the serial {}; name the node instead",
            quoted(serial)
        )),
    }
}

/// Gives a node what has awaited it.
pub(super) fn welcome(node: &mut Node, draft: &mut Draft<'_>) {
    for key in draft.state().awaited.met_by(node) {
        draft
            .state()
            .awaited
            .by_key
            .get(&key)
            .inspect(|awaited| node.operator.adopt(&awaited.settings));
        draft.remove(Kind::Awaited, &key);
    }
}

/// Its files still list a deleted node, and a reinstalled machine must not come back without its rack.
pub(super) fn await_again(node: &Node, draft: &mut Draft<'_>) {
    for (serial, settings) in node.operator.declared_parts() {
        let (name, serial) =
            (serial.is_none().then(|| node.name.clone()), serial.map(ToString::to_string));
        let (key, sources) = (
            Awaited::key(name.as_ref(), serial.as_deref()),
            settings.sources().into_iter().cloned().collect(),
        );
        draft.put(&key, Awaited { name, serial, settings, sources, created: draft.now() });
    }
}

/// `name` may be a serial.
pub fn forget_awaited(name: &str, draft: &mut Draft<'_>) -> Result<()> {
    let awaited = &draft.state().awaited;
    let by_name = awaited.by_key.get_key_value(name).map(|(key, _)| key);
    let key = by_name
        .or_else(|| awaited.with_serial(search_key(name.trim_start_matches("serial/"))).next())
        .cloned();
    let key =
        key.ok_or_else(|| Error::NotFound(format!("awaited machine {} not found", quoted(name))))?;
    draft.remove(Kind::Awaited, &key);
    Ok(())
}
