//! Storing and deleting rule objects.

use std::collections::BTreeMap;
use std::sync::Arc;

use muster_model::text::{did_you_mean, quoted};
use muster_model::{ArcStr, Name};
use muster_proto::v1::ChangedRule;
use muster_rules::{LabelSettings, RuleObject, RuleSet};

use crate::Draft;
use crate::error::{Error, Result};
use crate::state::{Kind, Rule, RuleHistory, Stamp, State, Version};

/// Every node's report runs every rule, so their number is limited.
const MOST_RULES: usize = 10_000;
const MOST_OBJECTS: usize = 2000;
const MOST_BYTES: usize = 32 << 20;
/// How many deleted objects can be restored.
const MOST_DELETED: usize = 100;

/// The wanted state of one object.
#[derive(Clone)]
pub struct RuleEdit {
    pub kind: muster_rules::Kind,
    pub name: Name,
    /// Absent to delete it.
    pub object: Option<Arc<RuleObject>>,
    /// Empty if any version may be replaced.
    pub etag: String,
    /// Whether the object came out of a Kubernetes cluster.
    pub from_cluster: bool,
}

impl RuleEdit {
    pub fn store(object: Arc<RuleObject>, etag: String) -> Self {
        Self {
            kind: object.kind(),
            name: object.name().clone(),
            object: Some(object),
            etag,
            from_cluster: false,
        }
    }

    pub fn key(&self) -> ArcStr {
        Rule::key(self.kind, &self.name)
    }

    pub fn changes(&self, state: &State) -> bool {
        let stored = state.rules.get(&self.key()).map(|rule| rule.object.manifest());
        stored != self.object.as_ref().map(|object| object.manifest())
    }

    /// What the edit would do, or why it may not.
    pub fn outcome(&self, state: &State) -> Result<ChangedRule> {
        let (stored, changes) = (state.rules.get(&self.key()), self.changes(state));
        if let Some(rule) =
            stored.filter(|rule| changes && !["", &rule.etag()].contains(&&*self.etag))
        {
            let Stamp { version, author, .. } = &rule.stamp;
            return Err(Error::Aborted(format!(
                "{} has changed since it was read: {author} stored version {version}. Read it \
                 again or, to overwrite that, leave out metadata.resourceVersion",
                self.name
            )));
        }
        let action = match (stored, &self.object) {
            _ if !changes => "unchanged",
            (None, _) => "created",
            (_, None) => "deleted",
            _ => "configured",
        };
        let last = state.rule_histories.get(&self.key()).map_or(0, |past| past.last_version());
        let (name, kind) = (self.name.to_string(), self.kind.as_str().into());
        Ok(ChangedRule { name, kind, action: action.into(), version: last + u32::from(changes) })
    }
}

/// The rules as they would be after `edits`, and with any new `settings`.
pub fn edited_set(
    edits: &[RuleEdit],
    settings: Option<&LabelSettings>,
    state: &State,
) -> Result<RuleSet> {
    let stored = state.rules.iter().map(|(key, rule)| (key.clone(), Some(rule.object.clone())));
    let mut objects: BTreeMap<_, _> = stored.collect();
    objects.extend(edits.iter().map(|edit| (edit.key(), edit.object.clone())));
    let set =
        RuleSet::new(objects.into_values().flatten(), settings.unwrap_or(&state.rollout.settings));
    let sum = |size: fn(&RuleObject) -> usize| set.objects().iter().map(|o| size(o)).sum::<usize>();
    for (total, limit, what) in [
        (sum(|_| 1), MOST_OBJECTS, "objects"),
        (sum(|object| object.sources().len()), MOST_RULES, "rules"),
        (sum(|object| object.manifest().len()), MOST_BYTES, "bytes of rules"),
    ] {
        if total > limit {
            return Err(Error::Precondition(format!(
                "this makes {total} {what}; the limit is {limit}"
            )));
        }
    }
    Ok(set)
}

/// The deletions of the objects of `source` that are not among `edits`.
pub fn pruned(edits: &[RuleEdit], source: &Name, state: &State) -> Vec<RuleEdit> {
    let listed: std::collections::BTreeSet<_> = edits.iter().map(RuleEdit::key).collect();
    let missing = state
        .rules
        .iter()
        .filter(|(key, rule)| rule.source.as_ref() == Some(source) && !listed.contains(*key));
    missing
        .map(|(_, rule)| RuleEdit {
            object: None,
            ..RuleEdit::store(rule.object.clone(), String::new())
        })
        .collect()
}

/// Stores the edits that change something, and starts their rollout.
pub fn commit(
    edits: &[RuleEdit],
    settings: Option<&LabelSettings>,
    source: Option<&Name>,
    reason: &str,
    draft: &mut Draft<'_>,
) {
    let mut has_changed = settings.is_some();
    for edit in edits {
        let key = edit.key();
        let old = draft.state().rules.get(&key).cloned();
        let source = source.or_else(|| old.as_ref()?.source.as_ref()).cloned();
        if !edit.changes(draft.state()) {
            if let Some(old) = old.filter(|old| old.source != source) {
                draft.put(&key, Rule { source, ..Arc::unwrap_or_clone(old) });
            }
            continue;
        }
        has_changed = true;
        let past = draft.state().rule_histories.get(&key).cloned().unwrap_or_default();
        let mut history = Arc::unwrap_or_clone(past);
        let stamp = Stamp {
            version: history.last_version() + 1,
            author: draft.origin().actor.clone(),
            time: draft.now(),
            reason: reason.into(),
            // Editing one part of an object is no consent to the taints in another.
            from_cluster: edit.from_cluster || old.is_some_and(|old| old.stamp.from_cluster),
        };
        let manifest = edit.object.as_ref().map(|object| object.manifest().into());
        history.push(Version { stamp: stamp.clone(), manifest });
        match edit.object.clone() {
            Some(object) => {
                draft.put(&key, Rule { object, revision: draft.next_revision(), stamp, source })
            }
            None => draft.remove(Kind::Rule, &key),
        }
        draft.put(&key, history);
    }
    if has_changed {
        forget_oldest_deleted(draft);
        let mut rollout = (*draft.state().rollout).clone();
        settings.inspect(|settings| rollout.settings.clone_from(settings));
        draft.start_rollout(rollout);
    }
}

fn forget_oldest_deleted(draft: &mut Draft<'_>) {
    let State { rules, rule_histories, .. } = draft.state();
    let deleted = rule_histories.iter().filter(|(key, _)| !rules.contains_key(*key));
    let when = |past: &RuleHistory| past.versions.last().map(|last| last.stamp.time.seconds);
    let mut deleted: Vec<_> = deleted.map(|(key, past)| (when(past), key.clone())).collect();
    deleted.sort();
    for (_, key) in deleted.iter().rev().skip(MOST_DELETED) {
        draft.remove(Kind::RuleHistory, key);
    }
}

/// Finds `name` among objects or histories. Without a kind, a rule comes before a group.
pub fn find<'a, T>(
    stored: &'a imbl::OrdMap<ArcStr, Arc<T>>,
    name: &Name,
    kind: Option<muster_rules::Kind>,
) -> Result<(muster_rules::Kind, &'a Arc<T>)> {
    let mut wanted =
        muster_rules::Kind::ALL.into_iter().filter(|other| kind.is_none_or(|kind| kind == *other));
    wanted.find_map(|kind| Some((kind, stored.get(&Rule::key(kind, name))?))).ok_or_else(|| {
        let names = stored.keys().filter_map(|key| key.rsplit('/').next());
        let hint = did_you_mean(name, names.filter(|other| *other != name.as_str()));
        let noun = kind.map_or("rule", muster_rules::Kind::noun);
        Error::NotFound(format!("{noun} {} not found{hint}", quoted(name)))
    })
}

/// The kept version `number` or, for 0, the last before the newest change.
pub fn earlier_version<'a>(
    history: &'a RuleHistory,
    name: &Name,
    number: u32,
) -> Result<(&'a Stamp, &'a ArcStr)> {
    let kept = history.versions.iter().filter_map(|v| Some((&v.stamp, v.manifest.as_ref()?)));
    let is_wanted =
        |version| if number == 0 { version < history.last_version() } else { version == number };
    kept.clone().rfind(|(stamp, _)| is_wanted(stamp.version)).ok_or_else(|| {
        let numbers: Vec<_> = kept.map(|(stamp, _)| stamp.version.to_string()).collect();
        Error::Precondition(match number {
            0 => format!("{name} has no earlier version; to take it back, delete it"),
            _ => format!("{name} has no version {number}; those kept are {}", numbers.join(", ")),
        })
    })
}
