//! The way of every change of the rules and of declared nodes: preview, guard, commit.

use std::sync::Arc;

use muster_proto::v1::{RuleChange, RuleChangeOptions, RulePreview, ValueChange};
use muster_rules::LabelSettings;
use prost::Message;
use tokio::sync::Mutex;
use tonic::Request;

use crate::api::Backend;
use crate::api::request::origin;
use crate::background::RULE_WORK;
use crate::questions::declared;
use crate::questions::preview::{disruption, list, preview};
use crate::settings::Values;
use muster_fleet::commands::declare::{Declarations, SerialOwners};
use muster_fleet::commands::edit_rules::{self, RuleEdit};
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Origin, State};
use muster_fleet::{Draft, RequestId};
use muster_model::Name;

/// How often a preview is redone because someone else changed the rules meanwhile.
const MOST_TRIES: usize = 10;

#[derive(Default)]
pub struct Wanted {
    pub edits: Vec<RuleEdit>,
    /// Whose the objects are from now on.
    pub source: Option<Name>,
    pub declarations: Option<Declarations>,
    /// The label settings as they were read, and as they are to be.
    pub settings: Option<[LabelSettings; 2]>,
}

impl Wanted {
    fn new_settings(&self) -> Option<&LabelSettings> {
        self.settings.as_ref().map(|[_, new]| new)
    }

    fn changed_settings(&self, state: &State) -> Vec<ValueChange> {
        let old = Values::of(state);
        let new =
            self.new_settings().map(|labels| Values { labels: labels.clone(), ..old.clone() });
        let changes = new.iter().flat_map(|new| old.changes_to(new));
        changes
            .map(|it| ValueChange {
                key: it.name,
                old_value: Some(it.old_value),
                new_value: Some(it.new_value),
            })
            .collect()
    }
}

impl From<Vec<RuleEdit>> for Wanted {
    fn from(edits: Vec<RuleEdit>) -> Self {
        Self { edits, ..Self::default() }
    }
}

/// What a preview has worked out, for the commit.
struct Plan {
    change: RuleChange,
    /// With the deletions of a pruning.
    edits: Vec<RuleEdit>,
    owners: SerialOwners,
}

pub struct Proposal {
    backend: Arc<Backend>,
    options: RuleChangeOptions,
    origin: Origin,
    id: Arc<RequestId>,
}

impl Proposal {
    pub fn new<T: serde::Serialize>(
        backend: &Arc<Backend>,
        request: &Request<T>,
        options: &Option<RuleChangeOptions>,
    ) -> Result<Self> {
        let options = options.clone().unwrap_or_default();
        Ok(Self {
            backend: backend.clone(),
            origin: origin(request, Cause::RULE, &options.reason)?,
            id: RequestId::new(&options.request_id, request.get_ref())?.into(),
            options,
        })
    }

    /// A retry must be answered before it is checked, since its own first try would fail the checks.
    pub fn earlier_answer<T: Message + Default>(&self) -> Result<Option<T>> {
        self.id.earlier_answer(&self.backend.view.read()).transpose()
    }

    /// Makes what is `wanted`. It is refused if the rules have left `basis`, the generation it rests on.
    pub async fn make<T: Message + Default + 'static>(
        &self,
        wanted: Wanted,
        basis: Option<u64>,
        respond: impl Fn(RuleChange) -> T + Clone + Send + Sync + 'static,
    ) -> Result<T> {
        let wanted = Arc::new(wanted);
        // Each commit voids the previews in progress, so changes take turns.
        static TURN: Mutex<()> = Mutex::const_new(());
        let _turn = if self.options.validate_only { None } else { Some(TURN.lock().await) };
        if !self.options.validate_only {
            // Another aggregator may have changed the rules just now.
            self.backend.writer.submit(self.origin.clone(), |_| Ok(())).await?;
        }
        for _ in 0..MOST_TRIES {
            if let Some(answer) = self.earlier_answer()? {
                return Ok(answer);
            }
            let Plan { change: planned, edits, owners } = self.plan(wanted.clone(), basis).await?;
            if self.options.validate_only {
                return Ok(respond(planned));
            }
            let preview = planned.preview.as_ref();
            if let Some(preview) = preview.filter(|p| p.needs_confirmation && !self.options.confirm)
            {
                return Err(refusal(preview));
            }
            let origin = self.origin.clone().because(self.log_reason(&planned));
            let (id, wanted, respond) = (self.id.clone(), wanted.clone(), respond.clone());
            let reason = self.options.reason.clone();
            let command = move |draft: &mut Draft<'_>| {
                // The preview, and with it the guard, holds only for the rules that it saw.
                if draft.state().rollout.generation != planned.generation {
                    return Ok(None);
                }
                let commit = |draft: &mut Draft<'_>| {
                    edit_rules::commit(
                        &edits,
                        wanted.new_settings(),
                        wanted.source.as_ref(),
                        &reason,
                        draft,
                    );
                    if let Some(declarations) = &wanted.declarations {
                        let origin =
                            Origin { cause: Cause::OPERATOR.into(), ..draft.origin().clone() };
                        draft.set_origin(origin.because(with_reason(
                            format!("applied {}", declarations.source),
                            &reason,
                        )));
                        declarations.commit(&owners, draft)?;
                    }
                    let (generation, revision) =
                        (draft.state().rollout.generation, draft.state().revision);
                    Ok(respond(RuleChange { generation, revision, ..planned.clone() }))
                };
                id.once(draft, commit).map(Some)
            };
            if let Some(answer) = self.backend.writer.submit(origin, command).await? {
                return Ok(answer);
            }
        }
        Err(Error::Aborted("others keep changing the rules; try again".into()))
    }

    async fn plan(&self, wanted: Arc<Wanted>, basis: Option<u64>) -> Result<Plan> {
        let (backend, expected) = (self.backend.clone(), [basis, self.options.expected_generation]);
        RULE_WORK
            .run(move || {
                let state = backend.view.read();
                let (generation, revision) = (state.rollout.generation, state.revision);
                if expected.into_iter().flatten().any(|expected| expected != generation)
                    || wanted
                        .settings
                        .as_ref()
                        .is_some_and(|[old, _]| *old != state.rollout.settings)
                {
                    return Err(Error::Aborted(
                        "the rules have just been changed; look again".into(),
                    ));
                }
                let (mut edits, mut owners, mut steps) =
                    (wanted.edits.clone(), SerialOwners::default(), Vec::new());
                if let Some(declarations) = &wanted.declarations {
                    if declarations.prune {
                        edits.extend(edit_rules::pruned(
                            &wanted.edits,
                            &declarations.source,
                            &state,
                        ));
                    }
                    owners = declarations.serial_owners(&state, &owners);
                    steps = declarations.steps(&state, &owners)?;
                }
                let rules = edits.iter().map(|edit| edit.outcome(&state)).collect::<Result<_>>()?;
                let proposed = edit_rules::edited_set(&edits, wanted.new_settings(), &state)?;
                let preview =
                    Some(preview(&state, &edits, &steps, &proposed, state.settings.confirm_above));
                let of_nodes = wanted
                    .declarations
                    .as_ref()
                    .map(|it| declared::outcome(&state, &it.source, &steps));
                let change = RuleChange {
                    rules,
                    settings: wanted.changed_settings(&state),
                    preview,
                    generation,
                    revision,
                    ..of_nodes.unwrap_or_default()
                };
                Ok(Plan { change, edits, owners })
            })
            .await
    }

    /// Such as `configured nic-speed: faster switches`.
    fn log_reason(&self, change: &RuleChange) -> String {
        let changed = change.rules.iter().filter(|rule| rule.action != "unchanged");
        let rules = changed.map(|rule| format!("{} {}", rule.action, rule.name));
        let settings = change.settings.iter().map(|setting| format!("set {}", setting.key));
        with_reason(list(rules.chain(settings), ", "), &self.options.reason)
    }
}

fn with_reason(what: String, reason: &str) -> String {
    if reason.is_empty() { what } else { format!("{what}: {reason}") }
}

fn refusal(preview: &RulePreview) -> Error {
    Error::Precondition(format!(
        "nothing was changed; to go ahead, send it with options.confirm (muster: --yes):\n{}",
        disruption(preview)
    ))
}
