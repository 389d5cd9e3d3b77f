//! Works out what a change of settings would cost, and makes it.

use std::sync::Arc;
use std::time::Duration;

use muster_proto::v1::RulePreview;
use muster_rules::RuleSet;

use super::values::{Values, duration_text};
use crate::background::RULE_WORK;
use crate::questions::preview;
use crate::store::Store;
use crate::view::View;
use muster_fleet::Draft;
use muster_fleet::error::{Error, Result};
use muster_fleet::state::Settings;

#[derive(Clone)]
pub struct Plan {
    pub old: Values,
    pub new: Values,
    /// That of the rules which the preview saw.
    generation: u64,
    /// What a shorter retention would delete, in words.
    pub history_loss: Option<String>,
    pub preview: Option<RulePreview>,
}

pub async fn plan(
    view: &Arc<View>,
    store: &Store,
    edit: impl FnOnce(Values) -> Result<Values, String>,
) -> Result<Plan> {
    let (old, generation) = {
        let state = view.read();
        (Values::of(&state), state.rollout.generation)
    };
    let new = edit(old.clone()).map_err(|why| Error::invalid("edits", why))?;
    let history_loss = match new.fleet.retention {
        Some(length) if old.fleet.retention.is_none_or(|old| length < old) => {
            Some(history_loss(store, length).await?)
        }
        _ => None,
    };
    let mut preview = None;
    if new.labels != old.labels {
        let (view, new) = (view.clone(), new.clone());
        let relabel = move || {
            let state = view.read();
            let proposed = RuleSet::new(state.rule_set().objects().to_vec(), &new.labels);
            Ok(preview::preview(&state, &[], &[], &proposed, new.fleet.confirm_above))
        };
        preview = Some(RULE_WORK.run(relabel).await?);
    }
    Ok(Plan { old, new, generation, history_loss, preview })
}

async fn history_loss(store: &Store, retention: Duration) -> Result<String> {
    let length = duration_text(retention);
    Ok(match store.changes_older_than(retention).await? {
        (count, Some(oldest)) => format!(
            "a retention of {length} deletes {count} recorded changes for good, the oldest from {oldest}"
        ),
        _ => format!("a retention of {length} deletes 0 changes now, and later ones sooner"),
    })
}

impl Plan {
    /// What new label filters would disrupt, if the guard does not allow it.
    pub fn label_loss(&self) -> Option<String> {
        self.preview.as_ref().filter(|it| it.needs_confirmation).map(preview::disruption)
    }

    /// Fails with `Aborted` if what it rests on has changed meanwhile.
    pub fn commit(&self, draft: &mut Draft<'_>) -> Result<()> {
        let (rollout, relabels) = (&draft.state().rollout, self.new.labels != self.old.labels);
        if Values::of(draft.state()) != self.old
            || relabels && rollout.generation != self.generation
        {
            let message = "the settings or the rules have just been changed; try again";
            return Err(Error::Aborted(message.into()));
        }
        if relabels {
            let mut rollout = (**rollout).clone();
            rollout.settings = self.new.labels.clone();
            draft.start_rollout(rollout);
        }
        if self.new.fleet != self.old.fleet {
            draft.put(Settings::KEY, self.new.fleet);
        }
        Ok(())
    }
}
