//! The way of every change of the rules: preview, guard, commit.

use std::sync::Arc;

use muster_proto::v1::{ChangedRule, RuleChange, RuleChangeOptions, RulePreview};
use prost::Message;
use tokio::sync::Mutex;
use tonic::Request;

use crate::api::Backend;
use crate::api::request::origin;
use crate::background::RULE_WORK;
use crate::questions::preview::{disruption, list, preview};
use muster_fleet::commands::edit_rules::{self, RuleEdit};
use muster_fleet::error::{Error, Result};
use muster_fleet::state::{Cause, Origin};
use muster_fleet::{Draft, RequestId};

/// How often a preview is redone because someone else changed the rules meanwhile.
const MOST_TRIES: usize = 10;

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

    /// Makes `edits`. They are refused if the rules have left `basis`, the generation they rest on.
    pub async fn make<T: Message + Default + 'static>(
        &self,
        edits: Vec<RuleEdit>,
        basis: Option<u64>,
        respond: impl Fn(RuleChange) -> T + Clone + Send + Sync + 'static,
    ) -> Result<T> {
        let edits: Arc<[RuleEdit]> = edits.into();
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
            let planned = self.plan(edits.clone(), basis).await?;
            if self.options.validate_only {
                return Ok(respond(planned));
            }
            let preview = planned.preview.as_ref();
            if let Some(preview) = preview.filter(|p| p.needs_confirmation && !self.options.confirm)
            {
                return Err(refusal(preview));
            }
            let origin = self.origin.clone().because(self.log_reason(&planned.rules));
            let (id, edits, respond) = (self.id.clone(), edits.clone(), respond.clone());
            let reason = self.options.reason.clone();
            let command = move |draft: &mut Draft<'_>| {
                // The preview, and with it the guard, holds only for the rules that it saw.
                if draft.state().rollout.generation != planned.generation {
                    return Ok(None);
                }
                let commit = |draft: &mut Draft<'_>| {
                    edit_rules::commit(&edits, &reason, draft);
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

    async fn plan(&self, edits: Arc<[RuleEdit]>, basis: Option<u64>) -> Result<RuleChange> {
        let (backend, expected) = (self.backend.clone(), [basis, self.options.expected_generation]);
        RULE_WORK
            .run(move || {
                let state = backend.view.read();
                let (generation, revision) = (state.rollout.generation, state.revision);
                if expected.into_iter().flatten().any(|expected| expected != generation) {
                    return Err(Error::Aborted(
                        "the rules have just been changed; look again".into(),
                    ));
                }
                let rules = edits.iter().map(|edit| edit.outcome(&state)).collect::<Result<_>>()?;
                let proposed = edit_rules::edited_set(&edits, &state)?;
                let preview =
                    Some(preview(&state, &edits, &proposed, state.settings.confirm_above));
                Ok(RuleChange { rules, preview, warnings: Vec::new(), generation, revision })
            })
            .await
    }

    /// Such as `configured nic-speed: faster switches`.
    fn log_reason(&self, rules: &[ChangedRule]) -> String {
        let changed = rules.iter().filter(|rule| rule.action != "unchanged");
        let what = list(changed.map(|rule| format!("{} {}", rule.action, rule.name)), ", ");
        if self.options.reason.is_empty() {
            what
        } else {
            format!("{what}: {}", self.options.reason)
        }
    }
}

fn refusal(preview: &RulePreview) -> Error {
    Error::Precondition(format!(
        "nothing was changed; to go ahead, send it with options.confirm (muster: --yes):\n{}",
        disruption(preview)
    ))
}
